"""Strands Agents."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect
from tracekit.derive.node import Node
from tracekit.spans import attrs, content, exits

_OUTCOME = ("gen_ai.tool.status", "tool.status", attrs.CALL_RESULT)


def describe(node: Node) -> None:
    node.records_tools = True
    if node.role == "model":
        node.provider = None  # It names itself, not the model's provider.
    elif node.role == "agent" and not node.error and (reply := content.output_message(node.span)):
        node.exit_reason = exits.exit_reason_named(reply.finish_reason)
        node.ends_to_wait = node.exit_reason == "needs_input"
    elif node.role == "tool":
        node.may_wait = node.span.attributes.keys().isdisjoint(_OUTCOME)


DIALECT = Dialect(describe, scopes=("strands",))
