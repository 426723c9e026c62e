"""What the shapes share: a call, a result and a list of content blocks, under any of their spellings."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_text, dumps, first, parsed
from tracekit.spans.messages.model import Request, Result

MEDIA_TYPES = frozenset(
    ("image", "image_url", "input_image", "input_audio", "audio", "file", "document", "blob", "uri")
)
CALL_ID_KEYS = (
    "call_id",
    "callId",
    "tool_use_id",
    "tool_call_id",
    "toolUseId",
    "toolUseID",
    "toolCallId",
    "id",
)


def content_text(content: Any) -> str | None:
    """The text of a list of content blocks; any other value as JSON."""
    if isinstance(content, list) and content:
        texts = [_block_text(block) for block in content]
        if all(text is not None for text in texts):
            return "\n".join(filter(None, texts))
    return as_text(content)


def _block_text(block: Any) -> str | None:
    if not isinstance(block, dict):
        return None
    kind = block.get("type")
    if isinstance(block.get("text"), str) and (len(block) == 1 or str(kind).endswith("text")):
        return str(block["text"])
    if len(block) == 1 and "json" in block:
        return dumps(block["json"])
    return f"[{kind}]" if isinstance(kind, str) and kind in MEDIA_TYPES else None


def request(call: dict[str, Any]) -> Request:
    inner = call.get("function") or call.get("custom") or as_dict(call.get("toolCall")).get("value")
    if type(inner) is dict and "call_id" not in call and "callId" not in call:  # As OpenAI writes it
        tool, call_id, arguments = inner.get("name"), call.get("id"), inner.get("arguments")
        if tool and call_id and arguments and type(tool) is type(call_id) is str:
            return Request(tool, call_id, parsed(arguments))
    name = inner if isinstance(inner, str) else None
    inner = inner if isinstance(inner, dict) else call
    return Request(
        as_text(name or first(inner, "name", "toolName", "tool_name", "tool")) or "unknown",
        as_text(first(call, "call_id", "callId", "id", "toolUseId", "toolCallId", "tool_call_id")),
        parsed(first(inner, "arguments", "input", "args", "parameters")),
    )


def result(part: dict[str, Any]) -> Result:
    if isinstance(ran := part.get("run") or part.get("toolResult"), dict):  # Amp and Goose
        part = part | ran | {"result": first(ran, "result", "value", "error")}
    key = next((k for k in ("response", "result", "content", "output") if part.get(k) is not None), "")
    return Result(
        content_text(part.get(key)),
        as_text(first(part, *CALL_ID_KEYS)),
        as_text(first(part, "name", "toolName")),
        stated_failure(part),
    )


def stated_failure(raw: dict[str, Any]) -> bool | None:
    if raw.get("is_error") or raw.get("isError") or raw.get("error") or raw.get("status") == "error":
        return True
    return True if raw.get("tool_call_error") else None
