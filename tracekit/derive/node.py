"""A span with its classification."""

from __future__ import annotations

import re
from typing import Literal

import msgspec

from tracekit.spans.span import Span
from tracekit.spans.usage import Usage

Role = Literal["agent", "workflow", "model", "tool", "answer"]

_CLOSING = re.compile(
    r"(?:finish|submit|done|exit|terminate|respond|(?:final)?answer|final_\w+|(?:mark_)?task_(?:complete|done)\w*"
    r"|attempt_completion|end_(?:conversation|call|task)|exit_loop|goals_accomplished)$",
    re.IGNORECASE,
)


class Shape(msgspec.Struct, frozen=True, gc=False):
    """Facts that depend only on a span's attribute names, cached because many spans share them."""

    usage_keys: tuple[tuple[str, int], ...] = ()
    cost_keys: tuple[str, ...] = ()
    finish_keys: tuple[str, ...] = ()
    is_wordless: bool = False  # no attribute can hold a message, an argument, a result or a catalogue
    is_standard: bool = False  # any content is in GenAI's attributes for messages, arguments and results


class Node(msgspec.Struct, eq=False):
    """A span and its classification. A dialect's `describe` receives one and sets what it knows.

    Args:
        span: The span.
        role: "agent", "workflow", "model", "tool", or "answer" for a final answer that the framework
            records as a tool call. None for a framework's internal span, which makes no step.
        name: The name of the agent, workflow, model or tool.
        owner: The agent that a model or tool span belongs to, if the span says.
        error: The error that the span ended with.
        usage, provider: A model call's token counts and provider.
        call_id: A tool call's id.
        answer_tools: Name prefixes of tool requests that are really final answers.
        exit_reason: Why the agent stopped. docs/runs.md lists the reasons.
        exit_inferred: Whether that reason was deduced rather than stated.
        cap, cap_scope: The turn cap, and whether it applies to the "invocation" or the "run".
        hides_cap: Whether the framework makes reaching the cap look like a normal end.
        ends_to_wait: Whether this agent ends without an error when a tool call must wait for a person.
        may_wait: On a tool, whether its span looks like that of such a call.
        answers_by_schema: Whether this agent gives structured output as a request for a tool named after a class.
        is_team: Whether the turns under this agent belong to several agents, as their `owner` says.
        records_tools: Whether every tool call leaves a span.
        called_as_tool: Whether delegating to this agent leaves no tool span.
        handed_from: The agent that handed control to this one.
        hands_to: On a tool, the agent that it hands control to.
        hides_handoff: Whether this agent's handoffs leave no span.

    tracekit sets the remaining fields, such as `children`.

    Example:
        def describe(node):
            node.role, node.name, node.cap = "agent", "support", node.span.attributes["acme.max_steps"]
    """

    span: Span
    role: Role | None = None
    name: str | None = None
    owner: str | None = None
    error: str | None = None
    usage: Usage | None = None
    provider: str | None = None
    call_id: str | None = None
    answer_tools: tuple[str, ...] = ()

    exit_reason: str | None = None
    exit_inferred: bool = False
    cap: int | None = None
    cap_scope: str | None = None
    hides_cap: bool = False
    records_tools: bool = False
    called_as_tool: bool = False
    handed_from: str | None = None
    hands_to: str | None = None
    hides_handoff: bool = False
    ends_to_wait: bool = False
    may_wait: bool = False
    answers_by_schema: bool = False
    is_team: bool = False

    shape: Shape = Shape()
    is_wordless: bool = False  # neither its attributes nor its events hold content
    is_standard: bool = False  # as in `Shape`, and it has no events
    children: list[Node] = []
    twins: list[Node] = []  # other spans that describe the same call or agent


def is_closing_tool(name: str | None) -> bool:
    """Whether calling this tool is how an agent says that it is done."""
    return bool(_CLOSING.match(name or ""))


def handoff_tool(agent: str) -> str:
    """The usual name of the tool that passes control to `agent`, for a handoff whose name is not recorded."""
    return "transfer_to_" + re.sub(r"\W", "_", agent).lower()
