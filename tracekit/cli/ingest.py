"""tracekit ingest"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracekit.cli import options, output
from tracekit.core.formatting import listed, plural

if TYPE_CHECKING:
    from tracekit.ingest.notes import Note
    from tracekit.ingest.pipeline import Ingested

_PROBLEMS_SHOWN = 20
_NOTES_SHOWN = 10


def command(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH", help="Files, folders, globs, URLs, or - for stdin.")
    ],
    format: options.Format = None,
    set: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Label the runs, as in variant=baseline."),
    ] = None,
    map: options.Map = None,
    content: options.Content = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep reading as the files grow.")] = False,
    group_by: options.GroupBy = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Load log files into the store. Loading a file again adds nothing twice."""
    # Polars leaves the cores to the workers, and keeps one batch's memory for the next.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")
    how: dict[str, Any] = {
        "format": format,
        "set": options.pairs(set, "--set"),
        "map": options.pairs(map, "--map"),
    }
    with options.store(
        db, config, reads=paths, workers=workers, scheduler=scheduler, group_by=group_by, content=content
    ) as store:
        if follow:
            _follow(store.follow(paths, **how), store.path.name, json)
            return
        summary = store.ingest(paths, **how)
    _print(summary, store.path.name, json)
    if report_problems(summary):
        raise typer.Exit(2)


def _follow(polls: Iterator[Ingested], store_name: str, json: bool) -> None:
    """Report the new spans of each poll, and each problem and note once, until Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output.say("Following; press Ctrl-C to stop.", err=True)
    reported: dict[str, None] = {}
    noted: set[tuple[str, str]] = set()
    with contextlib.suppress(KeyboardInterrupt):
        for summary in polls:
            if summary.new_spans or summary.updated_spans:
                _print(summary, store_name, json)
                sys.stdout.flush()
            unknown = (f"{name}: the format was not recognised" for name in summary.unrecognised_files)
            for problem in {*(str(problem) for problem in summary.problems), *unknown} - reported.keys():
                reported[problem] = None
                output.error(f"{problem}.")
            _report_notes([note for note in summary.notes if (note.file, note.message) not in noted])
            noted.update((note.file, note.message) for note in summary.notes)


def _report_notes(notes: list[Note]) -> None:
    from tracekit.ingest.notes import folded

    lines = folded(notes)
    for line in lines[:_NOTES_SHOWN]:
        output.say(f"note: {line}.", err=True)
    if more := len(lines[_NOTES_SHOWN:]):
        output.say(f"... and {plural(more, 'more note')}; `tracekit ingest --json` lists them all.", err=True)


def _print(summary: Ingested, store_name: str, json: bool) -> None:
    if json:
        output.as_json(dataclasses.asdict(summary))
        return
    formats = f" ({', '.join(summary.formats)})" if summary.formats else ""
    unchanged = f", skipped {summary.unchanged_files:,} unchanged" if summary.unchanged_files else ""
    pruned = (
        f", {summary.pruned_spans:,} skipped because their runs were pruned" if summary.pruned_spans else ""
    )
    output.say(
        f"Read {plural(summary.files, 'file')}{formats}{unchanged}. Spans: {summary.new_spans:,} new, "
        f"{summary.updated_spans:,} updated, {summary.duplicate_spans:,} duplicate{pruned}; "
        f"{plural(summary.rejected, 'record')} rejected."
    )
    output.say(f"{plural(summary.new_runs, 'new run')}; {store_name} holds {summary.total_runs:,}.")


def report_problems(summary: Ingested) -> bool:
    """Say on stderr what was not read or not understood, and return whether that is a failure."""
    if skipped := summary.unrecognised_files:
        output.say(f"Not recognised, and skipped: {listed(skipped, 20)}", err=True)
    _report_notes(summary.notes)
    for problem in summary.problems[:_PROBLEMS_SHOWN]:
        output.error(f"{problem}.")
    if summary.rejected:
        if (more := summary.rejected - len(summary.problems[:_PROBLEMS_SHOWN])) > 0:
            output.say(f"... and {more:,} more.", err=True)
        kept = summary.new_spans + summary.updated_spans + summary.duplicate_spans
        if kept:
            output.say(f"The rest was read: {plural(kept, 'span')}.", err=True)
        output.say("hint: fix the file and ingest it again; nothing is stored twice.", err=True)
    elif not summary.files and not summary.unchanged_files:
        output.error("no log file was found.", "docs/ingest.md lists the formats.")
        return True
    return bool(summary.rejected)
