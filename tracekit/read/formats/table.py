"""Home-made logs: CSV, TSV, JSON or Parquet with one row per run or one per step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

from tracekit.read.base import Format, Reading, Record
from tracekit.read.io import delimited
from tracekit.read.tables import header, layout, objects, run_rows, step_rows
from tracekit.read.tables.mapping import Mapping
from tracekit.read.tables.row_buffer import RowBuffer
from tracekit.read.tables.values import Values
from tracekit.spans.span import Span


def _read_text(stream: IO[bytes], reading: Reading) -> Iterator[Span]:
    mapping = Mapping.of(reading.mapping)
    text = delimited.Delimited(stream, reading, lambda lines: header.find_header(lines, mapping))
    buffer = RowBuffer(text, filter(None, text.names))
    return _spans(buffer, mapping, reading, text.separator, text.units)


def _read_objects(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    mapping = Mapping.of(reading.mapping)
    return _spans(RowBuffer(objects.rows(records, reading)), mapping, reading, None, {})


def _spans(
    buffer: RowBuffer, mapping: Mapping, reading: Reading, separator: str | None, units: dict[str, str]
) -> Iterator[Span]:
    reading.line = None
    if buffer.count:
        found = layout.decide(buffer, mapping)
        read = run_rows.read if found.rows == "runs" else step_rows.read
        yield from read(Values(buffer, found, mapping, reading, separator, units), reading)


FORMAT = Format(
    "table",
    "Home-made CSV, TSV, JSON or Parquet with one row per run or per step",
    detects=objects.is_agent_row,
    read_file=_read_objects,
    detects_bytes=header.is_agent_table,
    accepts_bytes=delimited.is_text,
    read_bytes=_read_text,
)
