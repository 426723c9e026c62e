"""Read one source into batches, and report the result. This can run in any process."""

from __future__ import annotations

import contextlib
import functools
import itertools
import zlib
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import as_bool, as_float, as_text, canonical
from tracekit.ingest import growing, ranges
from tracekit.ingest.batches import Batches
from tracekit.ingest.history import FileRow, History, anchor
from tracekit.ingest.notes import Note, notes_of
from tracekit.ingest.sources import Source
from tracekit.read import files, formats
from tracekit.read.base import Problem, Reading
from tracekit.read.chat import growth, memory
from tracekit.read.io import json_records, streams
from tracekit.spans.span import Span

Advance = Callable[[int], None]

_CHATS = "messages"  # the format that can go on from a bookmark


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
        row = self._row(source)
        chats, bookmark = self.history.chats.begin(source.key)
        if bookmark and self._can_go_on(source, row, bookmark):
            chats.skip_unchanged()
            with contextlib.suppress(memory.NeedsWholeFile):
                return self._read(source, row, chats, bookmark, batches, advance)
            chats, _ = self.history.chats.begin(source.key)
        return self._read(source, row, chats, None, batches, advance, can_resume=rest is not None)

    def _can_go_on(self, source: Source, row: FileRow, bookmark: growing.Bookmark) -> bool:
        """Whether a chat log has only gained lines since it was last read."""
        with contextlib.suppress(OSError):  # Reading it will say what is wrong.
            return (
                ranges.format_of_lines(source, self.options.format) is formats.named(_CHATS)
                and growing.is_intact(source, bookmark)
                and self.history.has_same_ids(source, row)
            )
        return False

    def _read(
        self,
        source: Source,
        row: FileRow,
        chats: growth.Growth,
        bookmark: growing.Bookmark | None,
        batches: Batches,
        advance: Advance,
        can_resume: bool = False,
    ) -> FileRead:
        options = self.options
        variant_for_ids = functools.partial(self.history.id_variant, source, row)
        path = None if source.opener else source.path
        reading = Reading(source.name, variant_for_ids, options.format, path=path, mapping=options.mapping)
        reading.memory[growth.MEMORY_KEY] = chats
        content = _Content(source, advance)
        try:
            with contextlib.closing(content.spans(reading, bookmark)) as spans:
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
        row.chats = self.history.chats.end(source.key, chats, not reading.rejected, content.bookmark(reading))
        return self._close(source, row, reading, can_resume)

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


class _Content:
    """One pass over a source's bytes."""

    def __init__(self, source: Source, advance: Advance) -> None:
        self._source, self._advance = source, advance
        self._size = self._checksum = 0

    def spans(self, reading: Reading, start: growing.Bookmark | None) -> Generator[Span, None, None]:
        with self._source.open() as stream:
            counted = streams.pulled(functools.partial(self._pull, getattr(stream, "read1", stream.read)))
            if start is None:
                yield from files.read(counted, reading)
                return
            stream.seek(start.size)
            self._advance(start.size)
            self._size, self._checksum = start.size, start.checksum
            reading.memory[memory.MEMORY_KEY] = start.earlier
            records = json_records.lines(counted, reading, after=start.lines)
            yield from files.read_records(records, reading, formats.named(_CHATS))

    def bookmark(self, reading: Reading) -> growing.Bookmark | None:
        """Where to go on, if this was a large chat log and nothing in it may be read otherwise next time."""
        earlier, lines = reading.memory.get(memory.MEMORY_KEY), reading.memory.get("lines")
        if reading.format != _CHATS or reading.rejected or reading.mapping or not (earlier and lines):
            return None
        if self._size < growing.BOOKMARK_FROM or earlier.has_unread_dates:
            return None
        return growing.Bookmark(self._size, lines, self._checksum, earlier)

    def _pull(self, read: Callable[[int], bytes], size: int) -> bytes:
        if self._source.size is not None:  # It may be growing.
            size = min(size, self._source.size - self._size)
        data = bytes(read(size))
        self._size, self._checksum = self._size + len(data), zlib.crc32(data, self._checksum)
        self._advance(len(data))
        return data
