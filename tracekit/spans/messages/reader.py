"""Read messages in any shape. OpenAI's is the base, and the others are told from it here."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_list, as_text, first, parsed
from tracekit.spans.messages import blocks, genai, langchain, openai_responses, parts
from tracekit.spans.messages.model import Message, Note, Result, role_of, unanswered


def looks_like_message(value: Any) -> bool:
    """Whether a JSON value is a chat message, as opposed to a record that holds some."""
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return not value.keys() & {"messages", "run_id", "trace_id"}
    return ("from" in value and "value" in value) or langchain.is_message(value)


def read_messages(raw: Any, default_role: str = "user", note: Note | None = None) -> list[Message]:
    """Read a list of messages, one message or a bare text, any of them possibly as JSON text."""
    if type(raw) is str and (standard := genai.read(raw)) is not None:
        return standard
    value = parsed(raw)
    if isinstance(value, str):
        cut_off = value.lstrip().startswith(("[{", '{"'))
        return [] if cut_off or not value else [Message(default_role, value)]
    items = value if isinstance(value, list) else [value]
    return [message for item in items if (message := read_message(item, default_role, note))]


def read_message(raw: Any, default_role: str = "user", note: Note | None = None) -> Message | None:
    if not isinstance(raw, dict):
        if isinstance(raw, list) and len(raw) == 2 and (role := role_of(raw[0])):
            return Message(role, as_text(raw[1]))
        return Message(default_role, raw) if isinstance(raw, str) else None
    role = role_of(raw.get("role") or raw.get("from"))
    if role and type(text := raw.get("content")) is str:  # Most messages are no more than this.
        if len(raw) == 2 and role != "tool":
            return Message(role, text)
        if len(raw) == 3 and role == "tool" and type(call_id := raw.get("tool_call_id")) is str and call_id:
            return Message(role, results=[Result(text, call_id)])
    if role is None:
        kind = raw.get("type")
        if kind == "reasoning":
            return Message("assistant", reasoning=openai_responses.reasoning(raw))
        if isinstance(kind, str) and (role := parts.role_of_item(kind, raw)):
            item = Message(role)
            parts.read([raw], item, note)
            return item
        raw, role = langchain.unwrap(raw)
        if note and not role and isinstance(kind, str) and kind not in openai_responses.BOOKKEEPING:
            note(kind)
    message = Message(role or default_role)
    content = raw.get("parts")
    if content is None:
        content = raw.get("content")
    if content is None:
        content = first(raw, "contents", "text", "refusal", "value")
    if isinstance(content, list):
        parts.read(content, message, None if role == "tool" else note)
    else:
        message.text = as_text(content)
    _read_fields(raw, message)
    if message.role == "tool" and not message.results and not message.requests:
        _read_result(raw, content, message)
    elif message.results and not message.text and message.role == "user":
        message.role = "tool"
    return message


def _read_fields(raw: dict[str, Any], message: Message) -> None:
    """What OpenAI and Ollama put beside the content."""
    calls = raw.get("tool_calls") or raw.get("toolCalls")
    if calls and not (message.requests and unanswered(message)):
        ran = {request.id for request in message.requests}
        for call in as_list(calls):
            if isinstance(call, dict) and (request := blocks.request(call)).id not in ran:
                message.requests.append(request)
    if isinstance(raw.get("function_call"), dict) and not message.requests:
        message.requests.append(blocks.request(raw["function_call"]))
    if isinstance(name := raw.get("name"), str) and message.role != "tool":
        message.name = name or None
    if isinstance(reason := raw.get("finish_reason") or raw.get("stop_reason"), str):
        message.finish_reason = reason
    if isinstance(reasoning := raw.get("reasoning_content") or raw.get("thinking"), str):
        message.reasoning = reasoning
    if "additional_kwargs" in raw or "response_metadata" in raw or "invalid_tool_calls" in raw:
        langchain.read_fields(raw, message)


def _read_result(raw: dict[str, Any], content: Any, message: Message) -> None:
    """A tool's message whose content is the result itself."""
    if joined := as_list(raw.get("tool_responses")):  # AG2 answers parallel calls in one message.
        message.results, message.text = [blocks.result(as_dict(each)) for each in joined], None
        return
    if message.text is None and isinstance(content, list):
        if any(isinstance(part, dict) and part.get("type") == "tool-approval-response" for part in content):
            return
        message.text = as_text(content)  # Rows of data, not content blocks
    call_id = as_text(first(raw, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "id"))
    name = as_text(first(raw, "tool_name", "name", "toolName"))
    message.results.append(Result(message.text, call_id, name, blocks.stated_failure(raw)))
    message.text = None
