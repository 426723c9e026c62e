"""LangChain and LangGraph, through any of their instrumentations."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_text, first
from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node
from tracekit.spans import attrs, exits
from tracekit.spans.messages import read_messages

_ASSOCIATION = "traceloop.association.properties."
_OUTPUTS = ("output.value", "gen_ai.task.output", "traceloop.entity.output")


def describe(node: Node) -> None:
    span = node.span
    metadata = _metadata(span.attributes)
    if "langchain" not in span.scope and not any(key.startswith(("lc_", "langgraph_")) for key in metadata):
        return
    agent = text(metadata, "lc_agent_name")
    name = text(span.attributes, "traceloop.entity.name") or span.name
    node.records_tools = True
    if node.error and "ParentCommand" in node.error[:80]:
        node.error = None  # A handoff travels up the graph as an exception.
    for event in span.events:  # OpenInference leaves a paused span OK.
        if exits.is_pause(str(event.attributes.get("exception.type"))):
            node.exit_reason = "needs_input"
    if node.role == "model":
        node.owner = agent or node.owner
    elif node.role == "tool":
        node.call_id = node.call_id or text(metadata, "lc_tool_call_id")
    elif name == agent:
        node.role, node.name = "agent", agent
    elif node.role == "agent" and node.name == "LangGraph":
        node.role = "workflow"  # OpenLLMetry calls every graph an agent, even one without a name.
    elif "langgraph_node" in metadata and "openinference.span.kind" in span.attributes:
        node.role = None  # OpenInference calls any step whose name contains "agent" an agent.
    if node.role == "agent":
        node.answers_by_schema = True
        node.ends_to_wait = "genai" in span.scope  # That instrumentation records no interrupt.
    if node.role not in ("model", "tool"):
        _note_quiet_cap(node, name)


def _note_quiet_cap(node: Node, name: str) -> None:
    """Some caps end the run with a canned message and no error."""
    values, notice = node.span.attributes, None
    # An output may hold the whole history, in which an earlier run's notice may stand.
    if "ModelCallLimit" in name or name in ("agent", "call_model", "AgentExecutor"):
        output = as_text(first(values, *_OUTPUTS)) or ""
        notice = exits.cap_notice(output if len(output) < 4000 else output[-1000:])
    if not notice and node.role and (replies := read_messages(values.get(attrs.OUTPUT_MESSAGES))):
        notice = exits.cap_notice((replies[-1].text or "")[:120])
    if notice:
        node.exit_reason, node.cap = "max_turns", exits.cap_in(notice)


def _metadata(values: dict[str, Any]) -> dict[str, Any]:
    if "metadata" in values:
        return as_dict(values["metadata"])
    return {key[len(_ASSOCIATION) :]: value for key, value in values.items() if key.startswith(_ASSOCIATION)}


DIALECT = Dialect(describe, prefixes=("metadata", _ASSOCIATION), scopes=("langchain",))
