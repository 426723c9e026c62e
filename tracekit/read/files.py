"""Recognise a file's format by its content and read it."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

from tracekit.read import formats, signatures
from tracekit.read.base import MALFORMED, BadRecord, Format, Reading, Record
from tracekit.read.base import Unrecognised as Unrecognised
from tracekit.read.io import compression, decoding, json_records, parquet
from tracekit.spans.span import Span

_RECORDS_TO_DETECT = 50
# JSON, perhaps below a stray line or two. A README or a table beside the logs is not a broken log.
_NEAR_JSON = re.compile(rb'(?:[^\n]*\n){0,2}[\s\0\x1e]*(?:\{|\[\s*[\[\]{"])')


def read(stream: IO[bytes], reading: Reading) -> Iterator[Span]:
    """Yield the spans of one file. Unreadable parts are reported to `reading` and skipped."""
    yield from _read(stream, reading)
    decoding.warn_if_guessed(reading)


def _read(stream: IO[bytes], reading: Reading) -> Iterator[Span]:
    try:
        head, stream, _ = compression.decompressed(stream)
        # --map says that the file is a table, unless it only names the encoding, which any format may need.
        default = formats.named("table") if reading.mapping else None
        is_encoding_only = decoding.named_encoding(reading.mapping) and len(reading.mapping) == 1
        chosen = formats.named(reading.format) if reading.format else None if is_encoding_only else default
        reading.is_detected = chosen is None
        if parquet.is_parquet(head):
            yield from read_records(parquet.rows(stream, reading), reading, chosen, default)
            return
        foreign = signatures.of_binary(head)
        for binary in [chosen] if chosen else formats.all_formats():
            is_lax = binary in (chosen, default) and not foreign
            test = (binary.accepts_bytes if is_lax else None) or binary.detects_bytes
            fits = test and test(head)
            if binary.read_bytes and (fits or (chosen and not chosen.detects)):
                reading.format = binary.name
                yield from binary.read_bytes(stream, reading)
                return
        if foreign:
            raise foreign
        head, stream, _ = decoding.as_utf8(stream, reading)
        if head.strip():
            split = json_records.lines if json_records.is_json_lines(head) else json_records.documents
            if split is json_records.documents and not (chosen or default) and not _NEAR_JSON.match(head):
                raise signatures.of_text(head)
            try:
                yield from read_records(split(stream, reading), reading, chosen, default)
            except Unrecognised:
                if _NEAR_JSON.match(head):
                    raise
                raise signatures.of_text(head) from None
    except compression.DAMAGE:
        reading.line = None
        reading.reject(compression.DAMAGED)
    except MALFORMED as error:
        reading.reject(reading.explain(error))


def read_records(
    found: Iterator[Record], reading: Reading, chosen: Format | None, default: Format | None = None
) -> Iterator[Span]:
    """Read records as `chosen`, else as the format that is detected, else as `default`."""
    if chosen is None:
        seen: list[Record] = []
        for record in itertools.islice(found, _RECORDS_TO_DETECT):
            seen.append(record)
            if chosen := detect(record):
                break
        if not seen:
            return
        chosen = chosen or default
        if chosen is None:
            if len(seen) == 1 and (seen[0].raw or b"").startswith(b'{"'):
                next(reading.values(seen), None)  # A JSON file that is cut off: say where.
            if reading.rejected:
                return
            raise signatures.of_json(list(_values(seen)))
        found = itertools.chain(seen, found)
    reading.format = chosen.name
    if chosen.read_file:
        yield from chosen.read_file(_until_broken(found, reading), reading)
    elif chosen.read_record:
        for record in found:
            reading.line = record.line
            try:
                yield from chosen.read_record(record, reading)
            except MALFORMED as error:
                reading.reject(reading.explain(error))


def detect(record: Record) -> Format | None:
    try:
        value = record.value
    except BadRecord:
        return None
    for each in formats.all_formats():
        try:
            if each.detects and each.detects(value):
                return each
        except MALFORMED:
            continue
    return None


def _values(records: list[Record]) -> Iterator[Any]:
    for record in records:
        with contextlib.suppress(BadRecord):
            yield record.value


def _until_broken(found: Iterable[Record], reading: Reading) -> Iterator[Record]:
    """Let a format that builds one run from many records keep those before a break in the file."""
    try:
        yield from found
    except BadRecord as error:
        reading.reject(str(error))
    except compression.DAMAGE:
        reading.reject(compression.DAMAGED)
