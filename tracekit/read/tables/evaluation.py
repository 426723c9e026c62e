"""A table's expected calls and user feedback.

Their columns are read beside the fields, not as fields, so that they leave a row's identity as it was.
"""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_float, parsed
from tracekit.read import expected_fields
from tracekit.read.base import Reading
from tracekit.read.exports import structured
from tracekit.read.tables import cells, sequences
from tracekit.read.tables.layout import Layout
from tracekit.read.tables.mapping import Mapping
from tracekit.read.tables.row_buffer import RowBuffer, is_missing
from tracekit.spans import attrs, verdicts

_VOTES = {1.0: "up", -1.0: "down"}


class EvaluationColumns:
    """`with_arguments` are the columns whose expected calls hold content, and so must not become tags."""

    def __init__(self, buffer: RowBuffer, layout: Layout, mapping: Mapping, reading: Reading) -> None:
        self._reading = reading
        samples = {name: buffer.columns[name].sample for name in layout.others}
        given = mapping.columns(buffer.columns)
        self._expected: list[str]
        if "expected" in given:
            self._expected = list(filter(None, [given["expected"]]))
        else:
            self._expected = [
                name
                for name, sample in samples.items()
                if expected_fields.is_candidate(_bare(name))
                and (expected_fields.is_clear(_bare(name)) or _are_calls(sample, _tools(buffer, layout)))
            ]
        self.with_arguments = {n for n in self._expected if any("{" in str(v) for v in samples.get(n, ()))}
        self._feedback = [name for name in buffer.columns if verdicts.is_feedback_field(_bare(name))]
        self.columns = {*self._expected, *self._feedback}
        # In a column of -1, 0 and 1, the scale is plain and 0 is no vote.
        scales = {name: set(map(as_float, buffer.columns[name].sample)) for name in self._feedback}
        self._signed = {name for name, scale in scales.items() if -1 in scale and scale <= {-1, 0, 1}}

    def attributes(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        """The root span's attributes from a run's rows, of which the last that says anything counts."""
        found: dict[str, Any] = {}
        for row in rows if self._expected or self._feedback else ():
            calls = (expected_fields.read_or_warn(n, row.get(n), self._reading) for n in self._expected)
            if fullest := max(filter(None, calls), key=len, default=None):
                found[attrs.EXPECTED] = fullest
            votes = {_bare(name): self._vote(name, row.get(name)) for name in self._feedback}
            found |= verdicts.as_attributes(verdicts.of_fields(votes))
        return found

    def _vote(self, column: str, cell: Any) -> Any:
        return _VOTES.get(as_float(cell) or 0) if column in self._signed else structured(cell)


def _bare(column: str) -> str:
    return column.removeprefix("metadata.").removeprefix("feedback.")


def _are_calls(sample: list[Any], tools: set[str]) -> bool:
    filled = [value for value in sample if parsed(value) != []]
    return any(expected_fields.holds_calls(value, tools) for value in filled or sample)


def _tools(buffer: RowBuffer, layout: Layout) -> set[str]:
    """The tools that the table's runs call."""
    names = [layout.columns[field] for field in ("tool_sequence", "tool", "name") if field in layout.columns]
    found: set[str] = set()
    for _, row in buffer if names else ():
        for cell in (row[name] for name in names if not is_missing(row.get(name))):
            if cells.is_readable("sequence", cell):
                found.update(sequences.read(cell, spaces_separate=True))
    return found
