"""The view of an exchange that its ids are made from.

Stores hold ids that were hashed from a plainer reading, without the provider's own tool calls. They must not
change, or a file that is ingested again would add its runs twice.
"""

from __future__ import annotations

from typing import Any

import msgspec

from tracekit.core.jsontext import as_dict, as_list, digest
from tracekit.spans.messages import Message, as_one, blocks, read_message

_CALL_ITEMS = ("function_call", "custom_tool_call")


def turn_id(response_id: str | None, history: int, response: dict[str, Any], reply: Message | None) -> str:
    plain = _plain_reply(response, reply) if reply else None
    return digest(response_id, history, plain.to_genai() if plain else None, response.get("created"))


def first_call_id(sent: Any, response: dict[str, Any], messages: list[Message]) -> str:
    """`messages` are what was `sent`, and the reply."""
    items = map(as_dict, [*as_list(sent), *as_list(response.get("output"))])
    left_out = {
        request.id
        for item in items
        if "role" not in item and item.get("type") not in _CALL_ITEMS and "type" in item
        for request in (read_message(item) or Message("")).requests
    }
    ids = (request.id for message in messages for request in message.requests if request.id not in left_out)
    return next(ids, None) or ""


def _plain_reply(response: dict[str, Any], reply: Message) -> Message | None:
    if isinstance(items := response.get("output"), list):
        plain = as_one([_plain_item(as_dict(item)) for item in items])
        if plain and (reason := as_dict(response.get("incomplete_details")).get("reason")):
            plain.finish_reason = reason
        return plain
    if not reply.results:
        return reply
    results = (
        b
        for b in map(as_dict, as_list(response.get("content")))
        if str(b.get("type")).endswith("tool_result")
    )
    return msgspec.structs.replace(reply, results=list(map(blocks.result, results)))


def _plain_item(item: dict[str, Any]) -> Message:
    kind = str(item.get("type"))
    if kind == "reasoning":
        return Message("assistant", reasoning=blocks.content_text(item.get("summary")))
    if kind.endswith("call_output"):
        return Message("tool", results=[blocks.result(item)])
    is_plain = "role" in item or kind in _CALL_ITEMS
    return (read_message(item, "assistant") if is_plain else None) or Message("assistant")
