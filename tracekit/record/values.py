"""The application's own objects as JSON values: SDK responses, dataclasses and whatever a tool returns."""

from __future__ import annotations

import dataclasses
import enum
import inspect
from collections import deque
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from tracekit.core.jsontext import canonical, dumps, plain
from tracekit.spans.expected import read_calls
from tracekit.spans.messages import read_messages, read_tools

MAX_DEPTH = 64


def as_data(value: Any) -> Any:
    """A snapshot of `value` that JSON can hold. Iterators are not consumed. Never raises."""
    return _walk(value, set())


def data_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    data = as_data(value)
    return data if isinstance(data, str) else dumps(data)


def messages_json(messages: Any, role: str) -> str:
    """A list of messages in any provider's shape, or one text from `role`, in the GenAI form."""
    data = as_data(messages)
    items = data if isinstance(data, list) else [data]
    found = read_messages(items, role)
    if items and not any(m.text is not None or m.requests or m.results for m in found):
        found = read_messages([dumps(data)], role)  # Not messages, but a task given as an object.
    return dumps([message.to_genai() for message in found])


def tools_json(tools: Any) -> str:
    """A catalogue of tool definitions, names or functions, or a mapping from names to any of them."""
    if isinstance(tools, Mapping):
        entries = [_definition(tool, name) for name, tool in tools.items()]
    else:
        entries = [_definition(tool, None) for tool in tools]
    return dumps([{"type": "function"} | tool for tool in read_tools(entries)])


def expected_json(calls: Any) -> str:
    """Expected calls, given as names, functions or calls in any provider's shape. Raises ValueError."""
    if isinstance(calls, list | tuple | set | frozenset):
        calls = [call.__name__ if inspect.isroutine(call) else call for call in calls]
    return canonical(read_calls(as_data(calls)))


def summary_of(function: Any) -> str | None:
    """The first paragraph of a function's docstring."""
    text = inspect.getdoc(function) if inspect.isroutine(function) else None
    return text.split("\n\n")[0] if text else None


def _definition(tool: Any, name: Any) -> Any:
    if inspect.isroutine(tool):
        return {"name": str(name or tool.__name__), "description": summary_of(tool)}
    data = as_data(tool)
    return data if name is None else (data if isinstance(data, dict) else {}) | {"name": str(name)}


def _walk(value: Any, ancestors: set[int]) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return plain(value)
    if id(value) in ancestors:
        return "[circular]"
    if len(ancestors) >= MAX_DEPTH:
        return "[nested too deeply]"
    ancestors.add(id(value))
    try:
        if isinstance(value, enum.Enum):
            return _walk(value.value, ancestors)
        if isinstance(value, list | tuple | set | frozenset | deque):
            return [_walk(item, ancestors) for item in value]
        if (fields := _fields(value)) is not None:
            return {plain(str(key)): _walk(item, ancestors) for key, item in fields.items()}
        return plain(value)
    except Exception:
        return f"[unprintable {type(value).__name__}]"
    finally:
        ancestors.discard(id(value))


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """The fields of an object that is data. Others, such as API clients, are not looked into."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if hasattr(type(value), "model_dump"):
        try:
            dumped = value.model_dump(warnings=False)  # Provider SDKs build models without validating them.
        except TypeError:
            dumped = value.model_dump()
        return dumped if isinstance(dumped, Mapping) else {"root": dumped}
    return None
