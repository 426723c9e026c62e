"""tracekit export"""

from __future__ import annotations

from typing import Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.formatting import plural


def command(
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="A .parquet, .csv, .jsonl or .pb file, or - for stdout."),
    ] = None,
    out: Annotated[
        str | None, typer.Option("--out", "--output", "-o", metavar="FILE", help="The same as FILE.")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            "--to",
            "--format",
            metavar="FORMAT",
            help="parquet, csv, otlp or otlp-protobuf. [default: from the file name]",
        ),
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="runs, invocations, steps, findings, spans or labels. [default: runs]"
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
    """Write a table as Parquet or CSV, or the spans as OTLP."""
    target = file or out
    if not target or (file and out) or (json and target == "-"):
        raise typer.BadParameter("name one file to write, as in: tracekit export runs.csv")
    with options.store(db, config) as store:
        rows = store.export(target, format=format, table=table, **options.filters(agent, since, until, where))
    if json:
        output.as_json({"file": target, "rows": rows})
    else:
        output.say(f"Wrote {plural(rows, 'row')} to {target}.", err=target == "-")
