"""LiteLLM's OpenTelemetry callback, which names each operation after the function that was called."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node
from tracekit.spans import attrs, content, usage

_FUNCTIONS = (
    "completion",
    "completion_with_retries",
    "text_completion",
    "responses",
    "compact_responses",
    "anthropic_messages",
    "generate_content",
    "generate_content_stream",
    "create_interaction",
)
_MODEL_CALLS = frozenset(
    ("chat", "_arealtime", "_aresponses_websocket", *_FUNCTIONS, *(f"a{name}" for name in _FUNCTIONS))
)
_ANY_REQUEST = ("pass_through_endpoint", "llm_passthrough_route", "allm_passthrough_route")


def describe(node: Node) -> None:
    values = node.span.attributes
    call_type = text(values, "litellm.call_type", "llm.request.type")
    if call_type in _MODEL_CALLS or (call_type in _ANY_REQUEST and values.get(attrs.OUTPUT_TOKENS)):
        if node.role != "model":
            node.role, node.name = "model", text(values, attrs.RESPONSE_MODEL, attrs.REQUEST_MODEL)
            node.provider = text(values, attrs.PROVIDER, "gen_ai.system")
        if len(node.children) > 1:
            _separate_calls(node)
    elif call_type == "call_mcp_tool":
        name = text(values, attrs.TOOL_NAME, attrs.REQUEST_MODEL) or node.span.name
        node.role, node.name = "tool", name.removeprefix("MCP: ")
    elif call_type and node.role == "model" and "litellm" in node.span.scope:
        node.role = None  # Embeddings, images, files and the like. Most are labelled as chat.


def _separate_calls(node: Node) -> None:
    """By default LiteLLM writes each call over the last, on the application's span. Each leaves a raw copy."""
    calls = [child for child in node.children if child.span.name == content.LITELLM_RAW]
    if len(calls) < 2:
        return
    for call in calls:
        call.role, call.provider = "model", node.provider
        model = content.raw_field(call.span, "model")
        call.name = model if isinstance(model, str) else node.name
        call.usage = usage.from_response(content.raw_field(call.span, "usage"))
    calls[-1].usage = calls[-1].usage or usage.from_attributes(node.span.attributes)
    node.role = node.name = None


DIALECT = Dialect(describe, prefixes=("llm.request.type", "litellm.call_type"))
