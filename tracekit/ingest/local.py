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

SHARED_FROM = 64 * 2**20  # bytes. Less is read before another process has started.
GROUP_BYTES = 2**30  # Files count as read when their group is, so this is what an interruption can cost.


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
            if (
                staged.spans.is_empty()
            ):  # The workers are done, and this finishes the few traces that they shared.
                refresh.one_round(connection)


def load(
    database: Database, reader: Reader, sources: list[Source], advance: Advance
) -> tuple[Written, list[FileRead]]:
    rules, labels = database.rules(), reader.options.labels
    rests = {source.key: reader.rest_of(source) for source in sources}
    results = []
    with Writer(database, rules, labels) as writer:
        shareable = [rest for rest in rests.values() if rest and not rest.source.opener]
        shared = _share(database, rules, labels, shareable, writer.written, advance)
        batches = Batches(database.privacy, writer)
        for source in sources:
            if (rest := rests[source.key]) and source.key in shared:
                advance(rest.start)
                results.append(reader.sum_up(rest, shared[source.key]))
            else:
                results.append(reader.read(source, rest, batches, advance))
            if source.fingerprint and (row := results[-1].row):
                batches.finish(row)
        batches.flush()
    return writer.written, results


def _share(
    database: Database,
    rules: Rules,
    labels: dict[str, str],
    rests: list[ranges.Range],
    total: Written,
    advance: Advance,
) -> dict[str, list[Reading]]:
    """Have all workers read these, if that pays. Returns what came of each file's ranges."""
    workers, readings = database.workers, dict[str, list[Reading]]()
    if workers.count > 1 and sum(rest.end - rest.start for rest in rests) >= SHARED_FROM:
        stretches = ranges.mended(ranges.stretches(rests, workers.count))
        work = functools.partial(_load_stretch, database=database, rules=rules, labels=labels)
        here = functools.partial(work, advance=lambda size: advance(size * len(stretches)))
        for stretch, (written, found) in zip(stretches, workers.map(work, stretches, here), strict=True):
            total.add(written)
            for part, reading in zip(stretch, found, strict=True):
                readings.setdefault(part.source.key, []).append(reading)
    return readings


def _load_stretch(
    stretch: list[ranges.Range],
    database: Database,
    rules: Rules,
    labels: dict[str, str],
    advance: Advance | None = None,
) -> tuple[Written, list[Reading]]:
    """Whoever reads also writes, so that no span has to change process."""
    with Writer(database, rules, labels) as writer:
        batches = Batches(database.privacy, writer)
        batches.begin_at(0 if stretch[0].edge else 0.4)
        readings = ranges.read(stretch, batches, advance)
        batches.flush()
    return writer.written, readings
