"""LlamaIndex, through OpenInference. Each traced method is a span, named `Class.method`.

Its agents and model calls are known by those names, since exports from tracing tools lose the scope.
"""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect
from tracekit.derive.node import Node
from tracekit.spans import content

# Every traced method of a model is labelled a model call. This one sends no request, and wraps none.
NOT_A_TURN = "._prepare_chat_with_tools"
_UNNAMED = "Agent"


def describe(node: Node) -> None:
    node.records_tools = True


def describe_workflow(node: Node) -> None:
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


DIALECT = Dialect(describe, scopes=("llama_index",))
