"""tracekit diagnose"""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from tracekit.cli import ingest, options, output
from tracekit.core.formatting import clip, plural

if TYPE_CHECKING:
    from tracekit.diagnosis.result import Diagnosis

_MOST_LISTED = 10


class Severity(StrEnum):
    info = "info"
    warning = "warning"
    error = "error"


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Log files to diagnose. [default: the runs in the store]"),
    ] = None,
    check: Annotated[
        list[str] | None, typer.Option("--check", metavar="ID", help="Run only this check.")
    ] = None,
    fail_on: Annotated[
        Severity | None, typer.Option(case_sensitive=False, help="Exit 1 on a finding at least this severe.")
    ] = None,
    min_runs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Exit 2 if fewer runs than this were checked.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list the remaining agents, warnings and measurements.")
    ] = False,
    format: options.Format = None,
    map: options.Map = None,
    group_by: options.GroupBy = None,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Say what is wrong with each agent, and what to do about it."""
    options.require_files_or_store(paths, db, "diagnose")
    filters = options.filters(agent, since, until, where)
    with options.store(
        db,
        config,
        scratch=bool(paths),
        reads=paths,
        checks=True,
        workers=workers,
        scheduler=scheduler,
        group_by=group_by,
    ) as store:
        read = store.ingest(paths, format=format, map=options.pairs(map, "--map")) if paths else None
        diagnosis = store.diagnose(checks=check or (), **filters)
    if json:
        output.as_json(diagnosis.to_dict())
    else:
        from tracekit.cli.diagnosis_view import print_diagnosis

        show = (
            "tracekit ingest PATH, then tracekit show RUN"
            if paths
            else f"tracekit show RUN{f' --db {db}' if db else ''}"
        )
        print_diagnosis(diagnosis, show, everything)
    is_unread = bool(read and ingest.report_problems(read))
    is_tripped = fail_on is not None and diagnosis.fails(fail_on)
    if fail_on and is_tripped:
        _report_gate(diagnosis, fail_on)
    if min_runs:
        diagnosis.require_runs(min_runs)
    raise typer.Exit(2 if is_unread else int(is_tripped))


def _report_gate(diagnosis: Diagnosis, least: Severity) -> None:
    severities = list(Severity)[list(Severity).index(least) :]
    problems = [each for each in diagnosis.problems() if each.severity in severities]
    found = f"{plural(len(problems), 'problem')} in {plural(diagnosis.runs, 'run')}"
    output.say(f"failed: {found} (--fail-on {least}).", colour="red", err=True)
    for each in problems[:_MOST_LISTED]:
        runs = f" in {plural(each.runs, 'run')}" * bool(each.runs)
        example = f", such as {each.example_run_id[:12]}" if each.example_run_id else ""
        output.say(f"  {each.checks[0]} (agent {clip(each.agent, 60)}){runs}{example}.", err=True)
    if len(problems) > _MOST_LISTED:
        output.say(f"  --all lists the other {len(problems) - _MOST_LISTED:,}.", err=True)
