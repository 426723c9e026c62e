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
    steps = [child for child in node.children if child.span.name.endswith(content.LLAMAINDEX_STEP)]
    for step in reversed(steps):
        name = content.llamaindex_agent(step.span)
        node.role, node.name, node.is_team = "agent", None if name == _UNNAMED else name, True
        for call in step.children:
            call.owner = node.name
    if steps and not node.error and _was_forced_to_answer(steps[-1], node.children[-1]):
        node.exit_reason, node.exit_inferred, node.cap = "max_turns", True, len(steps)


def _was_forced_to_answer(last_turn: Node, last_step: Node) -> bool:
    """With `early_stopping_method="generate"`, the step that would have run the tools asks the model instead."""
    if not (last_step.span.name.endswith(".parse_agent_output") and last_step.children):
        return False
    replies = (content.output_message(call.span) for call in last_turn.children[-1:])
    return any(reply and reply.requests for reply in replies)


DIALECT = Dialect(describe, scopes=("llama_index", "llamaindex"))
