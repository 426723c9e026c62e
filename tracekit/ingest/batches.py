"""Gather a stream of spans into batches of whole traces."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable

from tracekit.ingest import history
from tracekit.privacy.policy import Privacy
from tracekit.spans.span import Span

BYTES = 32 * 2**20
SPANS = 60_000
_SAMPLE = (
    13  # Measure the size of every Nth span. N is prime, to avoid sampling only turns or only tool calls.
)


class Batches:
    """Collects spans into batches. Traces still active near a batch's end move to the next, to be derived once."""

    def __init__(self, privacy: Privacy, write: Callable[[list[Span], list[history.FileRow]], None]) -> None:
        self._privacy, self._write = privacy, write
        self._bytes = 0
        self._spans: list[Span] = []
        self._waited: list[Span] = []
        self._files: list[history.FileRow] = []
        self._waited_files: list[history.FileRow] = []

    def add(self, spans: Iterable[Span]) -> None:
        privacy = self._privacy
        stream = iter(spans if privacy.mode == "keep" else map(privacy.apply, spans))
        while True:
            held = len(self._spans)
            self._spans.extend(itertools.islice(stream, _SAMPLE))  # Keeps the spans read before an error.
            if len(self._spans) == held:
                return
            self._bytes += _size(self._spans[-1]) * (len(self._spans) - held)
            if self._bytes >= BYTES or len(self._spans) >= SPANS:
                self._write_settled()

    def shrink_first(self, share: float) -> None:
        """Shrink the first batch by this fraction, so that workers begin soon and do not all write at once."""
        self._bytes = int(share * BYTES)

    def finish(self, file: history.FileRow) -> None:
        """Mark a file as read. The mark is stored only after all of the file's spans are."""
        self._files.append(file)

    def flush(self) -> None:
        spans, files = [*self._waited, *self._spans], [*self._waited_files, *self._files]
        self._spans, self._waited, self._files, self._waited_files, self._bytes = [], [], [], [], 0
        if spans or files:
            self._write(spans, files)

    def _write_settled(self) -> None:
        """Write the traces that are no longer active. A span is held back at most once, which bounds memory."""
        spans, files = self._waited, self._waited_files
        active = {span.trace_id for span in self._spans[-len(self._spans) // 3 :]}
        self._waited, self._waited_files = [], self._files
        for span in self._spans:
            (self._waited if span.trace_id in active else spans).append(span)
        self._spans, self._files, self._bytes = [], [], 0
        if spans or files:
            self._write(spans, files)


def _size(span: Span) -> int:
    values = [
        *span.attributes.values(),
        *(value for event in span.events for value in event.attributes.values()),
    ]
    return sum([len(value) for value in values if type(value) is str])
