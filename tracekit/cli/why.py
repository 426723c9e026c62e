"""tracekit why"""

from __future__ import annotations

import dataclasses
import shlex
from typing import Annotated

import typer

from tracekit.cli import ingest, options, output


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Log files to explain. [default: the runs in the store]"),
    ] = None,
    everything: Annotated[
        bool,
        typer.Option("--all", help="List every agent and reason, with more examples and runs to review."),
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
    """Say how many runs failed, for what reasons, and which to read next."""
    options.require_files_or_store(paths, db, "explain")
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
        why = store.why(**filters)
    if json:
        head = dataclasses.replace(why, review=why.review.clear()).to_dict()
        output.as_long_json(head, (rows.to_dicts() for rows in why.review.iter_slices()))
    else:
        from tracekit.cli.why_view import print_why

        given = [
            ("--since", since),
            ("--until", until),
            *(("--where", each) for each in where or ()),
            ("--db", db),
        ]
        flags = "".join(f" {flag} {shlex.quote(value)}" for flag, value in given if value)
        print_why(
            why, "tracekit ingest PATH, then " * bool(paths) + f"tracekit runs --reason ID{flags}", everything
        )
    if read and ingest.report_problems(read):
        raise typer.Exit(2)
