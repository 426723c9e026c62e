"""The OpenTelemetry GenAI conventions, under current and older names."""

from __future__ import annotations

from tracekit.core.jsontext import as_text
from tracekit.derive.dialects import vercel
from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node, Role
from tracekit.spans import attrs, usage

_ROLES: dict[str, Role] = {
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
    "completion": "model",
    "call_llm": "model",
    "responses": "model",
    "realtime_inference": "model",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "invoke_workflow": "workflow",
    "invoke_runner": "workflow",
}
_REPLY_KEYS = (
    attrs.OUTPUT_MESSAGES,
    attrs.RESPONSE_ID,
    attrs.FINISH_REASONS,
    "gen_ai.completion",
    "gen_ai.completion.0.role",
    "gen_ai.completion.0.content",
)


def describe(node: Node) -> None:
    values = node.span.attributes
    operation = values.get(attrs.OPERATION)
    if not (role := _ROLES.get(operation) if type(operation) is str else None):
        operation = text(values, attrs.OPERATION)
        role = _ROLES.get(operation.strip().lower()) if operation else _unlabelled_role(node)
    node.role = role
    if role == "model":
        name = values.get(attrs.RESPONSE_MODEL) or values.get(attrs.REQUEST_MODEL)
        provider = values.get(attrs.PROVIDER) or values.get("gen_ai.system")
        node.name, node.provider = as_text(name) if name else None, as_text(provider) if provider else None
        if attrs.AGENT_NAME in values:
            node.owner = text(values, attrs.AGENT_NAME)
    elif role == "tool":
        name, call_id = values.get(attrs.TOOL_NAME), values.get(attrs.CALL_ID)
        node.name = as_text(name) if name else _after_operation(node, operation)
        node.call_id = as_text(call_id) if call_id else None
        node.hands_to = values.get("gen_ai.transfer.target.name")
        if values.get("gen_ai.tool.status") == "error":
            node.error = node.error or "error"
    elif role == "agent":
        node.name = text(values, attrs.AGENT_NAME)
        if not node.name and (name := _after_operation(node, operation)) != values.get(attrs.REQUEST_MODEL):
            node.name = name
        vercel.describe_genai_agent(node)
    elif role == "workflow":
        node.name = text(values, "gen_ai.workflow.name", attrs.AGENT_NAME) or _after_operation(
            node, operation
        )


def _unlabelled_role(node: Node) -> Role | None:
    """Instrumentations older than the operation name are known by what they record."""
    values, name = node.span.attributes, node.span.name
    word = name.partition(" ")[0]
    if attrs.TOOL_NAME in values:
        return "tool"
    if word in _ROLES and word != "call_llm":
        return _ROLES[word]
    if "embed" in name.lower():
        return None
    has_model = attrs.REQUEST_MODEL in values or attrs.RESPONSE_MODEL in values
    if not values.keys().isdisjoint(_REPLY_KEYS) or usage.from_attributes(values):
        return "agent" if attrs.AGENT_NAME in values and not has_model else "model"
    return None


def _after_operation(node: Node, operation: str | None) -> str | None:
    name = node.span.name
    return name.removeprefix(operation or name.partition(" ")[0]).strip() or None


DIALECT = Dialect(describe, prefixes=("gen_ai.",))
