"""Read CSV and TSV rows, skipping titles, totals and other lines that are not data."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from tracekit.read.base import UNDECODABLE, BadRecord, Reading
from tracekit.read.io import decoding
from tracekit.read.tables import fields
from tracekit.read.tables.mapping import SEPARATORS
from tracekit.read.tables.row_buffer import Row

MAX_CELL = 2**27
LINES_ABOVE_HEADER = 30
JSON_START = re.compile(r'[\s\0\x1e]*(?:\{|\[\s*(?:[\[\]{"]|$))')
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*$', re.IGNORECASE)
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
_ESCAPED_FORMULA = re.compile(r"'+[=+\-@\t\r]")
_PADDING = " \t\r\n\0\x1a\ufeff\xa0"


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]


def first_lines(head: bytes) -> list[str]:
    text = decoding.preview(head)
    return list(itertools.islice(io.StringIO(text, newline=""), LINES_ABOVE_HEADER))


def is_text(head: bytes) -> bool:
    """Whether a file could be delimited text, as opposed to JSON or Parquet."""
    lines = first_lines(head)
    first, second = [*filter(str.strip, lines), "", ""][:2]
    has_cells = any(separator in first for separator in SEPARATORS.values())
    opens_as_json = JSON_START.match(first) or (JSON_START.match(second) and not has_cells)
    return bool(lines) and not opens_as_json and not head.startswith(b"PAR1")


def possible_headers(lines: list[str], separator: str | None = None) -> Iterator[Header]:
    """Each line split by each separator, or by the one that is given or that a `sep=` line states."""
    stated = _SEP_LINE.match(lines[0]) if lines else None
    separator = separator or (stated[1] if stated else None)
    for number, line in enumerate(lines, 1):
        if stated and number == 1:
            continue
        for each in separator or SEPARATORS.values():
            try:
                cells = next(_reader([line[:20_000]], each, strict=False), [])
            except csv.Error:
                continue
            yield Header(number, each, [cell.strip(_PADDING) for cell in cells])


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


class Grid:
    """The rows below a header, as line numbers with the filled cells by column name."""

    def __init__(self, header: Header, reading: Reading, verbatim: bool = False) -> None:
        self._header, self._reading, self._verbatim = header, reading, verbatim
        self.names = _unique(header.cells)
        self.units: dict[str, str] = {}  # from a row below the header

    def _cells(self) -> Iterator[tuple[int, list[Any]]]:
        raise NotImplementedError

    def _fits(self, cells: list[str], names: list[str]) -> bool:
        return True

    def __iter__(self) -> Iterator[Row]:
        header = [fields.fold(cell) for cell in self._header.cells if cell]
        names, is_first = self.names, True
        for line, raw in self._cells():
            cells = [str(cell).strip(_PADDING) for cell in raw]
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
                self.units |= {
                    name: fields.fold(cell) for name, cell in zip(names, cells, strict=False) if cell
                }
            elif self._fits(cells, names):
                row = {
                    name: cell if self._verbatim or type(cell) is not str else _unescaped(text)
                    for name, cell, text in zip(names, raw, cells, strict=False)
                    if name and (cell if self._verbatim else text)
                }
                if row:
                    yield line, row
            is_first = False


class Delimited(Grid):
    """The rows of a text file.

    `find_header` picks the header from the first lines. `verbatim` keeps the space and line ends in cells.
    """

    def __init__(
        self,
        stream: IO[bytes],
        reading: Reading,
        find_header: Callable[[list[str]], Header | None],
        verbatim: bool = False,
    ) -> None:
        self._reading = reading
        self._line, self._is_line_whole = 0, True
        text = decoding.as_text(stream, reading, "" if verbatim else None)
        lines = self._checked(iter(lambda: text.readline(MAX_CELL), ""))
        opening = list(itertools.islice(lines, LINES_ABOVE_HEADER))
        header = find_header(opening)
        if header is None:
            raise BadRecord("no header row was found; the first row must name the columns")
        self.separator, self._line = header.separator, header.line
        self._lines = self._counted(itertools.chain(opening[header.line :], lines))
        super().__init__(header, reading, verbatim)

    def _checked(self, lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            if decoding.MARK in line:
                self._reading.line = number
                raise BadRecord(f"{UNDECODABLE}; the rest of the file was not read")
            yield line.removeprefix("\ufeff")

    def _counted(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            self._line += 1
            self._is_line_whole = line.endswith("\n")
            yield line

    def _cells(self) -> Iterator[tuple[int, list[Any]]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        reader = _reader(self._lines, self.separator, strict=True)
        while True:
            line = self._reading.line = self._line + 1
            try:
                yield line, next(reader)
            except StopIteration:
                return
            except csv.Error:
                self._reading.reject(
                    f"not valid CSV: a quote is not closed, so nothing up to line {self._line} was read; "
                    'write a quote inside a cell as ""'
                )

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


def _unescaped(cell: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return cell[1:] if cell[:1] == "'" and _ESCAPED_FORMULA.match(cell) else cell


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
