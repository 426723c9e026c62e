"""tracekit diagnose"""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

import typer

from tracekit.cli import ingest, options, output
from tracekit.core.errors import TracekitError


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
    if paths and db:
        raise TracekitError(
            "--db cannot be used with log files.", "give files to diagnose them, or --db to diagnose a store."
        )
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
    if read and ingest.report_problems(read):
        raise typer.Exit(2)
    if fail_on and diagnosis.fails(fail_on):
        raise typer.Exit(1)
