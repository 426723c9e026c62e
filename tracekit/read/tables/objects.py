"""Rows from JSON objects, with nested fields under dotted names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from tracekit.read.base import BadRecord, Reading, Record
from tracekit.read.tables import fields
from tracekit.read.tables.row_buffer import Row, is_short

_MAX_DEPTH = 4
_OF_ONE_RUN = ("id", "conversation_id", "task_id", "time", "exit_reason", "success")
_WRAPPERS = ("runs", "steps", "rows", "records", "data", "results", "items", "events", "logs")
_WHOLE = frozenset(("args", "arguments", "toolargs", "toolinput", "toolarguments", "actioninput"))


def flat(value: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Flatten nested objects to dotted names. Each is also kept whole, since it may be a tool's result."""
    cells: dict[str, Any] = {}
    for key, item in value.items():
        name = prefix + key.strip()
        if isinstance(item, str):
            item = item.strip() or None
        if item is not None:
            cells[name] = item
        if isinstance(item, dict) and depth < _MAX_DEPTH and fields.fold(key) not in _WHOLE:
            cells |= flat(item, f"{name}.", depth + 1)
    return cells


def _items(value: Any) -> list[Any]:
    """The rows in a record: itself, a list, or a list under a key such as "runs" in an object that is no row."""
    if isinstance(value, dict):
        inner = next((value[key] for key in _WRAPPERS if isinstance(value.get(key), list)), None)
        is_row = any(fields.claims(key) for key in value if key not in (*_WRAPPERS, "version", "created_at"))
        return inner if inner and isinstance(inner[0], dict) and not is_row else [value]
    return value if isinstance(value, list) else [value]


def is_agent_row(value: Any) -> bool:
    first = next(iter(_items(value)), None)
    if not isinstance(first, dict):
        return False
    names = {*first, *(name for name, value in flat(first).items() if is_short(value))}
    # Settings and summaries of results use the same words, but are about no one run.
    about = {field for name in names if name.count(".") < 2 for field, _, _ in fields.claims(name)}
    return fields.is_agent_log(names) and not about.isdisjoint(_OF_ONE_RUN)


def is_step_row(value: Any) -> bool:
    """Whether what looks like a chat message, or a list of them, names the run that it belongs to."""
    first = value[0] if isinstance(value, list) and value else value
    return is_agent_row(first) and not fields.RUN_IDS.isdisjoint(map(fields.fold, first))


def rows(records: Iterable[Record], reading: Reading) -> Iterator[Row]:
    for record in records:
        reading.line = record.line
        try:
            items = _items(record.value)
        except BadRecord as error:
            reading.reject(str(error))
            continue
        for item in items:
            if not isinstance(item, dict):
                reading.reject("expected a JSON object")
            elif cells := flat(item):
                yield record.line, cells
