"""Read one file's dates, numbers and names as a table's are read."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import digest
from tracekit.read.base import Reading
from tracekit.read.chat import unread
from tracekit.read.chat.memory import EarlierLines, NeedsWholeFile
from tracekit.read.tables import cells, dates, keywords, numbers
from tracekit.read.tables.mapping import Mapping
from tracekit.read.times import to_ns

_MAP = "add --from messages --map"


class FileSpelling:
    def __init__(self, reading: Reading, earlier: EarlierLines | None = None) -> None:
        mapping = Mapping.of(reading.mapping)
        self._reading, self._mark = reading, mapping.decimal
        self._is_order_given = bool(mapping.dates)
        self._earlier = earlier or EarlierLines()
        self._orders = self._earlier.date_orders
        if mapping.dates:
            self._orders &= {mapping.dates}
        self._names: dict[str, str] = {}
        self._spelled: dict[tuple[str, str], str] = {}

    def see_date(self, value: Any) -> bool:
        """Learn the order of day and month. True if this date cannot be read until a later one shows it."""
        possible = dates.orders(value)
        if possible and not self._is_order_given:
            self._orders &= possible
        return len(possible) > 1 and len(self._orders) > 1

    def time(self, key: str, value: Any) -> int | None:
        if isinstance(value, str) and value[4:5] == "-" and (standard := to_ns(value)):
            return standard
        possible = dates.orders(value)
        fitting = possible & self._orders or possible
        if len(fitting) > 1:
            self._earlier.has_unread_dates = True
            self._reading.note(
                f"the dates in {unread.shown(key)} may have the day or the month first, so were not read; "
                f"{_MAP} dates=dmy or dates=mdy"
            )
            return None
        try:
            return dates.read(value, min(fitting, default=None))
        except (ValueError, OverflowError):
            self.note_unreadable(key, "time")
            return None

    def value(self, kind: str, key: str, value: Any) -> Any:
        """A value of one of the kinds in `tables.cells`. Raises ValueError or OverflowError."""
        marks = numbers.Marks(kind == "count")
        if kind in ("score", "money") and not self._mark:
            marks.see(0, value)
        if marks.doubt and marks.doubt[2] == ",":
            self._reading.note(
                f"a number in {unread.shown(key)} may have a decimal comma or a thousands separator, "
                f"so was not read; {_MAP} decimal=comma or decimal=point"
            )
            return None
        return cells.read(kind, value, cells.Spelling(self._mark))

    def name(self, field: str, value: Any) -> str | None:
        """Names that differ only in case, spacing or Unicode form take the first spelling in the file."""
        text = cells.label(value).strip()
        if (field, text) not in self._spelled:
            key, spelling = digest(field, keywords.plain(text)), digest(text)
            if key not in self._names and self._earlier.spellings.setdefault(key, spelling) != spelling:
                raise NeedsWholeFile
            self._spelled[field, text] = self._names.setdefault(key, text)
        return self._spelled[field, text] or None

    def note_unreadable(self, key: str, kind: str) -> None:
        expected = cells.EXPECTED.get(kind, "a word that tracekit knows")
        self._reading.note(f"a value of {unread.shown(key)} was not read, because it is not {expected}")
