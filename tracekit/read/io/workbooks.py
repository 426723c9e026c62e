"""Read the sheets of Excel and OpenDocument workbooks as rows, with each cell's own type."""

from __future__ import annotations

import csv
import datetime
import io
import re
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any

from tracekit.core.errors import suggest
from tracekit.read.base import BadRecord, Reading, Unrecognised
from tracekit.read.io import delimited
from tracekit.read.io.delimited import Header
from tracekit.read.io.json_records import MAX_RECORD_BYTES
from tracekit.read.signatures import names
from tracekit.read.tables import fields

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_SIGNATURE = re.compile(
    rb"PK\x03\x04.*(?:xl/(?:workbook|worksheets|_rels|theme|styles)|opendocument\.spreadsheet)|\xd0\xcf\x11\xe0",
    re.DOTALL,
)
_UNREADABLE = (
    "it is no workbook, or one that is cut off, damaged or has a password; save it again as .xlsx or CSV"
)
_AMOUNT = re.compile("token|cost|usd|duration|latency")
_EXACT_BELOW = 10**15


def is_workbook(head: bytes) -> bool:
    return bool(_SIGNATURE.match(head))


class Sheet(delimited.Grid):
    def __init__(self, name: str, content: CalamineSheet, header: Header, reading: Reading) -> None:
        super().__init__(header, reading)
        self.name, self.height, self._content = name, content.height, content
        self.known = frozenset(fields.fold(cell) for cell in header.cells if fields.claims(cell))

    def _cells(self) -> Iterator[tuple[int, list[Any]]]:
        rows = self._content.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in self._content.merged_cell_ranges or ():
            # A merged id or name holds for each of its rows, but a merged amount was spent once.
            is_data = self._header.line <= top < len(rows) and left < len(self.names)
            if is_data and not _AMOUNT.search(fields.fold(self.names[left])):
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
        ids = [at for at, name in enumerate(self.names) if fields.fold(name).endswith(("id", "run"))]
        for number, row in enumerate(rows[self._header.line :], self._header.line + 1):
            for at in ids:
                if isinstance(cell := row[at], int | float) and cell >= _EXACT_BELOW:
                    self._reading.note(
                        f"column {self.names[at]!r} has ids saved as numbers, of which a spreadsheet keeps only "
                        "15 digits; save them as text"
                    )
            yield number, list(map(_value, row))


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return f"{cell.total_seconds():f} s" if isinstance(cell, datetime.timedelta) else cell


def sheets(
    stream: IO[bytes],
    reading: Reading,
    find_header: Callable[[list[str]], Header | None],
    rank: Callable[[Sheet], Any],
) -> list[Sheet]:
    """The sheet that `--map sheet=` names, else the one that ranks highest and those with the same columns.

    Other sheets often summarise the same runs, so they are only noted.
    """
    wanted = named_sheet(reading.mapping)
    found = [
        Sheet(name, content, header, reading)
        for name, content in _contents(stream, wanted, reading)
        if (header := find_header(_first_lines(content)))
    ]
    if not found:
        return []
    best = max(found, key=rank)
    chosen = [sheet for sheet in found if sheet is best or (best.known and sheet.known == best.known)]
    if len(found) > 1:
        which = names([sheet.name for sheet in chosen]) or str(len(chosen))
        reading.note(
            f"of the workbook's {len(found)} sheets, tracekit read {which}; choose with --map sheet=NAME"
        )
    return chosen


def named_sheet(mapping: dict[str, str]) -> str | None:
    return next((value for key, value in mapping.items() if fields.fold(key) == "sheet"), None)


def _contents(stream: IO[bytes], wanted: str | None, reading: Reading) -> list[tuple[str, CalamineSheet]]:
    import python_calamine as calamine

    data = stream.read(MAX_RECORD_BYTES + 1)
    if len(data) > MAX_RECORD_BYTES:
        raise BadRecord(
            f"the workbook is larger than the limit of {MAX_RECORD_BYTES >> 20} MB; save it as CSV"
        )
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        grids = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
        if wanted is None:
            chosen = [each.name for each in grids if each.visible == calamine.SheetVisibleEnum.Visible]
        elif not (chosen := [each.name for each in grids if each.name.casefold() == wanted.casefold()]):
            raise BadRecord(
                f"--map sheet={wanted}: there is no such sheet; {suggest(wanted, book.sheet_names)}"
            )
        contents = [(name, book.get_sheet_by_name(name)) for name in chosen]
    except (calamine.CalamineError, OSError):
        # Other Office files start the same way, and may well lie in a folder of logs.
        error = Unrecognised(_UNREADABLE, is_log=True) if reading.is_detected else BadRecord(_UNREADABLE)
        raise error from None
    return [(name, content) for name, content in contents if content.height]


def _first_lines(content: CalamineSheet) -> list[str]:
    """The top rows as tab-separated lines, so that the header is found as in a text file."""
    text = io.StringIO()
    rows = content.to_python(skip_empty_area=False, nrows=delimited.LINES_ABOVE_HEADER)
    csv.writer(text, delimiter="\t").writerows(
        [" ".join(str(_value(c)).split()) for c in row] for row in rows
    )
    return text.getvalue().splitlines()
