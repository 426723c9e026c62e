"""Load sources into the store on this machine, in one process or several."""

from __future__ import annotations

import functools

from tracekit.core.workers import rare_collection
from tracekit.derive.rules import Rules
from tracekit.ingest import history, ranges
from tracekit.ingest.batches import Batches
from tracekit.ingest.reader import Advance, FileRead, Reader
from tracekit.ingest.sources import Source
from tracekit.read.base import Reading
from tracekit.spans.span import Span
from tracekit.store import refresh, staging, writing
from tracekit.store.connection import Connection, engine
from tracekit.store.database import Database
from tracekit.store.writing import Written

SHARED_FROM = 64 * 2**20  # bytes. Smaller inputs are read before a worker could start.
GROUP_BYTES = 2**30  # Files are marked as read a group at a time, so an interruption repeats at most this.


class Writer:
    """Writes batches to the store."""

    def __init__(self, database: Database, rules: Rules, labels: dict[str, str]) -> None:
        self._database, self._rules, self._labels = database, rules, labels
        self._engine: Connection | None = None
        self.written = Written()

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._engine:
            self._engine.close()

    def __call__(self, spans: list[Span], files: list[history.FileRow]) -> None:
        with rare_collection():
            staged = staging.stage(spans, self._rules, self._labels)
            spans.clear()
        self._engine = self._engine or engine(self._database.path, threads=1, write_buffer_row_group_count=1)
        with self._database.writing(engine=self._engine) as connection:
            self.written.add(writing.write(connection, staged, self._database.privacy))
            history.save(connection, files)
            # An empty batch comes after the workers are done: derive the few traces that they shared.
            if staged.spans.is_empty():
                refresh.one_round(connection)


def load(
    database: Database, reader: Reader, sources: list[Source], advance: Advance
) -> tuple[Written, list[FileRead]]:
    rules, labels = database.rules(), reader.options.labels
    unread = {source.key: reader.unread_range(source) for source in sources}
    results = []
    with Writer(database, rules, labels) as writer:
        shareable = [rest for rest in unread.values() if rest and not rest.source.opener]
        shared = _load_in_parallel(database, rules, labels, shareable, writer.written, advance)
        batches = Batches(database.privacy, writer)
        for source in sources:
            if (rest := unread[source.key]) and source.key in shared:
                advance(rest.start)
                results.append(reader.summarise(rest, shared[source.key]))
            else:
                results.append(reader.read(source, rest, batches, advance))
            if source.fingerprint and (row := results[-1].row):
                batches.finish(row)
        batches.flush()
    return writer.written, results


def _load_in_parallel(
    database: Database,
    rules: Rules,
    labels: dict[str, str],
    unread: list[ranges.Range],
    total: Written,
    advance: Advance,
) -> dict[str, list[Reading]]:
    """Read these ranges in parallel, if they are large enough. Returns each file's readings, one per range."""
    workers, readings = database.workers, dict[str, list[Reading]]()
    if workers.count > 1 and sum(rest.end - rest.start for rest in unread) >= SHARED_FROM:
        partitions = ranges.with_overlaps(ranges.split(unread, workers.count))
        work = functools.partial(_load_partition, database=database, rules=rules, labels=labels)
        here = functools.partial(work, advance=lambda size: advance(size * len(partitions)))
        for partition, (written, found) in zip(partitions, workers.map(work, partitions, here), strict=True):
            total.add(written)
            for part, reading in zip(partition, found, strict=True):
                readings.setdefault(part.source.key, []).append(reading)
    return readings


def _load_partition(
    partition: list[ranges.Range],
    database: Database,
    rules: Rules,
    labels: dict[str, str],
    advance: Advance | None = None,
) -> tuple[Written, list[Reading]]:
    """Read and write in the same process, so that spans are never sent between processes."""
    with Writer(database, rules, labels) as writer:
        batches = Batches(database.privacy, writer)
        batches.shrink_first(0 if partition[0].edge else 0.4)
        readings = ranges.read(partition, batches, advance)
        batches.flush()
    return writer.written, readings
