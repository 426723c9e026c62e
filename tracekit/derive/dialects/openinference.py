"""The OpenInference conventions."""

from __future__ import annotations

from tracekit.derive.dialects import llamaindex
from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node


def describe(node: Node) -> None:
    values = node.span.attributes
    kind = str(values.get("openinference.span.kind", "")).upper()
    if kind == "LLM" or (not kind and node.role is None and "llm.token_count.completion" in values):
        node.role = "model"
        node.name = text(values, "llm.model_name") or node.name
        node.provider = text(values, "llm.provider", "llm.system") or node.provider
    elif kind == "TOOL":
        node.role = "tool"
        node.name = text(values, "tool.name") or node.name or node.span.name
        node.call_id = text(values, "tool.id", "tool_call.id") or node.call_id
    elif kind == "AGENT":
        node.role = "agent"
        node.name = text(values, "agent.name", "graph.node.id") or node.name or node.span.name
        # Exports often lose the scope, by which these two frameworks are otherwise known.
        if node.name == "Agent workflow" and node.span.parent_id is None:
            node.role = "workflow"
        elif node.name.startswith("agent_run ["):
            node.name = node.name.removeprefix("agent_run [").removesuffix("]")
    elif kind == "CHAIN" and node.role is None:
        node.role, node.name = "workflow", node.span.name
        if node.span.name.endswith(".run"):
            llamaindex.describe_workflow(node)
    elif kind in ("EMBEDDING", "RETRIEVER", "RERANKER"):
        node.role = None


DIALECT = Dialect(describe, prefixes=("openinference.span.kind", "llm.token_count."))
