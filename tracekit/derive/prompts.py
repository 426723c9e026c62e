"""Measure the parts of a turn's input that do not become steps: the system prompt, and earlier messages."""

from __future__ import annotations

import functools
import itertools

from tracekit.core.jsontext import as_dict, as_text, digest, first, parsed
from tracekit.derive.node import Node
from tracekit.derive.rows import Step
from tracekit.spans import attrs
from tracekit.spans.messages import Message, content_text


def measure(step: Step, node: Node, given: list[Message], is_first: bool) -> None:
    """`given` is the turn's whole input, or only what is new in it. `is_first`: the agent's first turn."""
    values = node.span.attributes
    has_sizes = attrs.CONTENT_DROPPED not in values
    system = _stated(node)
    # Later in a transcript, a system message is a remark and not a new prompt.
    if not system and given and given[0].role == "system" and (is_first or attrs.INDEX not in values):
        leading = itertools.takewhile(lambda message: message.role == "system", given)
        system = "\n".join([message.text or "" for message in leading])
    if system:
        size, step.system_hash = _size_and_hash(system)
        step.system_bytes = size if has_sizes else None
    is_transcript = attrs.INDEX in values
    if has_sizes and given and (is_first or (not is_transcript and given[0].role in ("system", "user"))):
        answered = max((at for at, message in enumerate(given) if message.role == "assistant"), default=-1)
        earlier = (m.text for m in given[: answered + 1] if m.text and m.role != "system")
        size = sum(len(text.encode(errors="replace")) for text in earlier)
        is_alone = answered < 0 and not is_transcript and not any(message.results for message in given)
        step.history_bytes = size or (0 if is_alone else None)


def _stated(node: Node) -> str | None:
    """The system prompt, where a convention keeps it apart from the messages."""
    for each in (node, *node.twins):
        values = each.span.attributes
        if stated := values.get(attrs.SYSTEM_INSTRUCTIONS):
            return _instructions(stated if isinstance(stated, str) else as_text(stated))
        if request := values.get("gcp.vertex.agent.llm_request"):
            return as_text(first(as_dict(as_dict(request).get("config")), "system_instruction"))
    return None


@functools.lru_cache(maxsize=64)
def _instructions(raw: str) -> str | None:
    return content_text(parts) if isinstance(parts := parsed(raw), list) else raw


@functools.lru_cache(maxsize=64)
def _size_and_hash(text: str) -> tuple[int, str]:
    return len(text.encode(errors="replace")), digest(text)
