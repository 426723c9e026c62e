"""Ingest: read each source, write its spans in batches, then derive what is still stale."""

from __future__ import annotations

from dataclasses import dataclass, field

from tracekit.core.progress import Progress
from tracekit.ingest import history, local, sharding
from tracekit.ingest.notes import Note
from tracekit.ingest.reader import FileRead, Options, Reader
from tracekit.ingest.sources import Source, in_groups
from tracekit.read.base import Problem
from tracekit.store.connection import column
from tracekit.store.database import Database
from tracekit.store.drain import once
from tracekit.store.writing import Written


@dataclass
class Ingested:
    """What an ingest did. `problems` holds the first few of each file; `rejected` counts them all.

    `notes` are no errors. Each has a `file`, a `message` about something in it that was not understood,
    and a `count`.
    """

    files: int = 0
    unchanged_files: int = 0
    unrecognised_files: list[str] = field(default_factory=list)
    formats: dict[str, int] = field(default_factory=dict)
    new_spans: int = 0
    updated_spans: int = 0
    duplicate_spans: int = 0
    pruned_spans: int = 0  # left out, because their runs were pruned
    rejected: int = 0
    new_runs: int = 0
    total_runs: int = 0
    problems: list[Problem] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def ingest(database: Database, sources: list[Source], options: Options, progress: Progress) -> Ingested:
    summary, known, runs_before, changed = Ingested(), history.History(), 0, sources
    if database.exists():
        catch_up(database, progress)
        with database.reading() as connection:
            known = history.History.load(connection)
            changed = [source for source in sources if not known.is_unchanged(source, options.key)]
            known.chats.load(connection, [source.key for source in changed])
            runs_before = column(connection, "SELECT count(*) FROM runs")[0]
    summary.unchanged_files = len(sources) - len(changed)
    reader, done, total = Reader(options, known), 0, sum(source.size or 0 for source in changed)

    def advance(size: int) -> None:
        nonlocal done
        done += size
        progress("Reading", min(done, total or done), total or None)

    with database.workers:
        if database.settings.scheduler:
            for group in in_groups(changed, sharding.GROUP_BYTES):
                _count(summary, *sharding.load(database, reader, group, advance, progress))
        else:
            for group in in_groups(changed, local.GROUP_BYTES):
                _count(summary, *local.load(database, reader, group, advance))
    if not database.exists() or (changed and database.is_behind()):
        once.sync(database, progress)
    with database.reading() as connection:
        summary.total_runs = column(connection, "SELECT count(*) FROM runs")[0]
    summary.new_runs = max(summary.total_runs - runs_before, 0)
    return summary


def catch_up(database: Database, progress: Progress) -> None:
    """Bring the derived tables up to date, on the cluster if there is one."""
    catch_up_shards(database, progress)
    once.catch_up(database, progress)


def catch_up_shards(database: Database, progress: Progress) -> None:
    if database.settings.scheduler and database.exists() and database.is_behind():
        sharding.catch_up(database, Reader(Options(), history.History()), progress)


def _count(summary: Ingested, written: Written, results: list[FileRead]) -> None:
    summary.new_spans += written.new
    summary.updated_spans += written.updated
    summary.duplicate_spans += written.duplicate
    summary.pruned_spans += written.pruned
    for each in results:
        summary.notes += each.notes
        if each.row is None:
            summary.unrecognised_files.append(each.name)
            continue
        summary.files += 1
        summary.rejected += each.rejected
        summary.problems += each.problems
        if each.row.format:
            summary.formats[each.row.format] = summary.formats.get(each.row.format, 0) + 1
