"""Report the parts and fields of a chat log that were present but not understood."""

from __future__ import annotations

import functools
import re
from typing import Any

from tracekit.read.base import Reading
from tracekit.spans.messages.model import Note

_IDENTIFIER = re.compile(r"[A-Za-z_$][\w.$-]{0,59}")
_MEANINGS = [
    (meaning, re.compile(rf"(?:^|_)(?:{words})(?:_|$)"))
    for meaning, words in (
        ("usage", "usage|tokens?|cost"),
        ("tool calls", "tools?|toolcalls?|functions?|calls?|actions?|observations?|invocations|intermediate"),
        ("a time", "time|timestamp|date|datetime|ts|at$|duration|latency|elapsed"),
        ("a score", "scores?|rewards?|grades?"),
        ("messages", "messages|turns|steps|responses?|repl(?:y|ies)|completions?|outputs?|chosen|rejected"),
    )
]
# A request's settings, and times of saving, which use the same words.
_SETTING = re.compile(
    r"^(?:max|min|parallel|num|n)_|(?:choice|config|format|options|id|type|schema|limit|budget|modalities)$"
    r"|updated|modified|expires|zone"
)


def shown(name: Any) -> str:
    """A field's or a type's name for a message. Other text may be private."""
    return repr(name) if isinstance(name, str) and _IDENTIFIER.fullmatch(name) else "(not shown)"


@functools.lru_cache(maxsize=4096)
def meaning(key: str) -> str | None:
    """What a field seems to hold, if leaving it out could change a count."""
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+", "_", key[:80]).lower()
    if _SETTING.search(words):
        return None
    return next((meaning for meaning, pattern in _MEANINGS if pattern.search(words)), None)


def is_filled(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(is_filled, value.values()))
    return value not in (None, "", [], "[]") and value is not False


def field(reading: Reading, key: str, holder: str, kept_as_tag: bool = False) -> None:
    fate = "was kept only as a tag" if kept_as_tag else "was not read"
    reading.note(f"the field {shown(key)} of {holder} seems to hold {meaning(key) or 'content'}, but {fate}")


def inner_fields(reading: Reading, key: str, value: Any, holder: str) -> None:
    """Report the first field that seems to matter in an object that was not read."""
    for name, item in value.items() if isinstance(value, dict) else ():
        if meaning(name) in ("usage", "tool calls", "a score") and is_filled(item):
            field(reading, f"{key}.{name}", holder)
            return


def parts(reading: Reading) -> Note:
    return lambda kind: reading.note(f"a part of type {shown(kind)} was not understood")
