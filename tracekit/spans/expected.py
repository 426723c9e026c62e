"""The tool calls that a task expects, read from the shapes that benchmarks and evaluation sets use."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tracekit.core.jsontext import as_bool, canonical, first, parsed

Call = dict[str, Any]  # "tool", and "arguments" unless only the tool matters

HINT = 'give tool names or calls, as in ["search", {"tool": "refund", "arguments": {"order": 7}}]'

_NAME_KEYS = ("tool", "tool_name", "name", "function")
_ARGUMENT_KEYS = (
    "arguments",
    "kwargs",
    "args",
    "input",
    "parameters",
    "params",
    "tool_input",
    "input_parameters",
)
_TOOL_NAME = re.compile(r"[^\W\d][\w.:/-]{0,127}")
_SEPARATOR = re.compile(r"\s*(?:[,;|\n]|->|→|>)\s*")


def read_calls(value: Any) -> list[Call]:
    """Read a list of tool names or calls, one call, JSON text of either, or names with commas between.

    Raises ValueError, whose message quotes no content.
    """
    value = parsed(value)
    if isinstance(value, str):
        value = _SEPARATOR.split(value.strip())
        if not all(map(_TOOL_NAME.fullmatch, value)) or as_bool(value[0]) is not None:
            raise ValueError("it is neither JSON nor a list of tool names")
    items = [value] if isinstance(value, Mapping) else value
    if not isinstance(items, list | tuple):
        raise ValueError("it is not a list")
    return [_call(item, number) for number, item in enumerate(items, 1)]


def calls_text(value: Any) -> str | None:
    """The calls as the JSON that is stored, or None if `value` holds none that can be read."""
    try:
        return None if value is None else canonical(read_calls(value))
    except ValueError:
        return None


def is_call(item: Any) -> bool:
    """Whether a value can only be a call. An object with just a `name` may be anything."""
    if not isinstance(item, Mapping):
        return False
    is_named_tool = not item.keys().isdisjoint(("tool", "tool_name", "function"))
    return is_named_tool or ("name" in item and not item.keys().isdisjoint(_ARGUMENT_KEYS))


def _call(item: Any, number: int) -> Call:
    item = parsed(item)
    if isinstance(item, str) and _TOOL_NAME.fullmatch(item.strip()):
        return {"tool": item.strip()}
    if not isinstance(item, Mapping):
        raise ValueError(f"item {number} is neither a tool's name nor a call")
    if isinstance(item.get("function"), Mapping):  # OpenAI's tool call
        item = item["function"]
    name = first(item, *_NAME_KEYS)
    if not isinstance(name, str):
        raise ValueError(f"call {number} names no tool")
    arguments = next(filter(None, (parsed(item.get(key)) for key in _ARGUMENT_KEYS)), None)
    if arguments is not None and not isinstance(arguments, Mapping):
        raise ValueError(f"the arguments of call {number} are not an object")
    return {"tool": name, "arguments": dict(arguments)} if arguments else {"tool": name}
