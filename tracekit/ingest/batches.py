"""Gather a stream of spans into batches of whole traces, and write each batch to the store."""

from __future__ import annotations

from collections.abc import Iterable

from tracekit.core.span import Span
from tracekit.core.workers import rare_collection
from tracekit.derive.rules import Rules
from tracekit.ingest import history
from tracekit.store import staging, writing
from tracekit.store.database import Database

BYTES = 32 * 2**20
SPANS = 60_000
_SAMPLE = 7  # One span in so many is measured. A prime, so as not to fall in step with turns and calls.


class Batches:
    """The traces that were active towards the end of a batch wait for the next, so each is derived once."""

    def __init__(self, database: Database, rules: Rules, labels: dict[str, str]) -> None:
        self._database, self._rules, self._labels = database, rules, labels
        self.written = writing.Written()
        self._bytes = 0
        self._spans: list[Span] = []
        self._waited: list[Span] = []
        self._files: list[history.FileRow] = []
        self._waited_files: list[history.FileRow] = []

    def add(self, spans: Iterable[Span]) -> None:
        privacy = self._database.privacy
        for span in spans if privacy.mode == "keep" else map(privacy.apply, spans):
            self._spans.append(span)
            if not len(self._spans) % _SAMPLE:
                self._bytes += _size(span) * _SAMPLE
                if self._bytes >= BYTES or len(self._spans) >= SPANS:
                    self._write_settled()

    def finish(self, file: history.FileRow) -> None:
        """Note that a file was read. That is stored once all its spans are."""
        self._files.append(file)

    def flush(self) -> None:
        spans, files = [*self._waited, *self._spans], [*self._waited_files, *self._files]
        self._spans, self._waited, self._files, self._waited_files, self._bytes = [], [], [], [], 0
        self._write(spans, files)

    def _write_settled(self) -> None:
        """No span waits twice, which bounds the memory however traces are scattered."""
        spans, files = self._waited, self._waited_files
        active = {span.trace_id for span in self._spans[-len(self._spans) // 4 :]}
        self._waited, self._waited_files = [], self._files
        for span in self._spans:
            (self._waited if span.trace_id in active else spans).append(span)
        self._spans, self._files, self._bytes = [], [], 0
        self._write(spans, files)

    def _write(self, spans: list[Span], files: list[history.FileRow]) -> None:
        if spans or files:
            with rare_collection():
                staged = staging.stage(spans, self._rules, self._labels)
                spans.clear()
            with self._database.writing() as connection:
                self.written.add(writing.write(connection, staged, self._database.privacy))
                history.save(connection, files)


def _size(span: Span) -> int:
    values = [
        *span.attributes.values(),
        *(value for event in span.events for value in event.attributes.values()),
    ]
    return sum([len(value) for value in values if type(value) is str])
