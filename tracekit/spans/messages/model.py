"""The one message type, with its tool requests and results."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import msgspec

Note = Callable[[str], None]  # is given the type of each part that was not understood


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
            fields = {
                "type": "tool_call",
                "id": request.id,
                "name": request.name,
                "arguments": request.arguments,
            }
            parts.append(fields if request.id and request.arguments is not None else _present(fields))
        for result in self.results:
            fields = {"id": result.id, "name": result.name, "response": result.text}
            parts.append({"type": "tool_call_response"} | _present(fields | {"is_error": result.failed}))
        message = {"role": self.role, "parts": parts}
        if self.name is not None:
            message["name"] = self.name
        if self.finish_reason is not None:
            message["finish_reason"] = self.finish_reason
        return message


_ROLES = {
    name: role
    for role, names in {
        "system": "system developer _system_prompt",
        "user": "user human customer",
        "assistant": "assistant ai model agent bot chatbot gpt chatgpt tool-call tool_call function_call",
        "tool": "tool function tool-response tool_response tool_result toolresult function_response"
        " observation ipython",
    }.items()
    for name in names.split()
}


def role_of(name: Any) -> str | None:
    if not isinstance(name, str):
        return None
    return _ROLES.get(name) or _ROLES.get(name.strip().lower().removesuffix("chunk").removesuffix("message"))


def add_text(message: Message, text: str) -> None:
    message.text = text if message.text is None else f"{message.text}\n{text}"


def add_reasoning(message: Message, text: str | None) -> None:
    message.reasoning = "\n".join(filter(None, (message.reasoning, text))) or None


def unanswered(reply: Message) -> list[Request]:
    """The calls that the application has to run. The provider ran those whose result is in the reply."""
    waiting = list(reply.requests)
    for result in reply.results:
        fitting = (r for r in waiting if (r.id == result.id if result.id else r.name == result.name))
        if request := next(fitting, None):
            waiting.remove(request)
    return waiting


def drop_resumed(reply: Message, awaited: Collection[str | None]) -> None:
    """Keep only the result of a call that an earlier reply asked for, and that waited for approval."""
    resumed = {result.id for result in reply.results if result.id and result.id in awaited}
    reply.requests = [request for request in reply.requests if request.id not in resumed]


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


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
