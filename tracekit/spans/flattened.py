"""Lists that a convention spreads over attributes such as `llm.input_messages.0.message.role`."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from tracekit.spans.messages import Message, read_messages

# What ADK and OpenInference write in place of content. Two hidden values are not equal values.
HIDDEN = ("<elided>", "__REDACTED__")
_WRAPPERS = frozenset(("message", "message_content", "tool_call", "tool"))

_Attribute = tuple[str, Any]


def unflatten(values: dict[str, Any], prefix: str) -> list[Any]:
    """Rebuild the list that was spread over attributes such as `prefix0.message.role`."""
    return _items(_tree(_under(values, prefix), prefix))


class Inputs:
    """Reads the inputs of successive model calls. Each repeats the one before, so only its new end is parsed.

    The messages are shared between the calls, and must not be changed.
    """

    def __init__(self) -> None:
        self._attributes: list[_Attribute] = []
        self._messages: list[Message] = []
        self._last = -1  # the number of the last message

    def read(self, values: dict[str, Any], prefix: str) -> list[Message]:
        attributes, known = _under(values, prefix), len(self._attributes)
        if not attributes:
            return []
        tree = _tree(attributes[known:], prefix) if attributes[:known] == self._attributes else None
        if tree is None or (known and not all(_is_number(key) and int(key) > self._last for key in tree)):
            tree, self._messages, self._last = _tree(attributes, prefix), [], -1
        self._messages = self._messages + read_messages(_items(tree))
        self._attributes = attributes if self._messages else []
        if self._messages:
            self._last = max(map(int, tree), default=self._last)
        return self._messages


def _under(values: dict[str, Any], prefix: str) -> list[_Attribute]:
    if prefix not in "".join(values):
        return []
    return [pair for pair in values.items() if pair[0].startswith(prefix)]


def _tree(attributes: Iterable[_Attribute], prefix: str) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in attributes:
        if path := _path(key, len(prefix)):
            node: Any = tree
            for part in path[0]:
                node = node.setdefault(part, {}) if isinstance(node, dict) else None
            if isinstance(node, dict) and value not in HIDDEN:
                node[path[1]] = value
    return tree


@functools.lru_cache(maxsize=8192)
def _path(key: str, start: int) -> tuple[list[str], str] | None:
    """The objects that an attribute lies in, and its name in the innermost."""
    if not key[start : start + 1].isdecimal():
        return None
    *outer, name = (part for part in key[start:].split(".")[:12] if part not in _WRAPPERS)
    return outer, name


def _items(tree: dict[str, Any]) -> list[Any]:
    rebuilt = _listed(tree)
    return [item for item in rebuilt if isinstance(item, dict)] if isinstance(rebuilt, list) else []


def _listed(node: Any) -> Any:
    if not isinstance(node, dict) or not node:
        return node
    if all(map(_is_number, node)):
        return [_listed(node[key]) for key in sorted(node, key=int)]
    if "function_call_name" in node:
        call = {"name": node["function_call_name"], "arguments": node.get("function_call_arguments_json")}
        node = node | {"function_call": call}
    return {key: value if type(value) is str else _listed(value) for key, value in node.items()}


def _is_number(key: str) -> bool:
    return key.isdecimal() and len(key) < 10
