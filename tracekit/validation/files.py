"""The rows of a file of labels: CSV, TSV, Excel, JSON Lines or JSON."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tracekit.core.errors import TracekitError
from tracekit.read.base import BadRecord, Problem, Reading
from tracekit.read.io import compression, decoding, delimited, json_records, parquet, workbooks
from tracekit.read.tables.fields import fold
from tracekit.read.tables.header import find_header
from tracekit.read.tables.mapping import Mapping
from tracekit.validation.matching import ID_COLUMNS

Row = tuple[int, dict[str, Any]]

# The header is the line with the most known column names, so make the id columns known.
_HEADER = Mapping(tuple((name, name) for name in ID_COLUMNS))


class LabelFile(Reading):
    """A label file being read. It keeps every problem, not just the first few: each is a row to correct."""

    def reject(self, message: str) -> None:
        self.problems.append(Problem(self.name, self.line, message))

    def rows(self) -> list[Row]:
        options = decoding.named_encoding(self.mapping), workbooks.named_sheet(self.mapping)
        if len(self.mapping) > len(list(filter(None, options))):
            raise TracekitError(
                "for a label file, --map takes only the encoding or the sheet.",
                "as in --map encoding=cp1251.",
            )
        found: list[Row] = []
        source = contextlib.nullcontext(sys.stdin.buffer) if self.name == "-" else _opened(self.name)
        with source as stream:
            try:
                for row in self._rows(stream):
                    found.append(row)
            except BadRecord as error:
                self.reject(str(error))
            except compression.DAMAGE:
                self.reject(compression.DAMAGED)
        decoding.warn_if_guessed(self)
        for note in self.notes:
            logging.getLogger("tracekit").warning("%s: %s.", self.name, note)
        return found

    def _rows(self, stream: IO[bytes]) -> Iterator[Row]:
        head, stream, _ = compression.decompressed(stream)
        if workbooks.is_workbook(head):
            tabs = dataclasses.replace(_HEADER, separator="\t")
            for sheet in workbooks.sheets(stream, self, lambda lines: find_header(lines, tabs), _rank):
                yield from sheet
            return
        if head.startswith(b"PK\x03\x04") or parquet.is_parquet(head):
            raise BadRecord("labels are read from CSV, Excel, JSON Lines or JSON; save the table as CSV")
        if delimited.is_text(head):
            yield from delimited.Delimited(stream, self, lambda lines: find_header(lines, _HEADER))
            return
        head, stream, _ = decoding.as_utf8(stream, self)
        split = json_records.lines if json_records.is_json_lines(head) else json_records.documents
        for value in self.values(split(stream, self)):
            yield from ((self.line or 1, row) for row in _unwrapped(value))


def _rank(sheet: workbooks.Sheet) -> tuple[bool, int]:
    return any(fold(name) in ID_COLUMNS for name in sheet.names), sheet.height


def _opened(name: str) -> IO[bytes]:
    try:
        return Path(name).expanduser().open("rb")
    except OSError as error:
        raise TracekitError(f"{name}: {error.strerror}.", "check the path of the file of labels.") from None


def _unwrapped(value: dict[str, Any]) -> list[dict[str, Any]]:
    """An object is a row, a list of rows under one name, or rows (or outcomes) by the ids of their runs."""
    if any(fold(name) in ID_COLUMNS for name in value):
        return [value]
    lists = [v for v in value.values() if isinstance(v, list) and v and all(isinstance(r, dict) for r in v)]
    if len(lists) == 1:
        return lists[0]
    if value and all(isinstance(each, dict) for each in value.values()):
        return [{"run": id} | row for id, row in value.items()]
    if len(value) > 1 and all(isinstance(each, bool) for each in value.values()):
        return [{"run": id, "success": success} for id, success in value.items()]
    return [value]
