"""The Vercel AI SDK: its own attributes up to version 6, and the GenAI conventions from version 7."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node
from tracekit.spans import attrs
from tracekit.spans.span import ERROR

_END_OF_AGENT = (attrs.FINISH_REASONS, attrs.OUTPUT_MESSAGES, attrs.OUTPUT_TOKENS)
_END_OF_TOOL = ("gen_ai.execute_tool.duration", attrs.CALL_RESULT)


def describe(node: Node) -> None:
    values = node.span.attributes
    operation = text(values, "ai.operationId") or ""
    if operation.endswith((".doGenerate", ".doStream")):
        node.role, node.name = "model", text(values, "ai.response.model", "ai.model.id")
    elif operation == "ai.toolCall":
        node.role, node.name = "tool", text(values, "ai.toolCall.name")
        node.call_id = text(values, "ai.toolCall.id")
    elif operation.startswith(("ai.generate", "ai.stream")):
        node.role, node.name = "agent", text(values, "ai.telemetry.functionId")
        node.hides_cap = node.records_tools = node.ends_to_wait = True
        if operation == "ai.streamText" and _was_aborted_in_a_tool(node):
            node.exit_reason, node.exit_inferred = "cancelled", True
    else:
        node.role = None


def describe_genai_agent(agent: Node) -> None:
    """Version 7 is known by its step spans, since an application may give it a tracer of any name."""
    steps = [child for child in agent.children if child.span.attributes.get(attrs.OPERATION) == "agent_step"]
    if not steps or not steps[0].span.name.startswith("step "):
        return
    agent.hides_cap = agent.records_tools = agent.ends_to_wait = True
    # An aborted stream ends its open spans as they are: with no error, and none of their closing attributes.
    if not agent.span.end_ns or not _lacks(agent, _END_OF_AGENT):
        return
    calls = steps[-1].children
    if not calls or _lacks(calls[-1], _END_OF_AGENT):
        agent.exit_reason, agent.exit_inferred = "cancelled", True
        for call in calls:
            if attrs.TOOL_NAME in call.span.attributes and _lacks(call, _END_OF_TOOL):
                call.error = "AbortError"


def _was_aborted_in_a_tool(agent: Node) -> bool:
    """The stream's own span is then never exported, and the agent's has no finish reason."""
    last = agent.children[-1].span.attributes if agent.children else {}
    return (
        bool(agent.span.end_ns)
        and "ai.toolCall.name" in last
        and _lacks(agent, ("ai.response.finishReason",))
    )


def _lacks(node: Node, keys: tuple[str, ...]) -> bool:
    span = node.span
    return span.status != ERROR and not span.dropped_attributes and span.attributes.keys().isdisjoint(keys)


DIALECT = Dialect(describe, prefixes=("ai.operationId",))
