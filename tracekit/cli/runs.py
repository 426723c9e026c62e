"""tracekit runs"""

from __future__ import annotations

from typing import Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.formatting import SHORT_ID, money, path
from tracekit.core.jsontext import loads

_SHOWN = 30
_OUTCOMES = {True: "succeeded", False: "failed", None: None}


def command(
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit",
            "-n",
            min=0,
            metavar="N",
            help="How many runs to list; 0 for all. [default: 30, all with --json]",
        ),
    ] = None,
    reason: Annotated[
        str | None,
        typer.Option("--reason", metavar="ID", help="Only runs that show this reason, from `tracekit why`."),
    ] = None,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """List runs, newest first."""
    filters = options.filters(agent, since, until, where)
    if limit is None:
        limit = 0 if json else _SHOWN
    with options.store(db, config) as store:
        session = store.session(sync=True)
        if reason is None:
            shown = session.runs(descending=True, limit=limit or None, **filters)
            total = session.count(**filters) if limit and shown.height == limit else shown.height
        else:
            found = session.runs(descending=True, reason=reason, **filters)
            shown, total = found.head(limit or found.height), found.height
    if json:
        output.as_json([run | {"tags": loads(run["tags"])} for run in shown.iter_rows(named=True)])
        return
    if shown.is_empty():
        output.say("No runs. Check the filters, or see `tracekit doctor`.", err=True)
        return
    judged = slice(None if shown["success"].count() else 0)
    rows = (
        (
            run["run_id"][:SHORT_ID],
            run["started_at"],
            run["agent"],
            run["turns"],
            None if run["input_tokens"] is None else run["input_tokens"] + (run["output_tokens"] or 0),
            None if run["cost_usd"] is None else money(run["cost_usd"]),
            run["exit_reason"],
            *[_OUTCOMES[run["success"]]][judged],
            path(run["tool_sequence"]),
        )
        for run in shown.iter_rows(named=True)
    )
    output.table(
        ("run", "started (UTC)", "agent", "turns", "tokens", "cost", "exit", *["outcome"][judged], "tools"),
        rows,
        longest=44,
    )
    if shown.height < total:
        output.say(f"{shown.height:,} of {total:,} runs; --limit 0 lists all.", err=True)
