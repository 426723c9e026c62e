"""One message type, read from the shapes that providers, frameworks and conventions use."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from tracekit.core.jsontext import as_dict, as_list, as_text, dumps, first, parsed


class Request(msgspec.Struct, gc=False):
    """A model's request for a tool call.

    Args:
        name: The tool's name.
        id: The call id, which matches the request with its `Result`.
        arguments: Any JSON value, or None if not recorded.

    Example:
        Request("track", "c1", {"order": 7})
    """

    name: str
    id: str | None = None
    arguments: Any = None


class Result(msgspec.Struct, gc=False):
    """The result of a tool call.

    Args:
        text: What the tool returned, or None if not recorded.
        id: The call id of the `Request`.
        name: The tool's name, for matching when there is no id.
        failed: Whether the call failed. With None, tracekit judges by the text.

    Example:
        Result("no such order", "c1", failed=True)
    """

    text: str | None
    id: str | None = None
    name: str | None = None
    failed: bool | None = None


class Message(msgspec.Struct, gc=False):
    """One chat message.

    Args:
        role: "system", "user", "assistant" or "tool".
        text: Its text, or None if not recorded.
        requests: The tool calls that an assistant's message asks for.
        results: The tool results that it carries.
        name: The speaker, such as an agent's name.
        finish_reason: Why the model stopped, such as "stop" or "length".
        reasoning: The model's reasoning text.

    Example:
        Message("assistant", "Let me check.", [Request("track", "c1", {"order": 7})])
    """

    role: str
    text: str | None = None
    requests: list[Request] = []
    results: list[Result] = []
    name: str | None = None
    finish_reason: str | None = None
    reasoning: str | None = None

    def to_genai(self) -> dict[str, Any]:
        """The message as the GenAI conventions spell it."""
        parts: list[dict[str, Any]] = []
        if self.reasoning:
            parts.append({"type": "reasoning", "content": self.reasoning})
        if self.text is not None:
            parts.append({"type": "text", "content": self.text})
        for request in self.requests:
            fields = {"id": request.id, "name": request.name, "arguments": request.arguments}
            parts.append({"type": "tool_call"} | _present(fields))
        for result in self.results:
            fields = {"id": result.id, "name": result.name, "response": result.text}
            parts.append({"type": "tool_call_response"} | _present(fields | {"is_error": result.failed}))
        extras = {"name": self.name, "finish_reason": self.finish_reason}
        return {"role": self.role, "parts": parts} | _present(extras)


_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "bot", "gpt", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response", "tool_result", "ipython"), "tool"),
}
_REQUEST_TYPES = frozenset(
    (
        "tool_call",
        "tool_use",
        "tool-call",
        "function_call",
        "custom_tool_call",
        "server_tool_use",
        "server_tool_call",
        "mcp_tool_use",
    )
)
_RESULT_ENDINGS = ("call_response", "tool_result", "tool-result", "call_output")
_MEDIA_TYPES = frozenset(
    ("image", "image_url", "input_image", "input_audio", "audio", "file", "document", "blob", "uri")
)


def role_of(name: Any) -> str | None:
    if not isinstance(name, str):
        return None
    return _ROLES.get(name) or _ROLES.get(name.strip().lower().removesuffix("chunk").removesuffix("message"))


def looks_like_message(value: Any) -> bool:
    """Whether a JSON value is a chat message, as opposed to a record that holds some."""
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return not value.keys() & {"messages", "run_id", "trace_id"}
    return "from" in value and "value" in value


def read_messages(raw: Any, default_role: str = "user") -> list[Message]:
    """Read a list of messages, one message or a bare text, any of them possibly as JSON text."""
    if type(raw) is str and (standard := _read_standard(raw)) is not None:
        return standard
    value = parsed(raw)
    if isinstance(value, str):
        cut_off = value.lstrip().startswith(("[{", '{"'))
        return [] if cut_off or not value else [Message(default_role, value)]
    items = value if isinstance(value, list) else [value]
    return [message for item in items if (message := read_message(item, default_role))]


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


def _read_standard(raw: str) -> list[Message] | None:
    """A typed fast path for text and tool parts in the GenAI conventions. None for any other shape."""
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


def read_message(raw: Any, default_role: str = "user") -> Message | None:
    if not isinstance(raw, dict):
        if isinstance(raw, list) and len(raw) == 2 and (role := role_of(raw[0])):
            return Message(role, as_text(raw[1]))
        return Message(default_role, raw) if isinstance(raw, str) else None
    role = role_of(raw.get("role") or raw.get("from"))
    if role is None:
        kind = raw.get("type")
        if isinstance(kind, str) and (kind in _REQUEST_TYPES or kind.endswith(_RESULT_ENDINGS)):
            raw, role = {"parts": [raw]}, "assistant" if kind in _REQUEST_TYPES else "tool"
        elif kind == "reasoning":
            return Message("assistant", reasoning=content_text(raw.get("summary")))
        else:
            raw, role = _unwrap_langchain(raw)
    message = Message(role or default_role)
    content = raw.get("parts")
    if content is None:
        content = raw.get("content")
    if content is None:
        content = first(raw, "contents", "text", "refusal", "value")
    if isinstance(content, list):
        _read_parts(content, message)
    else:
        message.text = as_text(content)
    _read_fields(raw, message)
    if message.role == "tool" and not message.results and not message.requests:
        call_id = as_text(first(raw, "tool_call_id", "tool_use_id", "call_id", "id"))
        name = as_text(first(raw, "tool_name", "name"))
        message.results.append(Result(message.text, call_id, name, _stated_failure(raw)))
        message.text = None
    elif message.results and not message.text and message.role == "user":
        message.role = "tool"
    return message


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
    return f"[{kind}]" if isinstance(kind, str) and kind in _MEDIA_TYPES else None


def _unwrap_langchain(raw: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    inner = first(raw, "kwargs", "data")
    inner = inner if isinstance(inner, dict) else raw
    path = raw.get("id")
    class_name = path[-1] if isinstance(path, list) and path else None
    return inner, role_of(raw.get("type")) or role_of(inner.get("type")) or role_of(class_name)


def _read_fields(raw: dict[str, Any], message: Message) -> None:
    """What OpenAI and Ollama put beside the content."""
    if "tool_calls" in raw and not message.requests:
        calls = as_list(raw["tool_calls"])
        message.requests.extend(_request(call) for call in calls if isinstance(call, dict))
    if isinstance(raw.get("function_call"), dict) and not message.requests:
        message.requests.append(_request(raw["function_call"]))
    if isinstance(name := raw.get("name"), str) and message.role != "tool":
        message.name = name or None
    if isinstance(reason := raw.get("finish_reason") or raw.get("stop_reason"), str):
        message.finish_reason = reason
    if isinstance(reasoning := raw.get("reasoning_content") or raw.get("thinking"), str):
        message.reasoning = reasoning


def _read_parts(parts: list[Any], message: Message) -> None:
    texts: list[str] = []
    for part in parts:
        if not isinstance(part, dict):
            texts.append(as_text(part) or "")
            continue
        kind = part.get("type")
        if not isinstance(kind, str):  # Bedrock and Gemini name a part by its key.
            if isinstance(call := first(part, "toolUse", "function_call", "functionCall"), dict):
                kind, part = "tool_call", call
            elif isinstance(
                answer := first(part, "toolResult", "function_response", "functionResponse"), dict
            ):
                kind, part = "tool_result", answer
            else:
                kind = "reasoning" if part.get("thought") else "text"
        if kind in _REQUEST_TYPES:
            message.requests.append(_request(part))
        elif kind.endswith(_RESULT_ENDINGS):
            message.results.append(_result(part))
        elif kind in ("reasoning", "thinking"):
            message.reasoning = as_text(first(part, "content", "thinking", "text"))
        elif kind in _MEDIA_TYPES:
            texts.append(f"[{kind}]")
        elif isinstance(text := part.get("content", part.get("text", part.get("refusal"))), str):
            texts.append(text)
    if texts:
        message.text = "\n".join(texts)


def _request(call: dict[str, Any]) -> Request:
    inner = call.get("function") or call.get("custom")
    name = inner if isinstance(inner, str) else None
    inner = inner if isinstance(inner, dict) else call
    return Request(
        as_text(name or first(inner, "name", "toolName", "tool_name")) or "unknown",
        as_text(first(call, "call_id", "id", "toolUseId", "toolCallId")),
        parsed(first(inner, "arguments", "input", "args", "parameters")),
    )


def _result(part: dict[str, Any]) -> Result:
    key = next((k for k in ("response", "result", "content", "output") if part.get(k) is not None), "")
    value, failed = part.get(key), _stated_failure(part)
    if isinstance(value, dict) and value.get("type") in ("error-text", "error-json", "execution-denied"):
        value, failed = first(value, "value", "reason") or value["type"], True
    return Result(
        content_text(value),
        as_text(first(part, "call_id", "tool_use_id", "tool_call_id", "toolUseId", "toolCallId", "id")),
        as_text(first(part, "name", "toolName")),
        failed,
    )


def _stated_failure(raw: dict[str, Any]) -> bool | None:
    if raw.get("is_error") or raw.get("isError") or raw.get("error") or raw.get("status") == "error":
        return True
    return None


def read_response(response: Any) -> list[Message]:
    """The reply in a whole response body: OpenAI Chat or Responses, Anthropic, Ollama or Gemini."""
    body = as_dict(response)
    reason = first(body, "stop_reason", "done_reason", "finish_reason", "stopReason")
    reply: Any = body
    if choices := as_list(first(body, "choices", "candidates")):
        reply = as_dict(choices[0])
        reason = first(reply, "finish_reason", "finishReason")
        reply = first(reply, "message", "content", "text")
    elif isinstance(body.get("output"), list):
        reply, reason = body["output"], as_dict(body.get("incomplete_details")).get("reason")
    elif isinstance(body.get("content"), dict):
        reply = body["content"]
    elif "role" not in body:
        reply = first(body, "message", "response") or as_dict(body.get("output")).get("message")
        reply = reply or (body if "content" in body else None)
    found = read_messages(reply, "assistant")
    if found and isinstance(reason, str):
        found[-1].finish_reason = reason
    return found


def as_one(replies: list[Message]) -> Message | None:
    """Join the items of one model response into one message."""
    if len(replies) < 2:
        return replies[0] if replies else None
    return Message(
        "assistant",
        "\n".join(m.text for m in replies if m.text) or None,
        [request for m in replies for request in m.requests],
        [result for m in replies for result in m.results],
        replies[0].name,
        next((m.finish_reason for m in reversed(replies) if m.finish_reason), None),
        "\n".join(m.reasoning for m in replies if m.reasoning) or None,
    )


def read_tools(raw: Any) -> list[dict[str, Any]]:
    """A tool catalogue as `{name, description, parameters}` objects; the last two where known."""
    tools: list[dict[str, Any]] = []
    for item in as_list(raw):
        item = parsed(item)
        if isinstance(item, str):
            tools.append({"name": item})
        elif isinstance(item, dict):
            if nested := first(item, "function_declarations", "functionDeclarations"):
                tools += read_tools(nested)
                continue
            inner = as_dict(first(item, "function", "toolSpec")) or item
            schema = as_dict(
                first(inner, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
            )
            if isinstance(name := first(inner, "name", "type"), str):
                fields = {"description": inner.get("description"), "parameters": schema.get("json", schema)}
                tools.append({"name": name} | {key: value for key, value in fields.items() if value})
    return tools


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
