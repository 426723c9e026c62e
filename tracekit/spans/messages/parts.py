"""Read a message's list of parts, handing each to the shape that it belongs to."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_text, first
from tracekit.spans.messages import anthropic, bedrock, blocks, gemini, openai_responses, vercel
from tracekit.spans.messages.model import Message, Note, add_text

REQUEST_TYPES = frozenset(
    (
        "tool_call",
        "tool_use",
        "tool-call",
        "toolCall",
        "toolRequest",
        "function_call",
        "custom_tool_call",
        "invalid_tool_call",
        "server_tool_use",
        "server_tool_call",
        "mcp_tool_use",
    )
)
RESULT_ENDINGS = ("call_response", "call_result", "tool_result", "tool-result", "call_output", "toolResponse")
# Parts with nothing to count and no words of the conversation.
_IGNORED = openai_responses.BOOKKEEPING | {
    vercel.STEP_START,
    "tool-approval-request",
    "tool-approval-response",
    "redacted_thinking",
    "redacted-reasoning",
    "reasoning-file",
    "container_upload",
    "mcp_tool_listing",
    "tool_addition",
    "tool_removal",
    "search_result",
    "input_file",
    "video",
    "video_url",
}


def read(parts: list[Any], message: Message, note: Note | None) -> None:
    for part in parts:
        if not isinstance(part, dict):
            add_text(message, as_text(part) or "")
            continue
        kind = part.get("type")
        if not isinstance(kind, str):  # Bedrock and Gemini name a part by its key.
            is_text = isinstance(part.get("text"), str) and not part.get("thought") and part["text"]
            if not is_text and (gemini.read_part(part, message) or bedrock.read_block(part, message)):
                continue
            if isinstance(answer := part.get("tool_call_result"), dict):  # Haystack
                message.results.append(blocks.result(as_dict(answer.get("origin")) | answer))
                continue
            kind = "text"
        if kind != "text" and _read_typed(kind, part, message):
            continue
        if isinstance(text := part.get("content", part.get("text", part.get("refusal"))), str):
            add_text(message, text)
            if note and "tool" in kind:
                note(kind)
        elif note and part and kind not in _IGNORED and not kind.startswith(("data-", "source")):
            note(as_text(part.get("type")) or next(iter(part)))


def role_of_item(kind: str, item: dict[str, Any]) -> str | None:
    """The role of a call or a result that stands by itself in a list of messages."""
    if kind in REQUEST_TYPES or openai_responses.is_call(kind, item):
        return "assistant"
    return "tool" if kind.endswith(RESULT_ENDINGS) or openai_responses.is_output(kind) else None


def _read_typed(kind: str, part: dict[str, Any], message: Message) -> bool:
    if kind in REQUEST_TYPES:
        message.requests.append(blocks.request(part))
    elif openai_responses.is_output(kind):
        openai_responses.read_output(kind, part, message)
    elif kind.endswith(RESULT_ENDINGS) or kind == "tool-error":
        result = blocks.result(part)
        vercel.read_output(first(part, "output", "response"), result)
        if kind != "tool_result" and anthropic.server_tool_failed(part):
            result.failed = True
        message.results.append(result)
    elif kind in ("reasoning", "thinking", "think"):
        thought = first(part, "content", "thinking", "think", "text", "reasoning")
        message.reasoning = as_text(thought) or message.reasoning
    elif kind in blocks.MEDIA_TYPES:
        add_text(message, f"[{kind}]")
    elif call := vercel.tool_call_in(part):
        vercel.read_call(call, message)
    elif openai_responses.is_call(kind, part):
        openai_responses.read_call(kind, part, message)
    else:
        return False
    return True
