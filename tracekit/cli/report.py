"""tracekit report"""

from __future__ import annotations

import re
from typing import Annotated

import typer

from tracekit.cli import options, output


def command(
    week: Annotated[
        str | None,
        typer.Option(
            metavar="YYYY-Www",
            help="An ISO week, such as 2026-W48. [default: the latest full week with data]",
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Cover every run, not one period.")] = False,
    tz: Annotated[str, typer.Option(metavar="ZONE", help="The time zone of weeks, days and dates.")] = "UTC",
    out: options.Out = None,
    no_content: options.NoContent = False,
    markdown: options.Markdown = False,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Write a weekly report: what got worse and what to fix first."""
    from tracekit.report import files

    for file in out or ():
        files.kind(file)
    with options.store(db, config, checks=True) as store:
        filters = options.filters(agent, since, until, where)
        report = store.report(week=week, tz=tz, content=not no_content, everything=everything, **filters)
    if not (out or json or markdown):
        out = [f"tracekit-report-{re.sub(r'[^0-9A-Za-z]+', '-', report.period)}.html"]
    for file in out or ():
        report.write(file)
    if json:
        output.as_json(report.to_dict())
    elif markdown:
        output.say(report._repr_markdown_())
    else:
        output.paragraph(f"{report.period}: {report.to_dict()['headline']}")
        output.say(f"Wrote {', '.join(out or ())}")
