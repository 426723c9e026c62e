"""Read line-oriented files in byte ranges, so that several processes can share one file."""

from __future__ import annotations

import codecs
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tracekit.ingest.batches import Batches
from tracekit.ingest.sources import Source
from tracekit.read import files, formats
from tracekit.read.base import MAX_PROBLEMS_KEPT, BadRecord, Format, Reading, Record
from tracekit.read.io import compression, decoding, json_records
from tracekit.spans.span import Span

_EDGE_BYTES = 16 * 2**20
_BUFFER_BYTES = 8 * 2**20  # Python looks for the end of a line byte by byte once it outgrows the buffer.


@dataclass(frozen=True)
class Range:
    """The lines that start from byte `start` and before byte `end`."""

    source: Source
    format: str
    start: int
    end: int
    # For a range just after a boundary: the range just before it, whose traces go to the earlier partition.
    edge: Range | None = None
    is_lookahead: bool = False  # The earlier partition reads this range only for those traces.


def unread_range(source: Source, format_name: str | None, start: int = 0) -> Range | None:
    """The file from byte `start` on. None unless it is uncompressed and its lines are independent records."""
    chosen = format_of_lines(source, format_name)
    return Range(source, chosen.name, start, source.size or 0) if chosen and chosen.splittable else None


def format_of_lines(source: Source, format_name: str | None) -> Format | None:
    """The format of a file in which one can seek to a record: uncompressed JSON Lines in UTF-8."""
    if not source.size or not source.fingerprint:
        return None
    with source.open() as stream:
        if not stream.read(4).removeprefix(codecs.BOM_UTF8).startswith(b"{"):
            return None
        stream.seek(0)
        head, content, compressed = compression.decompressed(stream)
        head, content, recoded = decoding.as_utf8(content, Reading(source.name))
        if compressed or recoded or not head.startswith(b"{") or not json_records.is_json_lines(head):
            return None
        if format_name:
            return formats.named(format_name)
        try:
            return files.detect(next(json_records.lines(content, Reading(""))))
        except (BadRecord, StopIteration):
            return None


def split(whole: list[Range], count: int) -> list[list[Range]]:
    """Split the ranges into `count` partitions with equal numbers of bytes."""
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


def with_overlaps(cut: list[list[Range]]) -> list[list[Range]]:
    """Extend each partition past its boundary to finish the traces it began, so that they are derived once."""
    for before, after in itertools.pairwise(cut):
        last, first = before[-1], after[0]
        if last.source == first.source and min(each.end - each.start for each in (last, first)) > _EDGE_BYTES:
            edge = dataclasses.replace(last, start=last.end - _EDGE_BYTES)
            shared = dataclasses.replace(first, end=first.start + _EDGE_BYTES, edge=edge)
            before.append(dataclasses.replace(shared, is_lookahead=True))
            after[:1] = [shared, dataclasses.replace(first, start=shared.end)]
    return cut


def read(
    partition: list[Range], batches: Batches, advance: Callable[[int], None] | None = None
) -> list[Reading]:
    readings = [Reading(part.source.name) for part in partition]
    for part, reading in zip(partition, readings, strict=True):
        batches.add(
            _read_overlap(part, part.edge, reading, advance) if part.edge else spans(part, reading, advance)
        )
    return readings


def _read_overlap(
    part: Range, edge: Range, reading: Reading, advance: Callable[[int], None] | None
) -> Iterator[Span]:
    """Read the overlap at a boundary. Both partitions read it, but only the later one reports its problems."""
    aside = [Reading(reading.name), Reading(reading.name)]
    active = {span.trace_id for span in spans(edge, aside[0])}
    found = spans(part, aside[1]) if part.is_lookahead else spans(part, reading, advance)
    yield from (span for span in found if (span.trace_id in active) == part.is_lookahead)
    for problem in (problem for each in aside for problem in each.problems if problem.line is None):
        reading.line = None  # The file itself failed, so the two sides may not have agreed.
        reading.reject(problem.message)


def join(reading: Reading, of_next_range: Reading) -> None:
    """Append a range's problems, notes and line count to those of the ranges before it."""
    lines = reading.memory.get("lines", 0)
    moved = (dataclasses.replace(p, line=p.line and p.line + lines) for p in of_next_range.problems)
    reading.problems = [*reading.problems, *moved][:MAX_PROBLEMS_KEPT]
    reading.rejected += of_next_range.rejected
    for message, count in of_next_range.notes.items():
        reading.note(message, count)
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
            found = json_records.lines(stream, reading, limit=part.end - stream.tell())
            yield from files.read_records(counted(found), reading, formats.named(part.format))
    except BadRecord as error:
        reading.reject(str(error))
    except OSError as error:
        reading.line = None
        reading.reject(error.strerror or str(error))
