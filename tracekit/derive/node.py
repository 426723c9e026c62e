"""A span together with what the dialects have made of it."""

from __future__ import annotations

import re
from typing import Literal

import msgspec

from tracekit.spans.span import Span
from tracekit.spans.usage import Usage

Role = Literal["agent", "workflow", "model", "tool", "answer"]


class Shape(msgspec.Struct, frozen=True, gc=False):
    """What follows from the names of a span's attributes. A log has millions of spans and few shapes."""

    usage_keys: tuple[tuple[str, int], ...] = ()
    cost_keys: tuple[str, ...] = ()
    finish_keys: tuple[str, ...] = ()
    is_wordless: bool = False  # no attribute can hold a message, an argument, a result or a catalogue


class Node(msgspec.Struct, eq=False):
    """Dialects fill in the first groups of fields; the tree fills in the last.

    A node with no role is plumbing. An "answer" is a framework's way of ending, dressed as a tool.
    """

    span: Span
    role: Role | None = None
    name: str | None = None  # of the agent, workflow, model or tool
    owner: str | None = None  # the agent that a model or tool span says it belongs to
    error: str | None = None
    usage: Usage | None = None
    provider: str | None = None
    call_id: str | None = None
    answer_tools: tuple[str, ...] = ()  # prefixes of requests that are answers, not tool calls

    # About the agent that the span is, or is part of.
    exit_reason: str | None = None
    exit_inferred: bool = False
    cap: int | None = None
    cap_scope: str | None = None
    hides_cap: bool = False  # a cap hit looks like a normal end
    records_tools: bool = False  # a tool call would have left a span
    called_as_tool: bool = False  # delegation to it leaves no tool span
    handed_from: str | None = None
    hands_to: str | None = None  # on a tool: the agent that it passes control to
    hides_handoff: bool = False  # its handoffs leave no span

    shape: Shape = Shape()
    is_wordless: bool = False  # neither its attributes nor its events hold content
    children: list[Node] = []
    twins: list[Node] = []  # other spans that describe the same call or agent


def handoff_tool(agent: str) -> str:
    """The usual name of the tool that passes control to `agent`, for a handoff whose name is not recorded."""
    return "transfer_to_" + re.sub(r"\W", "_", agent).lower()
