"""LlamaIndex, through OpenInference. Each traced method is a span, named `Class.method`."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect
from tracekit.derive.node import Node
from tracekit.spans import content

_REQUEST_WORDS = ("chat", "complete", "predict", "stream")
_UNNAMED = "Agent"


def describe(node: Node) -> None:
    node.records_tools = True
    if node.role == "model":
        # Any method of a model is labelled a model call, such as the one that prepares the request.
        _, is_method, method = node.span.name.rpartition(".")
        if is_method and ("prepare" in method or not any(word in method for word in _REQUEST_WORDS)):
            node.role = None
    elif node.role == "workflow":
        _describe_agent(node)


def _describe_agent(node: Node) -> None:
    """One span holds a whole team's work. Only its steps say which agent took each turn."""
    for step in node.children:
        if not step.span.name.endswith(content.LLAMAINDEX_STEP):
            continue
        name = content.llamaindex_agent(step.span)
        name = None if name == _UNNAMED else name
        if node.role != "agent":
            node.role, node.name, node.is_team = "agent", name, True
        for call in step.children:
            call.owner = name


DIALECT = Dialect(describe, scopes=("llama_index", "llamaindex"))
