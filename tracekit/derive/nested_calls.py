"""Spans inside or beside a tool's span that describe the same call, as an MCP client's do."""

from __future__ import annotations

import re

from tracekit.derive.node import Node
from tracekit.spans import attrs, content
from tracekit.spans.span import UNSET

_SEPARATORS = (".", "__", "/", ":", " ")
_PUNCTUATION = re.compile(r"[\W_]+")


def same_tool(a: Node, b: Node) -> bool:
    """Whether two spans that overlap in time are one call."""
    if a.role != "tool" or b.role != "tool":
        return False
    is_mcp = _is_mcp(a) or _is_mcp(b)
    if a.call_id and b.call_id and a.call_id != b.call_id and _is_mcp(a) == _is_mcp(b):
        return False
    if a.name == b.name:
        return True
    # Without MCP or a shared id, `cache.get` may as well be a tool that calls the tool `get`.
    is_linked = is_mcp or bool(a.call_id and a.call_id == b.call_id)
    return is_linked and (is_named(a, b.name) or is_named(b, a.name))


def is_named(call: Node, name: str | None) -> bool:
    """Whether a span's tool is `name`, but for a prefix such as a server or a class."""
    own, name = (call.name or "").lower(), (name or "").lower()
    short, long = sorted((own, name), key=len)
    if short and any(long.endswith(mark + short) for mark in _SEPARATORS):
        return True
    return bool(own) and _is_mcp(call) and _ends_with(name, own)


def error_inside(call: Node) -> str | None:
    """The error of a call that only its child span shows. An earlier child's error may have been retried."""
    children = [child for child in call.children if child.role is None]
    parts = [child for child in children if _is_part_of(child, call)]
    if parts:
        return parts[-1].error
    last = call.children[-1]
    if last.role is not None or not last.error or call.span.status != UNSET:
        return None
    values = last.span.attributes
    found_nothing = values.get("http.response.status_code", values.get("http.status_code")) == 404
    has_outcome = attrs.TOOL_FAILED in call.span.attributes or content.tool_result(call.span) is not None
    return None if found_nothing or has_outcome else last.error


def _is_part_of(child: Node, call: Node) -> bool:
    values = child.span.attributes
    return (
        child.span.name.startswith(f"{call.span.name}.")
        or (
            values.get(attrs.MCP_METHOD) == "tools/call"
            and _ends_with(call.name, child.span.name.split(" ")[-1])
        )
        or (call.call_id is not None and values.get(attrs.CALL_ID) == call.call_id)
    )


def _ends_with(name: str | None, tool: str) -> bool:
    """Frameworks join the server's name on with anything, and replace what a model does not allow in a name."""
    return _PUNCTUATION.sub("_", f"_{name}").lower().endswith(_PUNCTUATION.sub("_", f"_{tool}").lower())


def _is_mcp(node: Node) -> bool:
    return attrs.MCP_METHOD in node.span.attributes or "mcp" in node.span.scope.lower()
