"""Parse rows into values, after inferring each column's date order and decimal mark."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracekit.read.base import BadRecord, Reading
from tracekit.read.tables import cells, dates, keywords, numbers, sequences
from tracekit.read.tables.evaluation import EvaluationColumns
from tracekit.read.tables.fields import FIELDS, fold
from tracekit.read.tables.layout import Layout
from tracekit.read.tables.mapping import Mapping
from tracekit.read.tables.row_buffer import RowBuffer, is_missing, is_short

_NUMERIC = ("count", "money", "score", "duration")
_NAMES = ("agent", "model", "variant", "environment", "tool")
_DURATIONS = {"duration_ms": 1.0, "duration_s": 1e3, "duration_min": 6e4, "duration": None}
_TAG_PREFIX = re.compile(r"^(?:tags?|meta|metadata|labels?)\.")
NEVER_TAGS = re.compile(
    r"prompt$|answer|response$|message|content|text|query|question|comment|note|thought|input$|output$|argument|password|secret|api_?key"
)
_MAX_TAGS = 50


@dataclass
class Entry:
    """One row. `values` is None if it could not be read; `others` are the cells that hold no field."""

    line: int
    cells: dict[str, Any]
    values: dict[str, Any] | None
    others: dict[str, str]


def tag_name(column: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cells.label(column))
    return re.sub(r"[^\w.]+", "_", _TAG_PREFIX.sub("", spaced.lower())).strip("_")


def _shown(value: Any) -> str:
    """A cell as quoted in an error message. Long text may be private, so it is never quoted."""
    return repr(value) if is_short(value) and len(str(value)) <= 40 else "a long value"


class Values:
    def __init__(
        self,
        buffer: RowBuffer,
        layout: Layout,
        mapping: Mapping,
        reading: Reading,
        separator: str | None,
        units: dict[str, str],
    ) -> None:
        self.buffer, self.layout, self._reading = buffer, layout, reading
        self._kinds = {field: FIELDS[field].kind for field in layout.columns}
        self._spellings = {field: cells.Spelling(spaces_separate=True) for field in layout.columns}
        self._others = {column: tag_name(column) for column in layout.others}
        self.evaluation = EvaluationColumns(buffer, layout, mapping, reading)
        plain = self._others.keys() - self.evaluation.with_arguments
        short = (self._others[column] for column in plain if buffer.columns[column].short)
        self.tags = set(sorted(name for name in short if name and not NEVER_TAGS.search(name))[:_MAX_TAGS])
        self._lacks_unit = False
        for field in _DURATIONS.keys() & layout.columns.keys():
            self._spellings[field].scale = _DURATIONS[field] or numbers.MILLISECONDS.get(
                units.get(layout.columns[field], "")
            )
        self._marks = {
            f: numbers.Marks(kind == "count") for f, kind in self._kinds.items() if kind in _NUMERIC
        }
        self._orders: dict[str, dict[frozenset[str], tuple[int, str]]] = {
            field: {} for field, kind in self._kinds.items() if kind == "time"
        }
        self._usual: dict[tuple[str, str], str] = {}
        self._survey()
        self._settle_marks(mapping, separator)
        self._settle_orders(mapping)

    def _survey(self) -> None:
        columns = self.layout.columns
        names: Counter[tuple[str, str]] = Counter()
        named = [field for field in _NAMES if field in columns]
        for line, row in self.buffer:
            for field, marks in self._marks.items():
                marks.see(line, row.get(columns[field]))
            for field, seen in self._orders.items():
                if possible := dates.orders(value := row.get(columns[field])):
                    seen.setdefault(frozenset(possible), (line, str(value)))
            names.update(
                (field, cells.label(row[columns[field]])) for field in named if columns[field] in row
            )
            if "tool_sequence" in columns and sequences.has_separator(row.get(columns["tool_sequence"])):
                self._spellings["tool_sequence"].spaces_separate = False
        for (field, name), _ in sorted(
            names.items(), key=lambda item: (item[1], -len(item[0][1]), item[0][1].isascii(), item[0])
        ):
            self._usual[field, keywords.plain(name)] = name

    def _settle_marks(self, mapping: Mapping, separator: str | None) -> None:
        in_file = {mark for marks in self._marks.values() for mark in marks.shown}
        for field, marks in self._marks.items():
            shown = {mapping.decimal} if mapping.decimal else marks.shown or in_file
            if marks.doubt is None:
                self._spellings[field].mark = mapping.decimal
            elif len(shown) == 1:
                self._spellings[field].mark = min(shown)
            else:
                line, value, mark = marks.doubt
                # 1.234 is the ordinary spelling, except in the kinds of file that European spreadsheets write.
                is_ordinary = separator != ";" and not (separator == "\t" and marks.has_bare_integers)
                if shown or mark == "," or marks.is_count or not is_ordinary:
                    self._reading.line = line
                    raise BadRecord(
                        f"{value!r} in column {self.layout.columns[field]!r} may have a decimal mark or a thousands "
                        "separator, so the file was not read; add --map decimal=point or --map decimal=comma"
                    )
                self._spellings[field].mark = "."

    def _settle_orders(self, mapping: Mapping) -> None:
        in_file = [possible for seen in self._orders.values() for possible in seen]
        for field, seen in self._orders.items():
            self._spellings[field].order = mapping.dates
            if mapping.dates or not seen:
                continue
            own = frozenset.intersection(*seen)
            possible = own if len(own) < 2 else frozenset.intersection(*in_file)
            if len(possible) != 1:
                (line, value), column = min(seen.values()), self.layout.columns[field]
                why = (
                    "may have the day or the month first"
                    if own
                    else "has day and month in another order than later dates"
                )
                self._reading.line = line
                choices = " or ".join(f"--map dates={order}" for order in sorted(own or ("dmy", "mdy")))
                raise BadRecord(
                    f"{value!r} in column {column!r} {why}, so the file was not read; add {choices}"
                )
            self._spellings[field].order = min(possible)

    def __iter__(self) -> Iterator[Entry]:
        for line, row in self.buffer:
            self._reading.line = line
            others = {
                name: tag_value(row[column])
                for column, name in self._others.items()
                if not is_missing(row.get(column)) and not isinstance(row[column], dict)
            }
            try:
                values = self._read(row)
            except BadRecord as error:
                self._reading.reject(str(error))
                values = None
            yield Entry(line, row, values, others)

    def _read(self, row: dict[str, Any]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        columns = self.layout.columns
        for field, column in columns.items():
            cell, kind = row.get(column), self._kinds[field]
            if cell is None or (kind != "content" and is_missing(cell)):
                continue
            if (
                field == "time"
                and dates.is_time_of_day(clock := row.get(columns.get("time_of_day", "")))
                and ":" not in str(cell)
            ):
                cell = f"{cell} {clock}"
            try:
                value = cells.read(kind, cell, self._spellings[field])
            except (ValueError, OverflowError):
                raise BadRecord(
                    f"{_shown(cell)} in column {column!r} is not {cells.EXPECTED[kind]}, so this run was left out; "
                    f"correct or empty the cell, or skip the column with --map {field}="
                ) from None
            if kind == "duration":
                if value is None:
                    self._ask_for_unit(column, cell, values)
                field = "duration"
            elif field in _NAMES:
                value = self._usual.get((field, keywords.plain(value)), value)
            if value is not None:
                values.setdefault(field, value)
        return values

    def _ask_for_unit(self, column: str, cell: Any, values: dict[str, Any]) -> None:
        if not self._lacks_unit and "duration" not in values and not {"time", "end_time"} <= values.keys():
            self._lacks_unit = True
            self._reading.reject(
                f"{_shown(cell)} in column {column!r} has no unit, so the runs were read without it; "
                f"add --map duration_s={fold(column)} or --map duration_ms={fold(column)}"
            )


def tag_value(value: Any) -> str:
    text = cells.label(value)
    return text.lower() if text.lower() in ("true", "false") else text
