"""Rows from CSV and its kin: find the encoding, the separator and the header, and skip what is not data."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from tracekit.read.base import BadRecord, Reading
from tracekit.read.io import streams
from tracekit.read.tables import fields
from tracekit.read.tables.mapping import SEPARATORS, Mapping
from tracekit.read.tables.row_buffer import Row

MAX_CELL = 2**27
_LINES_ABOVE_HEADER = 30
_JSON = re.compile(r'[\s\0\x1e]*(?:\{|\[\s*(?:[\[\]{"]|$))')
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*$', re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")
# In Western text, bytes above ASCII come singly or in pairs, and are letters or punctuation.
_NOT_WESTERN = re.compile(
    rb"[\xa1-\xff]{3}|[\x81\x83\x8d\x8f\x90\x9d]|[A-Za-z][\xa3\xa5\xaf\xb3\xb9\xbe\xbf][a-z\xc0-\xff]|\b[\xa3\xb3][a-z]"
)
_TOTAL = re.compile(
    r"(?:grand |sub-?)?(?:totals?|totale|sum|summe|suma|gesamt|average|avg|mean|median|итого|合计|合計)(?: \(.*\))?:?",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[^A-Za-z]*|=.*")
_UNIT = re.compile(
    r"[(\[]?(?:in )?(ms|s|secs?|seconds|milliseconds|min|minutes|usd|\$|%|tokens|count|utc|#|-|n)[)\]]?",
    re.IGNORECASE,
)
_DECORATION = re.compile(r"```.*|~~~.*|#.*|\(\d+ rows?\)|[-=:+]{3,}")
_DEFUSED = re.compile(r"'+[=+\-@\t\r]")
_PADDING = " \t\r\n\0\x1a\ufeff\xa0"


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]


def _opening(head: bytes) -> list[str]:
    text = head.decode(streams.wide_encoding(head) or "utf-8-sig", "replace")
    return list(itertools.islice(io.StringIO(text, newline=""), _LINES_ABOVE_HEADER))


def is_text(head: bytes) -> bool:
    """Whether a file could be delimited text, as opposed to JSON or Parquet."""
    lines = _opening(head)
    first, second = [*filter(str.strip, lines), "", ""][:2]
    has_cells = any(separator in first for separator in SEPARATORS.values())
    opens_as_json = _JSON.match(first) or (_JSON.match(second) and not has_cells)
    return bool(lines) and not opens_as_json and not head.startswith(b"PAR1")


def is_agent_table(head: bytes) -> bool:
    lines = _opening(head)
    header = _header(lines, Mapping()) if is_text(head) else None
    if header is None or not fields.is_agent_log(header.cells):
        return False
    # A document that shows a table is not one: it has prose or JSON above, or Markdown's rule below.
    above, below = lines[: header.line - 1], lines[header.line : header.line + 1]
    is_markdown = any(line.startswith("# ") for line in above) and any(
        line.startswith(("```", "|")) for line in above + below
    )
    return not is_markdown and not any(map(_JSON.match, filter(str.strip, above))) and _is_names(header.cells)


def _is_names(cells: list[str]) -> bool:
    return 2 * sum(bool(re.search(r'["\'={}]|(?:\S+ ){5}', cell)) for cell in cells) < len(cells) - 1


def _header(lines: list[str], mapping: Mapping) -> Header | None:
    """The line and separator that give the most known names, else the most cells."""
    stated = _SEP_LINE.match(lines[0]) if lines else None
    chosen = mapping.separator or (stated[1] if stated else None)
    mapped = {fields.fold(name) for pair in mapping.pairs for name in pair}
    best, found = (0, 0), None
    for number, line in enumerate(lines, 1):
        for separator in chosen or SEPARATORS.values():
            try:
                cells = [c.strip(_PADDING) for c in next(_reader([line[:20_000]], separator, False), [])]
            except csv.Error:
                continue
            names = {cell for cell in cells if 0 < len(cell) < 100}
            known = sum(bool(fields.claims(name)) + 2 * (fields.fold(name) in mapped) for name in names)
            if (known, len(names)) > best and not (stated and number == 1):
                best, found = (known, len(names)), Header(number, separator, cells)
        if found and fields.is_agent_log(found.cells) and best[1] > 2:
            break
    return found


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


class Delimited:
    def __init__(self, stream: IO[bytes], reading: Reading, mapping: Mapping) -> None:
        self._reading, self._encoding = reading, mapping.encoding
        self._line, self._is_line_whole = 0, True
        head, stream = streams.peek(stream)
        wide = streams.wide_encoding(head)
        encoding = wide or mapping.encoding or "utf-8"
        text = io.TextIOWrapper(stream, encoding, "replace" if wide else "surrogateescape", newline=None)
        lines = self._decoded(iter(lambda: text.readline(MAX_CELL), ""))
        opening = list(itertools.islice(lines, _LINES_ABOVE_HEADER))
        header = _header(opening, mapping)
        if header is None:
            raise BadRecord("no header row was found; the first row must name the columns")
        self.separator, self._line = header.separator, header.line
        self._header = header
        self._lines = self._counted(itertools.chain(opening[header.line :], lines))
        self.names = _unique(header.cells)
        self.units: dict[str, str] = {}  # from a row below the header

    def _decoded(self, lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            if not line.isascii() and _UNDECODED.search(line):
                raw = line.encode("utf-8", "surrogateescape")
                if self._encoding or _NOT_WESTERN.search(raw):
                    self._reading.line = number
                    raise BadRecord(
                        f"the text is not {self._encoding or 'UTF-8 or Western European'}, so the file was not read; "
                        "save it as UTF-8, or name its code page, as in --map encoding=cp1251"
                    )
                line = raw.decode("utf-8", "tracekit-legacy")
            yield line.removeprefix("\ufeff")

    def _counted(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            self._line += 1
            self._is_line_whole = line.endswith("\n")
            yield line

    def __iter__(self) -> Iterator[Row]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        reader = _reader(self._lines, self.separator, strict=True)
        header = [fields.fold(cell) for cell in self._header.cells if cell]
        names, is_first = self.names, True
        while True:
            line = self._reading.line = self._line + 1
            try:
                cells = [cell.strip(_PADDING) for cell in next(reader)]
            except StopIteration:
                return
            except csv.Error:
                self._reading.reject(
                    f'a quote is not closed, so nothing up to line {self._line} was read; write a quote inside a cell as ""'
                )
                continue
            filled = [cell for cell in cells if cell]
            if _is_no_data(filled, len(cells), len(header)):
                continue
            if len(filled) == len(header) and all(len(c) < 100 and fields.fold(c) in header for c in filled):
                by_fold = {fields.fold(name): name for name in reversed(self.names)}
                is_same = [fields.fold(cell) for cell in filled] == header
                names = (
                    self.names if is_same else _unique([by_fold[fields.fold(c)] if c else "" for c in cells])
                )
            elif is_first and all(map(_UNIT.fullmatch, filled)):
                self.units = {
                    name: fields.fold(cell) for name, cell in zip(names, cells, strict=False) if cell
                }
            elif self._fits(cells, names):
                pairs = zip(names, cells, strict=False)
                yield (
                    line,
                    {
                        name: c[1:] if c[0] == "'" and _DEFUSED.match(c) else c
                        for name, c in pairs
                        if c and name
                    },
                )
            is_first = False

    def _fits(self, cells: list[str], names: list[str]) -> bool:
        width = len(names) - next((n for n, name in enumerate(reversed(names)) if name), 0)
        # Editors strip the tabs at the end of a line.
        may_be_short = self.separator == "\t" and self._is_line_whole and len(cells) > 1
        if any(cells[width:]):
            cure = f"put quotes around any cell with {self.separator!r} in it"
        elif len(cells) < width and not may_be_short:
            cure = "complete the row or delete it"
        else:
            return True
        self._reading.reject(f"the row has {len(cells)} cells and the header has {width}; {cure}")
        return False


def _is_no_data(filled: list[str], cells: int, width: int) -> bool:
    if not filled:
        return True
    if _DECORATION.fullmatch(filled[0]) and width > 1:
        return cells == 1 or all(not cell.strip("-=:+") for cell in filled)
    return bool(_TOTAL.fullmatch(filled[0])) and all(map(_FIGURE.fullmatch, filled[1:]))


def _unique(cells: list[str]) -> list[str]:
    """A name's second use is "name (2)". An unnamed column, such as a data frame's index, stays unnamed."""
    seen: dict[str, int] = {}
    names = []
    for cell in cells:
        seen[cell] = seen.get(cell, 0) + 1
        is_unnamed = not cell or cell.startswith("Unnamed: ")
        names.append("" if is_unnamed else cell if seen[cell] == 1 else f"{cell} ({seen[cell]})")
    return names
