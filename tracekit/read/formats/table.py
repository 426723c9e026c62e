"""Home-made logs: CSV, TSV, Excel, JSON or Parquet with one row per run or one per step."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import IO

from tracekit.read import formats, signatures
from tracekit.read.base import Format, Reading, Record
from tracekit.read.io import delimited, streams, workbooks
from tracekit.read.tables import doubts, fields, header, layout, objects, run_rows, step_rows
from tracekit.read.tables.mapping import Mapping
from tracekit.read.tables.row_buffer import RowBuffer
from tracekit.read.tables.values import Values
from tracekit.spans.span import Span

_RECORDS_TO_CHECK = 100


def _detects_bytes(head: bytes) -> bool:
    return workbooks.is_workbook(head) or (header.is_agent_table(head) and not signatures.of_binary(head))


def _read_bytes(stream: IO[bytes], reading: Reading) -> Iterator[Span]:
    head, stream = streams.peek(stream)
    mapping = Mapping.of(reading.mapping)
    if workbooks.is_workbook(head):
        return _read_workbook(stream, mapping, reading)
    text = delimited.Delimited(stream, reading, lambda lines: header.find_header(lines, mapping))
    buffer = RowBuffer(text, filter(None, text.names))
    return _spans(buffer, mapping, reading, text.separator, text.units)


def _read_workbook(stream: IO[bytes], mapping: Mapping, reading: Reading) -> Iterator[Span]:
    tabs = dataclasses.replace(mapping, separator="\t")
    mapped = {fields.fold(name) for pair in mapping.pairs for name in pair}

    def rank(sheet: workbooks.Sheet) -> tuple[int, bool, bool, int]:
        has_ids = any(field == "id" for name in sheet.names for field, _, _ in fields.claims(name))
        named = len(mapped.intersection(map(fields.fold, sheet.names)))
        return named, fields.is_agent_log(sheet.names), has_ids, sheet.height

    sheets = workbooks.sheets(stream, reading, lambda lines: header.find_header(lines, tabs), rank)
    if reading.is_detected and sheets:
        _refuse_other_workbook(sheets[0].names)
    for sheet in sheets:
        known = len(reading.problems)
        with reading.attempt():
            yield from _spans(
                RowBuffer(sheet, filter(None, sheet.names)), mapping, reading, None, sheet.units
            )
        if len(sheets) > 1:
            reading.problems[known:] = [
                dataclasses.replace(problem, message=f"sheet {sheet.name!r}: {problem.message}")
                for problem in reading.problems[known:]
            ]


def _refuse_other_workbook(columns: list[str]) -> None:
    row = dict.fromkeys(columns, "")
    for other in formats.all_formats():
        if other is not FORMAT and other.detects_bytes and other.detects and other.detects(row):
            raise signatures.seems(
                f"a {other.name} export saved as a workbook, which cuts long cells short",
                "ingest the file that the tool wrote",
            )
    if not fields.is_agent_log(columns):
        raise signatures.of_columns(columns)


def _read_objects(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    mapping, is_mixed = Mapping.of(reading.mapping), False
    if reading.is_detected:
        opening = list(itertools.islice(records, _RECORDS_TO_CHECK))
        values = list(Reading(reading.name).values(opening))
        if known := next(filter(None, map(signatures.of_known_json, values)), None):
            raise known
        is_mixed = 2 * sum(map(objects.is_agent_row, values)) < len(values)
        records = itertools.chain(opening, records)
    return _spans(RowBuffer(objects.rows(records, reading)), mapping, reading, None, {}, is_mixed)


def _spans(
    buffer: RowBuffer,
    mapping: Mapping,
    reading: Reading,
    separator: str | None,
    units: dict[str, str],
    is_mixed: bool = False,
) -> Iterator[Span]:
    """`is_mixed` says that most records do not look like an agent's, as only steps may."""
    reading.line = None
    if not buffer.count:
        return
    found = layout.decide(buffer, mapping)
    if reading.is_detected and not found.is_export:
        doubts.refuse_if_misread(buffer, found)
        if is_mixed and found.rows == "runs":
            raise doubts.refusal("most of its records do not look like an agent's runs")
    table = Values(buffer, found, mapping, reading, separator, units)
    if not found.is_export:
        doubts.note_unread(
            buffer, found, {*table.evaluation.columns, *mapping.columns(buffer.columns)}, reading
        )
    yield from (run_rows.read if found.rows == "runs" else step_rows.read)(table, reading)


FORMAT = Format(
    "table",
    "Home-made CSV, TSV, Excel, JSON or Parquet with one row per run or per step",
    detects=objects.is_agent_row,
    read_file=_read_objects,
    detects_bytes=_detects_bytes,
    accepts_bytes=lambda head: workbooks.is_workbook(head) or delimited.is_text(head),
    read_bytes=_read_bytes,
)
