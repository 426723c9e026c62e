"""Read line-oriented files in byte ranges, which other processes can take."""

from __future__ import annotations

import codecs
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tracekit.core.span import Span
from tracekit.ingest.batches import Batches
from tracekit.ingest.sources import Source
from tracekit.read import files, formats, records, streams
from tracekit.read.base import MAX_PROBLEMS_KEPT, BadRecord, Reading, Record

_BUFFER_BYTES = 8 * 2**20  # Python looks for the end of a line byte by byte once it outgrows the buffer.


@dataclass(frozen=True)
class Range:
    """The lines that start from byte `start` and before byte `end`."""

    source: Source
    format: str
    start: int
    end: int


def rest_of(source: Source, format_name: str | None, start: int = 0) -> Range | None:
    """The file from byte `start` on. None unless it is uncompressed and its lines stand alone."""
    if not source.size or not source.fingerprint:
        return None
    with source.open() as stream:
        if not stream.read(4).removeprefix(codecs.BOM_UTF8).startswith(b"{"):
            return None
        stream.seek(0)
        head, content, compressed = streams.decompressed(stream)
        head, content, recoded = streams.as_utf8(head, content)
        if compressed or recoded or not head.startswith(b"{") or not records.is_json_lines(head):
            return None
        try:
            chosen = (
                formats.named(format_name)
                if format_name
                else files.detect(next(records.lines(content, Reading(""))))
            )
        except (BadRecord, StopIteration):
            return None
    return Range(source, chosen.name, start, source.size) if chosen and chosen.splittable else None


def stretches(whole: list[Range], count: int) -> list[list[Range]]:
    """Lay the ranges end to end, and cut them into `count` stretches of equal length."""
    length = -(-sum(part.end - part.start for part in whole) // count)
    cut: list[list[Range]] = [[]]
    room = length
    for part in whole:
        start = part.start
        while start < part.end:
            if not room:
                cut.append([])
                room = length
            end = min(part.end, start + room)
            cut[-1].append(dataclasses.replace(part, start=start, end=end))
            room, start = room - (end - start), end
    return cut


def read(
    stretch: list[Range], batches: Batches, advance: Callable[[int], None] | None = None
) -> list[Reading]:
    readings = [Reading(part.source.name) for part in stretch]
    for part, reading in zip(stretch, readings, strict=True):
        batches.add(spans(part, reading, advance))
    return readings


def join(reading: Reading, of_next_range: Reading) -> None:
    """Add what came of a range to what came of the lines before it."""
    lines = reading.memory.get("lines", 0)
    moved = (dataclasses.replace(p, line=p.line and p.line + lines) for p in of_next_range.problems)
    reading.problems = [*reading.problems, *moved][:MAX_PROBLEMS_KEPT]
    reading.rejected += of_next_range.rejected
    reading.memory["lines"] = lines + of_next_range.memory.get("lines", 0)


def spans(part: Range, reading: Reading, advance: Callable[[int], None] | None = None) -> Iterator[Span]:
    """Lines count from the start of the range. `advance` is told how many bytes each took."""

    def counted(found: Iterator[Record]) -> Iterator[Record]:
        for record in found:
            yield record
            if advance:
                advance(len(record.raw or b""))

    try:
        with part.source.open(_BUFFER_BYTES) as stream:
            if part.start:
                stream.seek(part.start - 1)
                while (rest := stream.readline(1 << 20)) and not rest.endswith(b"\n"):
                    pass
            found = records.lines(stream, reading, limit=part.end - stream.tell())
            yield from files.read_records(counted(found), reading, formats.named(part.format))
    except BadRecord as error:
        reading.reject(str(error))
    except OSError as error:
        reading.line = None
        reading.reject(error.strerror or str(error))
