"""Which field of a record, a table or a label file holds a task's expected calls, and not an expected answer."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Collection, Mapping
from typing import Any

from tracekit.core.jsontext import canonical
from tracekit.lexicon.tools import describe
from tracekit.read.base import Reading
from tracekit.read.exports import structured
from tracekit.read.tables.fields import fold
from tracekit.read.tables.row_buffer import is_missing
from tracekit.spans import expected

_CLEAR_NAMES = frozenset(
    f"{adjective}{noun}"
    for adjective in ("expected", "reference", "gold", "groundtruth")
    for noun in ("calls", "toolcalls", "functioncalls", "actions", "tools", "tooluse", "toolsequence")
)
_SNAKE_CASE = re.compile(r"[a-z][a-z\d]*(?:_+[a-z\d]+)+")


def is_clear(name: str) -> bool:
    """Whether a field of this name can only be about calls. A plain `expected` often holds an answer."""
    return fold(name) in _CLEAR_NAMES


@functools.lru_cache(maxsize=4096)
def is_candidate(name: str) -> bool:
    return is_clear(name) or fold(name) == "expected"


def holds_calls(value: Any, tools: Collection[str]) -> bool:
    """Whether the value of a plain `expected` is calls. `tools` are those that the agent is known to have."""
    value = structured(value)
    if not isinstance(value, list | tuple):
        return expected.is_call(value)
    if not value or any(map(expected.is_call, value)):
        return True
    try:
        names = [call["tool"] for call in expected.read_calls(value)]
    except ValueError:
        return False
    if any(name in tools for name in names):
        return True
    # A run that wrongly called nothing shows no tools, so there the names must have a verb.
    return all(_SNAKE_CASE.fullmatch(name) and (tools or describe(name).is_known) for name in names)


def read(value: Any) -> str | None:
    """The calls as they are stored. None for a blank, a count or prose; ValueError for a malformed list."""
    value = structured(value)
    if isinstance(value, list | tuple | dict) or (isinstance(value, str) and value.startswith(("[", "{"))):
        return canonical(expected.read_calls(value))
    return None if is_missing(value) else expected.calls_text(value)


def read_or_warn(name: str, value: Any, reading: Reading) -> str | None:
    """As `read`. The run is worth keeping without its expected calls, so a malformed list is only a warning."""
    try:
        return read(value)
    except ValueError as error:
        if not reading.memory.get("warned_of_expected"):
            reading.memory["warned_of_expected"] = True
            logging.getLogger("tracekit").warning(
                "%s: the calls in %r were left out, here and in any later run like it: %s; %s.",
                f"{reading.name}:{reading.line}" if reading.line else reading.name,
                name,
                error,
                expected.HINT,
            )
        return None


def of_record(fields: Mapping[str, Any], tools: Collection[str], reading: Reading) -> str | None:
    """A record's expected calls. Of several fields, the one that says most: calls before a list of tools."""
    found = [
        read_or_warn(name, fields[name], reading)
        for name in filter(is_candidate, fields)
        if is_clear(name) or holds_calls(fields[name], tools)
    ]
    return max(filter(None, found), key=len, default=None)
