"""Read one source into batches, and report the result. This can run in any process."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import as_bool, as_float, as_text, canonical
from tracekit.ingest import ranges
from tracekit.ingest.batches import Batches
from tracekit.ingest.history import FileRow, History, anchor
from tracekit.ingest.notes import Note, notes_of
from tracekit.ingest.sources import Source
from tracekit.read import files, formats
from tracekit.read.base import Problem, Reading
from tracekit.read.chat import growth
from tracekit.read.io import streams
from tracekit.spans.span import Span

Advance = Callable[[int], None]


@dataclass(frozen=True)
class Options:
    format: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    mapping: dict[str, str] = field(default_factory=dict)

    @classmethod
    def checked(
        cls, format: str | None, labels: Mapping[str, Any] | None, mapping: Mapping[str, str] | None
    ) -> Options:
        texts = {key: as_text(value) or "" for key, value in (labels or {}).items()}
        if "success" in texts and as_bool(texts["success"]) is None:
            raise TracekitError(f"success must be true or false, not {texts['success']!r}.")
        if "score" in texts and as_float(texts["score"]) is None:
            raise TracekitError(f"score must be a number, not {texts['score']!r}.")
        return cls(format and formats.named(format).name, texts, dict(mapping or {}))

    @functools.cached_property
    def key(self) -> str:
        return canonical([self.format, self.labels, self.mapping])


@dataclass(frozen=True)
class FileRead:
    name: str
    row: FileRow | None  # None for a file that was skipped because its format was not recognised
    rejected: int
    problems: list[Problem]
    notes: list[Note]


@dataclass(frozen=True)
class Reader:
    options: Options
    history: History

    def unread_range(self, source: Source) -> ranges.Range | None:
        """What is left to read, if the file can be read in ranges."""
        with contextlib.suppress(OSError):  # Reading it will say what is wrong.
            if not self.options.mapping:
                start = self.history.resume(source, self.options.key)[0]
                return ranges.unread_range(source, self.options.format, start)
        return None

    def read(self, source: Source, rest: ranges.Range | None, batches: Batches, advance: Advance) -> FileRead:
        if rest and rest.start:
            advance(rest.start)
            reading = Reading(source.name)
            batches.add(ranges.spans(rest, reading, advance))
            return self.summarise(rest, [reading])
        row, options = self._row(source), self.options
        variant_for_ids = functools.partial(self.history.id_variant, source, row)
        path = None if source.opener else source.path
        reading = Reading(source.name, variant_for_ids, options.format, path=path, mapping=options.mapping)
        chats = reading.memory[growth.MEMORY_KEY] = self.history.chats.begin(source.key)
        try:
            with contextlib.closing(_spans(source, reading, advance)) as spans:
                first = list(itertools.islice(spans, 1))  # The format is known from here on.
                if not (first and self._was_loaded_otherwise(source, reading)):
                    batches.add(itertools.chain(first, spans))
        except files.Unrecognised as unknown:
            if not source.named:
                notes = [Note(source.name, str(unknown))] if unknown.is_log else []
                return FileRead(source.name, None, 0, [], notes)
            reading.line = None
            reading.reject(str(unknown))
        except OSError as error:
            reading.line = None
            reading.reject(error.strerror or str(error))
        row.chats = self.history.chats.end(source.key, chats, is_whole=not reading.rejected)
        return self._close(source, row, reading, can_resume=rest is not None)

    def summarise(self, rest: ranges.Range, of_ranges: list[Reading]) -> FileRead:
        """Combine the readings of a file's ranges into one result."""
        source, reading = rest.source, Reading(rest.source.name, format=rest.format)
        with contextlib.suppress(OSError):
            reading.memory["lines"] = self.history.resume(source, self.options.key)[1]
        for each in of_ranges:
            ranges.join(reading, each)
        return self._close(source, self._row(source), reading, can_resume=True)

    def _was_loaded_otherwise(self, source: Source, reading: Reading) -> bool:
        """Another format gives other ids, so reading the same content again would store its runs twice."""
        found = None if self.options.format else self.history.read_otherwise(source, reading.format)
        if found is None:
            return False
        earlier, is_same = found
        effect = "was not read again" if is_same else "its earlier runs may now be stored twice"
        reading.note(
            f"it was loaded before as {earlier.format}, so {effect}; "
            f"load it into a new store to have it only as {reading.format}"
        )
        if is_same:
            reading.format = earlier.format
        return is_same

    def _row(self, source: Source) -> FileRow:
        variant = self.options.labels.get("variant", "")
        return FileRow(source.key, source.fingerprint, self.options.key, None, variant, variant, None)

    def _close(self, source: Source, row: FileRow, reading: Reading, can_resume: bool) -> FileRead:
        row.format = reading.format
        if reading.rejected:
            row.fingerprint = None
        elif can_resume and source.size:
            with contextlib.suppress(OSError):  # Rotated away just now
                row.anchor = anchor(source, source.size) or ""
                row.read_bytes, row.read_lines = source.size, reading.memory.get("lines")
        if source.fingerprint:
            self.history.note(row)
        return FileRead(source.name, row, reading.rejected, reading.problems, notes_of(reading))


def _spans(source: Source, reading: Reading, advance: Advance) -> Generator[Span, None, None]:
    with source.open() as stream:
        read = getattr(stream, "read1", stream.read)
        left = source.size if source.size is not None else math.inf  # It may be growing.

        def counted(size: int) -> bytes:
            nonlocal left
            data = bytes(read(int(min(size, left))))
            left -= len(data)
            advance(len(data))
            return data

        yield from files.read(streams.pulled(counted), reading)
