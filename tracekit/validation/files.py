"""The rows of a file of labels: CSV and its kin, JSON Lines or JSON, however it was saved."""

from __future__ import annotations

import contextlib
import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tracekit.core.errors import TracekitError
from tracekit.read.base import BadRecord, Problem, Reading
from tracekit.read.io import delimited, json_records, parquet, streams
from tracekit.read.tables.fields import fold
from tracekit.read.tables.mapping import Mapping
from tracekit.validation.matching import ID_COLUMNS

Row = tuple[int, dict[str, Any]]

# The table reader takes for the header the line with the most names that it was told of.
_HEADER = Mapping(tuple((name, name) for name in ID_COLUMNS))


class LabelFile(Reading):
    """Keeps every problem, since each is a row to correct."""

    def reject(self, message: str) -> None:
        self.problems.append(Problem(self.name, self.line, re.sub(r", or name its code page.*", "", message)))

    def rows(self) -> list[Row]:
        found: list[Row] = []
        source = contextlib.nullcontext(sys.stdin.buffer) if self.name == "-" else _opened(self.name)
        with source as stream:
            try:
                for row in self._rows(stream):
                    found.append(row)
            except BadRecord as error:
                self.reject(str(error))
            except (EOFError, gzip.BadGzipFile, zlib.error):
                self.reject("the compressed data is cut off or damaged; nothing after this point was read")
        return found

    def _rows(self, stream: IO[bytes]) -> Iterator[Row]:
        head, stream, _ = streams.decompressed(stream)
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or parquet.is_parquet(head):
            raise BadRecord("labels are read from CSV, JSON Lines or JSON; save the table as CSV")
        if delimited.is_text(head):
            yield from delimited.Delimited(stream, self, _HEADER)
            return
        head, stream, _ = streams.as_utf8(head, stream)
        split = json_records.lines if json_records.is_json_lines(head) else json_records.documents
        for value in self.values(split(stream, self)):
            yield from ((self.line or 1, row) for row in _unwrapped(value))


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
