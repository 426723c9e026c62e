"""The traces of Claude Code and the Claude Agent SDK. Only newer releases add the GenAI conventions."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node
from tracekit.spans import attrs, usage

_USAGE = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_creation_tokens": "cache_creation_input_tokens",
}


def describe(node: Node) -> None:
    values, name = node.span.attributes, node.span.name
    node.records_tools = True
    if name == "claude_code.interaction":
        node.role, node.name = "agent", text(values, attrs.AGENT_NAME)
    elif name == "claude_code.llm_request":
        node.role, node.name = "model", node.name or text(values, attrs.REQUEST_MODEL, "model")
        if "input_tokens" in values:
            node.usage = usage.from_response({field: values.get(key) for key, field in _USAGE.items()})
    elif name == "claude_code.tool":
        node.role, node.name = "tool", text(values, attrs.TOOL_NAME, "tool_name")
        node.call_id = node.call_id or text(values, "tool_use_id")
    elif name.startswith("claude_code.tool."):  # The wait for permission, and then the execution
        node.role = None
        if values.get("decision") == "reject":
            node.error = node.error or "The call was rejected"
    if str(values.get("success")).lower() == "false":
        node.error = node.error or "error"


DIALECT = Dialect(describe, scopes=("claude_code",))
