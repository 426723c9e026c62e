"""Ingest: read each source, write its spans in batches, then derive what is still stale."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import as_bool, as_float, canonical
from tracekit.core.progress import Progress
from tracekit.ingest import history, ranges
from tracekit.ingest.batches import Batches
from tracekit.ingest.sources import Source
from tracekit.read import files, formats, streams
from tracekit.read.base import Problem, Reading
from tracekit.store import writing
from tracekit.store.connection import column
from tracekit.store.database import Database

SHARED_FROM = 64 * 2**20  # bytes. Less is read before another process has started.
_GROUP_BYTES = 2**30  # Files count as read when their group is, so this is what an interruption can cost.


@dataclass
class Ingested:
    """What an ingest did. `problems` holds the first few of each file; `rejected` counts them all."""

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


@dataclass(frozen=True)
class Options:
    format: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    mapping: dict[str, str] = field(default_factory=dict)


class Ingest:
    def __init__(self, database: Database, options: Options, progress: Progress) -> None:
        _check_labels(options.labels)
        self.database, self.progress = database, progress
        self.labels, self.mapping, self.workers = options.labels, options.mapping, database.workers
        self.format = options.format and formats.named(options.format).name
        self.options = canonical([self.format, self.labels, self.mapping])
        self.summary = Ingested()
        self.history = history.History()
        self.rules = database.rules()
        self._batches = Batches(database, self.rules, self.labels)
        self._bytes_done = 0
        self._bytes_total: int | None = None

    def run(self, sources: list[Source]) -> Ingested:
        runs_before = 0
        if self.database.exists():
            self.database.catch_up(self.progress)
            with self.database.reading() as connection:
                self.history = history.History.load(connection)
                runs_before = column(connection, "SELECT count(*) FROM runs")[0]
        changed = [source for source in sources if not self.history.is_unchanged(source, self.options)]
        self.summary.unchanged_files = len(sources) - len(changed)
        self._bytes_total = sum(source.size or 0 for source in changed) or None
        with self.workers:
            for group in _groups(changed):
                rests = {source.key: self._rest_of(source) for source in group}
                shared = self._share([rest for rest in rests.values() if rest and not rest.source.opener])
                for source in group:
                    self._read(source, rests[source.key], shared.get(source.key))
                self._batches.flush()
        self._count(self._batches.written)
        if changed or not self.database.exists():
            self.database.sync(self.progress)
        with self.database.reading() as connection:
            self.summary.total_runs = column(connection, "SELECT count(*) FROM runs")[0]
        self.summary.new_runs = max(self.summary.total_runs - runs_before, 0)
        return self.summary

    def _rest_of(self, source: Source) -> ranges.Range | None:
        with contextlib.suppress(OSError):  # Reading it will say what is wrong.
            if not self.mapping:
                return ranges.rest_of(source, self.format, self.history.resume(source, self.options)[0])
        return None

    def _share(self, rests: list[ranges.Range]) -> dict[str, list[Reading]]:
        """Have all workers read these, if that pays. Returns what came of each file's ranges."""
        readings: dict[str, list[Reading]] = {}
        if self.workers.count > 1 and sum(rest.end - rest.start for rest in rests) >= SHARED_FROM:
            stretches = ranges.stretches(rests, self.workers.count)
            work = functools.partial(
                ranges.load, database=self.database, rules=self.rules, labels=self.labels
            )
            here = functools.partial(work, advance=lambda size: self._advance(size * len(stretches)))
            for stretch, (written, found) in zip(
                stretches, self.workers.map(work, stretches, here), strict=True
            ):
                self._count(written)
                for part, reading in zip(stretch, found, strict=True):
                    readings.setdefault(part.source.key, []).append(reading)
        return readings

    def _read(self, source: Source, rest: ranges.Range | None, of_ranges: list[Reading] | None) -> None:
        variant = self.labels.get("variant", "")
        row = history.FileRow(source.key, source.fingerprint, self.options, None, variant, variant, None)
        variant_for_ids = functools.partial(self.history.id_variant, source, row)
        path = None if source.opener else source.path
        reading = Reading(source.name, variant_for_ids, self.format, path=path, mapping=self.mapping)
        try:
            if rest and rest.start and not of_ranges:
                of_ranges = [Reading(source.name)]
                self._batches.add(ranges.spans(rest, of_ranges[0], self._advance))
            if rest and of_ranges:
                self._advance(rest.start)
                reading.format, reading.memory["lines"] = (
                    rest.format,
                    self.history.resume(source, self.options)[1],
                )
                for each in of_ranges:
                    ranges.join(reading, each)
            else:
                self._read_stream(source, reading)
            if rest and source.size and not reading.rejected:
                row.read_bytes, row.read_lines = source.size, reading.memory.get("lines")
                row.anchor = history.anchor(source, source.size) or ""
        except files.Unrecognised:
            if not source.named:
                self.summary.unrecognised_files.append(source.name)
                return
            reading.line = None
            reading.reject("the format was not recognised; name it with --from")
        except OSError as error:
            reading.line = None
            reading.reject(error.strerror or str(error))
        summary = self.summary
        summary.files += 1
        summary.rejected += reading.rejected
        summary.problems += reading.problems
        if reading.format:
            summary.formats[reading.format] = summary.formats.get(reading.format, 0) + 1
        row.format = reading.format
        if reading.rejected:
            row.fingerprint = None
        if source.fingerprint:
            self.history.note(row)
            self._batches.finish(row)

    def _read_stream(self, source: Source, reading: Reading) -> None:
        with source.open() as stream:
            read = getattr(stream, "read1", stream.read)
            left = source.size if source.size is not None else math.inf  # It may be growing.

            def counted(size: int) -> bytes:
                nonlocal left
                data = bytes(read(int(min(size, left))))
                left -= len(data)
                self._advance(len(data))
                return data

            self._batches.add(files.read(streams.pulled(counted), reading))

    def _count(self, written: writing.Written) -> None:
        self.summary.new_spans += written.new
        self.summary.updated_spans += written.updated
        self.summary.duplicate_spans += written.duplicate
        self.summary.pruned_spans += written.pruned

    def _advance(self, size: int) -> None:
        self._bytes_done += size
        self.progress(
            "Reading", min(self._bytes_done, self._bytes_total or self._bytes_done), self._bytes_total
        )


def _groups(sources: list[Source]) -> Iterator[list[Source]]:
    ends = itertools.accumulate(source.size or 0 for source in sources)
    for _, group in itertools.groupby(zip(ends, sources, strict=True), lambda pair: pair[0] // _GROUP_BYTES):
        yield [source for _, source in group]


def _check_labels(labels: dict[str, str]) -> None:
    if "success" in labels and as_bool(labels["success"]) is None:
        raise TracekitError(f"success must be true or false, not {labels['success']!r}.")
    if "score" in labels and as_float(labels["score"]) is None:
        raise TracekitError(f"score must be a number, not {labels['score']!r}.")
