"""LangChain's messages, from `dumpd`, `messages_to_dict` or `model_dump`."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_list, first
from tracekit.spans.messages import blocks
from tracekit.spans.messages.model import Message, role_of

_TYPES = ("human", "ai", "system", "tool", "function", "chat", "AIMessageChunk")


def is_message(raw: dict[str, Any]) -> bool:
    if "lc" in raw or raw.get("type") == "constructor":
        return str(_class_name(raw)).endswith(("Message", "MessageChunk"))
    if raw.get("type") not in _TYPES:
        return False
    if "content" in as_dict(raw.get("data")):
        return True
    # Event logs use the other types too.
    return "content" in raw and (raw["type"] in ("human", "ai") or "additional_kwargs" in raw)


def unwrap(raw: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """The message's own fields, and its role."""
    inner = first(raw, "kwargs", "data")
    inner = inner if isinstance(inner, dict) else raw
    names = raw.get("type"), inner.get("type"), _class_name(raw), inner.get("role")
    return inner, next(filter(None, map(role_of, names)), None)


def read_fields(raw: dict[str, Any], message: Message) -> None:
    """Calls that did not parse, and what the provider said beside the content."""
    extra = as_dict(raw.get("additional_kwargs"))
    calls = as_list(raw.get("invalid_tool_calls"))
    if not calls and not message.requests:
        calls = as_list(extra.get("tool_calls")) or [extra.get("function_call")]
    known = {request.id for request in message.requests if request.id}
    found = (blocks.request(call) for call in calls if isinstance(call, dict))
    message.requests += [request for request in found if request.id not in known]
    about = as_dict(raw.get("response_metadata"))
    reason = first(about, "finish_reason", "stop_reason", "stopReason", "finishReason", "done_reason")
    if isinstance(reason, str):
        message.finish_reason = message.finish_reason or reason
    if isinstance(thought := extra.get("reasoning_content"), str):
        message.reasoning = message.reasoning or thought


def _class_name(raw: dict[str, Any]) -> Any:
    path = raw.get("id")
    return path[-1] if isinstance(path, list) and path else None
