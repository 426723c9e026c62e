"""Pydantic AI."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node
from tracekit.spans import content


def describe(node: Node) -> None:
    node.records_tools = True
    node.answer_tools = ("final_result",)  # Structured output is requested as if it were a tool.
    if node.role != "tool" and (name := text(node.span.attributes, "agent_name")):
        node.role, node.name = "agent", name
    if "pydantic_ai.tool.deferral.name" in node.span.attributes or content.says_it_waits(node.span):
        node.error, node.exit_reason = None, "needs_input"


DIALECT = Dialect(describe, prefixes=("pydantic_ai.",), scopes=("pydantic-ai",))
