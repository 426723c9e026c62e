"""A typed fast path for messages in the GenAI conventions, as most spans hold them."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from tracekit.core.jsontext import parsed
from tracekit.spans.messages.model import Message, Request, Result


class _Part(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    type: Literal["text", "tool_call", "tool_call_response"]
    content: str | None = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None
    response: str | None = None


class _Standard(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Part]
    finish_reason: str | None = None


_decode_standard = msgspec.json.Decoder(list[_Standard]).decode


def read(raw: str) -> list[Message] | None:
    """None unless every part is text, a tool call or its result."""
    try:
        decoded = _decode_standard(raw)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    found = []
    for each in decoded:
        message = Message(each.role, None, [], [], None, each.finish_reason)
        for part in each.parts:
            if part.type == "tool_call":
                message.requests.append(
                    Request(part.name or "unknown", part.id or None, parsed(part.arguments))
                )
            elif part.type == "tool_call_response" and each.role == "tool" and part.content is None:
                message.results.append(Result(part.response, part.id or None, part.name or None))
            elif part.type == "text" and each.role != "tool" and message.text is None:
                message.text = part.content
            else:
                return None
        found.append(message)
    return found
