"""Google's Agent Development Kit."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node
from tracekit.spans import attrs, content, usage


def describe(node: Node) -> None:
    span = node.span
    node.records_tools = True
    if node.role == "tool" and (node.name or "").startswith("(merged"):
        node.role = None  # A summary of the parallel calls beside it.
    elif node.role == "tool" and content.says_it_waits(span):
        node.error, node.exit_reason = None, "needs_input"
    elif node.role is None and span.name.startswith("agent_run ["):
        node.role, node.name = "agent", span.name.removeprefix("agent_run [").removesuffix("]")
    elif node.role == "model":
        if node.provider == "gcp.vertex.agent":
            node.provider = None
        model = text(span.attributes, attrs.REQUEST_MODEL) or ""
        through_litellm = "/" in model and not model.startswith(("projects/", "models/"))
        counts = node.usage = usage.from_attributes(span.attributes)
        # LiteLLM's output already includes reasoning, and ADK adds it again.
        if through_litellm and counts and counts.reasoning and (counts.output or 0) >= 2 * counts.reasoning:
            counts.output = (counts.output or 0) - counts.reasoning


DIALECT = Dialect(describe, prefixes=("gcp.vertex.agent.",), scopes=("gcp.vertex.agent",))
