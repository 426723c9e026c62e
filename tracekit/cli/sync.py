"""tracekit sync"""

from __future__ import annotations

from typing import Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.formatting import plural


def command(
    group_by: options.GroupBy = None,
    rebuild: Annotated[
        bool,
        typer.Option(
            "--rebuild", help="Rebuild every run from its spans, for example after installing a plug-in."
        ),
    ] = False,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Move recorded spans from the inbox into the store, and bring its runs up to date."""
    with options.store(db, config, group_by=group_by) as store:
        spans = store.sync(rebuild=rebuild)
        runs = store.session().count()
    if json:
        output.as_json({"spans": spans, "runs": runs})
    else:
        output.say(f"Stored {plural(spans, 'span')}; {store.path.name} holds {plural(runs, 'run')}.")
