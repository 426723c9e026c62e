"""tracekit cost"""

from __future__ import annotations

from typing import Annotated

import typer

from tracekit.cli import ingest, options, output


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Log files to price. [default: the runs in the store]"),
    ] = None,
    by: Annotated[
        str,
        typer.Option(
            metavar="KEY",
            help="agent, model, user, day, week, month, tag, or any column, tag or attribute, such as customer.",
        ),
    ] = "agent",
    everything: Annotated[bool, typer.Option("--all", help="List every group, agent and tool.")] = False,
    format: options.Format = None,
    map: options.Map = None,
    group_by: options.GroupBy = None,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Show where the money goes, and what would save some."""
    options.require_files_or_store(paths, db, "price")
    filters = options.filters(agent, since, until, where)
    with options.store(db, config, scratch=bool(paths), reads=paths, group_by=group_by) as store:
        read = store.ingest(paths, format=format, map=options.pairs(map, "--map")) if paths else None
        cost = store.cost(by, **filters)
    if json:
        output.as_json(cost.to_dict())
    else:
        from tracekit.cli.document_view import print_document
        from tracekit.report import cost_section

        print_document(cost_section.page(cost, everything=everything))
    if read and ingest.report_problems(read):
        raise typer.Exit(2)
