"""tracekit prune"""

from __future__ import annotations

import dataclasses
from typing import Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.formatting import plural


def command(
    older_than: Annotated[
        str | None,
        typer.Option("--older-than", metavar="AGE", help="Runs that began before this age or date: 90d."),
    ] = None,
    content: Annotated[
        bool,
        typer.Option("--content", "--content-only", help="Delete only content; keep counts and findings."),
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="Prune every run.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be deleted, and delete nothing.")
    ] = False,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Permanently delete runs, or only their content. Ingesting the same logs does not bring them back."""
    if older_than and until:
        raise typer.BadParameter("--older-than and --until mean the same; give one.")
    filters = options.filters(agent, since, older_than or until, where)
    with options.store(db, config) as store:
        done = store.prune(content_only=content, everything=everything, dry_run=dry_run, **filters)
    if json:
        output.as_json(dataclasses.asdict(done))
        return
    what = f"{'the content of ' if content else ''}{plural(done.runs, 'run')} ({plural(done.spans, 'span')})"
    sizes = f"{done.bytes_before / 2**20:,.1f} MB to {done.bytes_after / 2**20:,.1f} MB"
    output.say(f"Would delete {what}." if dry_run else f"Deleted {what}. The store went from {sizes}.")
