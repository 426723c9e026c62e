"""Read one cell as a value of its field's kind."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from tracekit.core.jsontext import as_id, as_text, parsed
from tracekit.read.tables import dates, keywords, numbers, sequences

EXPECTED = {
    "count": "a whole number, 0 or more",
    "money": "an amount in US dollars",
    "score": "a number",
    "duration": "a duration, such as 12.5, 340 ms or 0:01:30",
    "time": "a time, such as 2026-03-14T09:30:00+01:00",
    "clock": "a time of day",
    "flag": "true or false",
    "sequence": "a list of tool names",
    "tags": "a JSON object or a list of words",
}
_ESCAPES = re.compile(r"\x1b\[[\d;]*m|[\0\u200b]")


@dataclass
class Spelling:
    """How one column writes its dates, numbers and lists."""

    mark: str | None = None
    order: str | None = None
    scale: float | None = None  # milliseconds in a duration's unit
    spaces_separate: bool = False


def label(value: Any) -> str:
    text = as_id(value) or ""
    if text.isascii() and text.isprintable():
        return text
    return " ".join(_ESCAPES.sub("", unicodedata.normalize("NFC", text)).split())


def read(kind: str, value: Any, spelling: Spelling) -> Any:
    """Parse a cell as `kind`. Raises ValueError or OverflowError."""
    if kind in ("count", "money", "score"):
        return numbers.read(value, kind, spelling.mark)
    if kind == "time":
        return dates.read(value, spelling.order)
    if kind == "duration":
        return numbers.milliseconds(value, spelling.scale, spelling.mark)
    if kind == "sequence":
        return sequences.read(
            _ESCAPES.sub("", value) if isinstance(value, str) else value, spelling.spaces_separate
        )
    if kind in ("content", "requests"):
        return unicodedata.normalize("NFC", value) if isinstance(value, str) else value
    if kind == "id":
        text = label(value)
        return text[:-2] if text.endswith((".0", ",0")) and text[:-2].isdecimal() else text
    if kind == "error":
        is_error = (
            keywords.flag(value)
            if len(str(value)) < 6 and keywords.plain(value) not in ("ok", "fail")
            else None
        )
        if is_error is False or keywords.plain(value) in ("ok", "{}", "[]"):
            return None
        return "error" if is_error else as_text(value)
    if kind == "tags":
        return _tags(parsed(value))
    if kind == "flag":
        if (found := keywords.flag(value)) is None:
            raise ValueError(kind)
        return found
    if kind == "clock" and not dates.is_time_of_day(value):
        raise ValueError(kind)
    return label(value)


def _tags(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return dict.fromkeys(sequences.read(value, spaces_separate=False), "true")


def is_readable(kind: str, value: Any) -> bool:
    for mark in ".,":
        try:
            read(kind, value, Spelling(mark))
        except (ValueError, OverflowError):
            continue
        return True
    return False
