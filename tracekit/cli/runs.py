"""tracekit runs"""

from __future__ import annotations

from typing import Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.formatting import money, path
from tracekit.core.jsontext import loads

_SHOWN = 30


def command(
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit", "-n", min=0, metavar="N", help="How many; 0 for all. [default: 30, all with --json]"
        ),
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
    from tracekit.cli.diagnosis_view import SHORT_ID

    with options.store(db, config) as store:
        runs = store.runs(**options.filters(agent, since, until, where))
    runs = runs.sort("started_at", descending=True, nulls_last=True, maintain_order=True)
    shown = runs.head((limit if limit is not None else 0 if json else _SHOWN) or runs.height)
    if json:
        output.as_json([run | {"tags": loads(run["tags"])} for run in shown.iter_rows(named=True)])
        return
    if runs.is_empty():
        output.say("No runs. Check the filters, or see `tracekit doctor`.", err=True)
        return
    rows = (
        (
            run["run_id"][:SHORT_ID],
            run["started_at"],
            run["agent"],
            run["turns"],
            None if run["input_tokens"] is None else run["input_tokens"] + (run["output_tokens"] or 0),
            None if run["cost_usd"] is None else money(run["cost_usd"]),
            run["exit_reason"],
            path(run["tool_sequence"]),
        )
        for run in shown.iter_rows(named=True)
    )
    output.table(
        ("run", "started (UTC)", "agent", "turns", "tokens", "cost", "exit", "tools"), rows, longest=44
    )
    if shown.height < runs.height:
        output.say(f"{shown.height:,} of {runs.height:,} runs; --limit 0 lists all.", err=True)
