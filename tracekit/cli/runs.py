"""tracekit runs"""

from __future__ import annotations

import re
from typing import Annotated, Any

import typer

from tracekit.cli import options, output
from tracekit.core.formatting import SHORT_ID, clip, money, path
from tracekit.core.jsontext import loads

_SHOWN = 30
_BEFORE_MATCH = 30
_IN_THE_TABLE = ("run_id", "started_at", "agent", "turns", "cost_usd", "exit_reason", "success")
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
    search: Annotated[
        str | None,
        typer.Option(
            "--search",
            metavar="TEXT",
            help="Only runs with this text in a message, tool call or error. Any case.",
        ),
    ] = None,
    check: Annotated[
        str | None, typer.Option("--check", metavar="ID", help="Only runs with a finding of this check.")
    ] = None,
    tool: Annotated[
        str | None, typer.Option("--tool", metavar="NAME", help="Only runs that called this tool.")
    ] = None,
    user: Annotated[str | None, typer.Option("--user", metavar="ID", help="Only this user's runs.")] = None,
    conversation: Annotated[
        str | None, typer.Option("--conversation", metavar="ID", help="Only this conversation's runs.")
    ] = None,
    sort: Annotated[
        str, typer.Option("--sort", metavar="KEY", help="The column, tag or attribute to sort by.")
    ] = "started_at",
    descending: Annotated[
        bool, typer.Option("--descending/--ascending", help="Largest or newest first, or last.")
    ] = True,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Find and list runs, newest first."""
    from tracekit.api.store import find_runs

    filters: Any = options.filters(agent, since, until, where)
    filters |= {"search": search, "check": check, "tool": tool, "user": user, "conversation": conversation}
    if limit is None:
        limit = 0 if json else _SHOWN
    with options.store(db, config) as store:
        shown, total = find_runs(store, filters, reason, sort, descending, limit or None)
        found = store.session().matches(shown, search).rows() if search and not json else []
    if json:
        output.as_json([run | {"tags": loads(run["tags"])} for run in shown.iter_rows(named=True)])
        return
    if shown.is_empty():
        output.say("No runs. Check the filters, or see `tracekit doctor`.", err=True)
        return
    judged = slice(None if shown["success"].count() else 0)
    sorted_by = [sort] if sort in shown.columns and sort not in _IN_THE_TABLE else []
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
            *(run[key] for key in sorted_by),
            path(run["tool_sequence"]),
        )
        for run in shown.iter_rows(named=True)
    )
    header = ("run", "started (UTC)", "agent", "turns", "tokens", "cost", "exit", *["outcome"][judged])
    lines = {run_id: _match_line(step, field, text, search or "") for run_id, step, field, text in found}
    below = [lines.get(run_id, "") for run_id in shown["run_id"]]
    output.table((*header, *sorted_by, "tools"), rows, longest=44, below=below)
    if shown.height < total:
        output.say(f"{shown.height:,} of {total:,} runs; --limit 0 lists all.", err=True)


def _match_line(step: int | None, field: str, text: str, search: str) -> str:
    """One line that says where the match is, with the match near its start."""
    from tracekit.store.search import pattern

    match = re.search(pattern(search), text)
    start = max(match.start() - _BEFORE_MATCH, 0) if match else 0
    place = field if step is None else f"step {step}, {field}"
    return "  " + clip(f"{place}: {'…' if start else ''}{text[start:]}", output.width() - 2)
