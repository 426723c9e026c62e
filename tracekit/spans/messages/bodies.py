"""A whole response body: OpenAI Chat or Responses, Anthropic, Gemini, Bedrock Converse or Ollama."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_list, as_text, first
from tracekit.spans.messages import gemini, openai_responses, vercel
from tracekit.spans.messages.model import Message, Note
from tracekit.spans.messages.reader import read_messages


def is_response(body: dict[str, Any]) -> bool:
    """Whether a JSON object can only be a provider's response. Anthropic's is also a message, so is not."""
    listed = first(body, "choices", "candidates")
    if isinstance(listed, list) and listed and isinstance(listed[0], dict):
        if "choices" in body:
            return "message" in listed[0] or {"text", "finish_reason"} <= listed[0].keys()
        return "parts" in as_dict(listed[0].get("content")) or "finishReason" in listed[0]
    if isinstance(output := body.get("output"), dict):
        return "message" in output and "stopReason" in body
    if isinstance(output, list):
        return body.get("object") == "response"
    return ("done" in body and "model" in body and "message" in body) or gemini.is_blocked(body)


def read_response(response: Any, note: Note | None = None) -> list[Message]:
    """The reply. One that was cut off or refused before its first word is an empty message with the reason."""
    body = as_dict(response)
    reason = first(body, "stop_reason", "done_reason", "finish_reason", "stopReason")
    reply: Any = body
    choice: dict[str, Any] = {}
    if choices := as_list(first(body, "choices", "candidates")):
        choice = as_dict(choices[0])
        reason = first(choice, "finish_reason", "finishReason")
        reply = first(choice, "message", "content", "text")
    elif isinstance(body.get("output"), list):
        reply, reason = body["output"], as_dict(body.get("incomplete_details")).get("reason")
        if body.get("status") in ("failed", "cancelled"):
            reason = reason or body["status"]
    elif isinstance(body.get("content"), dict):
        reply = body["content"]
    elif "role" not in body:
        reply = first(body, "message", "response") or as_dict(body.get("output")).get("message")
        reply = reply or (body if "content" in body else None)
        reason = "content_filter" if gemini.is_blocked(body) else reason
    found = read_messages(reply, "assistant", note)
    if isinstance(reason, str):
        found = found or [Message("assistant")]
        found[-1].finish_reason = reason
    if found and "candidates" in body:
        gemini.add_search(choice, found[-1])
    return found


def model_of(body: dict[str, Any]) -> str | None:
    name = first(body, "model", "modelVersion", "model_version", "modelId", "model_name", "model_id")
    return name if isinstance(name, str) else None


def error_in(body: dict[str, Any]) -> str | None:
    """The error that a body reports in place of a reply."""
    stated = body.get("error")
    if not isinstance(stated, dict):
        return as_text(stated) if stated else None
    if isinstance(stated.get("error"), dict):
        return error_in(stated)
    words = first(stated, "code", "type"), stated.get("message")
    return ": ".join(str(word) for word in words if word) or ("error" if stated else None)


def awaits_approval(raw: dict[str, Any]) -> bool:
    """Whether a response, an item or a UI message has a call that waits for a person."""
    items = [raw, *as_list(first(raw, "output", "parts"))]
    return any(
        as_dict(item).get("type") == openai_responses.APPROVAL_REQUEST or vercel.awaits_approval(item)
        for item in items
    )
