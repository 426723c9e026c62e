"""The OpenAI Agents SDK."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node, handoff_tool
from tracekit.spans import attrs, exits


def describe(node: Node) -> None:
    values, name = node.span.attributes, node.span.name
    node.records_tools = True
    if node.role == "agent" and "openinference.span.kind" in values:
        node.handed_from = text(values, "graph.node.parent_id")
        if not text(values, "agent.name", "graph.node.id"):
            # The trace itself is labelled an agent too, and so is every agent in older releases.
            node.role = "workflow" if node.span.parent_id is None else "agent"
    elif node.role == "agent":
        node.hides_handoff = True
    elif node.role == "tool" and name.startswith("handoff to ") and "tool.name" not in values:
        node.name = handoff_tool(name.removeprefix("handoff to "))
    elif node.role == "tool":
        # A call that needs approval gets a span too, which has its arguments and no result.
        has_arguments = "input.value" in values or attrs.CALL_ARGUMENTS in values
        node.may_wait = has_arguments and "output.value" not in values and attrs.CALL_RESULT not in values
    if node.role == "agent":
        node.ends_to_wait = True
        # An error such as an unknown tool's is put on the turn that raised it, and on no span above.
        if not node.error and node.children and node.children[-1].span.name == "turn":
            node.error = exits.error_of(node.children[-1].span)


DIALECT = Dialect(describe, scopes=("openai_agents", "openai-agents", "openai.agents"))
