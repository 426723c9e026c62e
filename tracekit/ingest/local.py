"""Load sources into the store on this machine, in one process or several."""

from __future__ import annotations

import functools

from tracekit.derive.rules import Rules
from tracekit.ingest import ranges
from tracekit.ingest.batches import Batches
from tracekit.ingest.reader import Advance, FileRead, Reader
from tracekit.ingest.sources import Source
from tracekit.ingest.writers import SharedWriter, Writer
from tracekit.privacy.policy import Privacy
from tracekit.read.base import Reading
from tracekit.store.database import Database
from tracekit.store.writing import Written

SHARED_FROM = 64 * 2**20  # bytes. Smaller inputs are read before a worker could start.
GROUP_BYTES = 2**30  # Files are marked as read a group at a time, so an interruption repeats at most this.


def load(
    database: Database, reader: Reader, sources: list[Source], advance: Advance
) -> tuple[Written, list[FileRead]]:
    rules, labels = database.rules(), reader.options.labels
    unread = {source.key: reader.unread_range(source) for source in sources}
    results = []
    with Writer(database, rules, labels) as writer:
        shareable = [rest for rest in unread.values() if rest and not rest.source.opener]
        shared = _load_in_parallel(database, rules, labels, shareable, writer.written, advance)
        size = sum(source.size or 0 for source in sources if source.key not in shared)
        with SharedWriter(writer, is_large=size >= SHARED_FROM) as writers:
            batches = Batches(Privacy("keep"), writers)  # The writers apply the store's own.
            if size >= SHARED_FROM and database.workers.count > 1:
                batches.shrink_first(0.6)
            for source in sources:
                if (rest := unread[source.key]) and source.key in shared:
                    advance(rest.start)
                    results.append(reader.summarise(rest, shared[source.key]))
                else:
                    results.append(reader.read(source, rest, batches, advance))
                if source.fingerprint and (row := results[-1].row):
                    batches.finish(row)
            writers.finish(batches.flush)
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
