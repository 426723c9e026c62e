"""Whether tool calls are the ones that a test describes."""

from __future__ import annotations

import difflib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tracekit.core.jsontext import as_text
from tracekit.record.tool import recorded_name
from tracekit.record.values import as_data

Tool = str | Callable[..., Any]
CallLike = Tool | tuple[Tool, Mapping[str, Any]] | Mapping[str, Any]
_NEAR, _SHORTEST_NEAR = 0.75, 4  # Short names are alike by chance, as "cc" and "bcc" are.


class Wanted(NamedTuple):
    tool: str
    arguments: Mapping[str, Any]

    def __str__(self) -> str:
        pairs = (f"{name}={_described(value)}" for name, value in self.arguments.items())
        return f"{self.tool}({', '.join(pairs)})" if self.arguments else self.tool

    def matches(self, tool: str, arguments: dict[str, Any] | None) -> bool:
        return tool == self.tool and fits(self.arguments, arguments or {})


def name_of(tool: Any) -> str:
    """A tool is given by its name, its function, or a framework's object with a `name`."""
    if isinstance(tool, str):
        return tool
    name = recorded_name(tool) or getattr(tool, "name", None) or getattr(tool, "__name__", None)
    if not isinstance(name, str):
        raise TypeError(f"a tool is a name or a function, not a {type(tool).__name__}")
    return name


def wanted(call: CallLike) -> Wanted:
    tool, arguments = call, None
    if isinstance(call, tuple) and len(call) == 2:
        tool, arguments = call
    elif isinstance(call, Mapping) and "tool" in call and call.keys() <= {"tool", "arguments"}:
        tool, arguments = call["tool"], call.get("arguments")
    if arguments is not None and not isinstance(arguments, Mapping):
        raise TypeError('a call\'s arguments are a mapping, as in ("refund", {"order": 7})')
    return Wanted(name_of(tool), arguments or {})


def all_wanted(calls: Sequence[CallLike]) -> list[Wanted]:
    if isinstance(calls, str | Mapping):
        raise TypeError('give a list of calls, as in ["find_order", ("refund", {"order": 7})]')
    return [wanted(call) for call in calls]


def fits(expected: Any, seen: Any) -> bool:
    """A mapping needs only its own keys. A type, a function or a compiled pattern tests the value."""
    if isinstance(expected, Mapping):
        return isinstance(seen, dict) and all(k in seen and fits(v, seen[k]) for k, v in expected.items())
    if isinstance(expected, list | tuple):
        return isinstance(seen, list) and len(seen) == len(expected) and all(map(fits, expected, seen))
    if isinstance(expected, re.Pattern):
        return seen is not None and bool(expected.search(as_text(seen) or ""))
    if isinstance(expected, type):
        return isinstance(seen, expected)
    if expected == seen:
        return True
    return bool(expected(seen)) if callable(expected) else bool(as_data(expected) == seen)


def misspelt(expected: Mapping[str, Any], seen: list[Any]) -> tuple[str, str] | None:
    """A key, at any depth, that none of `seen` has, with the key much like it that one does have."""
    objects = [each for each in seen if isinstance(each, dict)]
    others = {key.lower(): key for each in objects for key in each if key not in expected}
    for key, value in expected.items():
        if values := [each[key] for each in objects if key in each]:
            if isinstance(value, Mapping) and (inner := misspelt(value, values)):
                return inner
            continue
        name = str(key).lower()
        if close := difflib.get_close_matches(name, others, 1, _NEAR if len(name) >= _SHORTEST_NEAR else 1):
            return key, others[close[0]]
    return None


def _described(value: Any) -> str:
    return (
        f"<{value.__name__.strip('<>')}>"
        if inspect.isroutine(value) or isinstance(value, type)
        else repr(value)
    )


def in_order(options: list[list[int]]) -> dict[int, int]:
    """Give each wanted call the first of its options after the one before, until one has none left."""
    pairs: dict[int, int] = {}
    for at, places in enumerate(options):
        place = next((place for place in places if place > pairs.get(at - 1, -1)), None)
        if place is None:
            break
        pairs[at] = place
    return pairs


def in_any_order(options: list[list[int]]) -> dict[int, int]:
    """Give as many wanted calls as possible an option of their own. One gives way if it has another."""
    holders: dict[int, int] = {}

    def seat(at: int, tried: set[int]) -> bool:
        for place in sorted(options[at], key=holders.__contains__):
            if place not in tried:
                tried.add(place)
                if place not in holders or seat(holders[place], tried):
                    holders[place] = at
                    return True
        return False

    for at in range(len(options)):
        seat(at, set())
    return {at: place for place, at in holders.items()}
