"""Convert the steps that Langfuse, LangSmith and MLflow record into span attributes."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_bool, as_dict, as_float, as_id, as_list, as_text, dumps, first, parsed
from tracekit.read.exports import present
from tracekit.spans import attrs, usage, verdicts
from tracekit.spans.messages import (
    Message,
    as_one,
    content_text,
    read_message,
    read_messages,
    read_response,
    read_tools,
)

KIND = "openinference.span.kind"
_SCORE_NAMES = ("score", "reward", "correctness", "accuracy")


def step(kind: str, given: Any, returned: Any) -> dict[str, Any]:
    """Attributes for a step that is not a model or tool call. `kind` is OpenInference's, such as CHAIN."""
    return present({KIND: kind or None, "input.value": as_text(given), "output.value": as_text(returned)})


def tool_call(name: str, given: Any, returned: Any, call_id: Any = None) -> dict[str, Any]:
    answer = as_dict(returned)
    inner = as_dict(answer.get("kwargs")) or answer
    if "tool_call_id" in inner:  # LangChain's ToolMessage, which `core.content` unwraps
        call_id = call_id or inner["tool_call_id"]
    elif isinstance(answer.get("content"), list) and answer.keys() == {"content"}:
        returned = content_text(answer["content"])
    identity = {attrs.OPERATION: "execute_tool", attrs.TOOL_NAME: name or None, attrs.CALL_ID: as_id(call_id)}
    return step("", given, returned) | present(identity)


def model_call(
    given: Any,
    returned: Any,
    *,
    model: Any = None,
    provider: Any = None,
    tokens: usage.Usage | None = None,
    cost: Any = None,
    tools: Any = None,
) -> dict[str, Any]:
    """Attributes for a model call. Messages in an unknown shape are kept as they are."""
    request, response = as_dict(given), as_dict(returned)
    prompt, offered = _prompt(parsed(given))
    reply = _reply(parsed(returned))
    tokens = tokens or usage_in(response)
    catalogue = read_tools(tools or request.get("tools") or offered)
    values = {
        attrs.OPERATION: "chat",
        attrs.REQUEST_MODEL: _name(model) or _name(request.get("model")),
        attrs.RESPONSE_MODEL: _name(response.get("model")),
        attrs.PROVIDER: _name(provider),
        attrs.INPUT_MESSAGES: dumps([message.to_genai() for message in prompt]) if prompt else None,
        attrs.OUTPUT_MESSAGES: dumps([reply.to_genai()]) if reply else None,
        attrs.TOOL_DEFINITIONS: dumps(catalogue) if catalogue else None,
        attrs.COST: as_float(cost) or None,
    }
    rest = step("", None if prompt else given or None, None if reply else returned or None)
    return rest | present(values) | (tokens.attributes() if tokens else {})


def usage_in(response: dict[str, Any]) -> usage.Usage | None:
    """The usage in a provider's response or LangChain's result, which states it up to three times."""
    message = _fields(_generation(response).get("message"))
    places = (
        response.get("usage_metadata"),
        message.get("usage_metadata"),
        first(as_dict(response.get("llm_output")), "token_usage", "usage"),
        as_dict(response.get("llmOutput")).get("tokenUsage"),
        response.get("usage"),
    )
    whole = (usage.from_body(each) for each in (message, response) if each)
    found = list(filter(None, (*map(usage.from_response, places), *whole)))
    for other in found[1:]:
        found[0].fill_from(other)
    return found[0] if found else None


def identity(metadata: dict[str, Any]) -> dict[str, Any]:
    """The task, variant and conversation, under the names that applications usually give them."""
    names = {
        attrs.TASK_ID: ("task_id", "task.id", "taskId"),
        attrs.VARIANT: ("variant",),
        attrs.CONVERSATION_ID: ("session_id", "thread_id", "conversation_id"),
    }
    found = {key: first(metadata, *spellings) for key, spellings in names.items()}
    return {key: as_id(value) for key, value in found.items() if isinstance(value, str | int | float)}


def outcome(scores: dict[str, Any]) -> dict[str, Any]:
    """Store each score as a tag. Only known names count as the outcome: a high "toxicity" is not a success."""
    values: dict[str, Any] = {}
    for name, value in sorted(scores.items()):
        values |= verdicts.as_attributes(verdicts.of_score(name, value))
        word = value if isinstance(value, str) else None
        verdict = as_bool(value)
        number = as_float(value) if verdict is None else float(verdict)
        if number is None and not (word and word.isidentifier() and len(word) <= 40):
            continue  # Free text is content, which has no place in a tag.
        values[f"{attrs.TAG_PREFIX}score.{name}"] = word if number is None else number
        if name.lower() in _SCORE_NAMES and number is not None:
            values[attrs.SCORE] = number
    return values


def _name(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def _prompt(given: Any) -> tuple[list[Message], list[Any]]:
    """The messages, and the tool definitions that Langfuse lists among them."""
    system = None
    if isinstance(given, dict) and "role" not in given:
        system = first(given, "system", "instructions") or as_dict(given.get("config")).get(
            "system_instruction"
        )
        given = first(given, "messages", "contents", "input", "prompts", "prompt")
    if isinstance(given, list) and len(given) == 1 and isinstance(given[0], list):
        given = given[0] if all(isinstance(item, dict) for item in given[0]) else given
    items = given if isinstance(given, list) else [given]
    offered = [item["content"] for item in items if _is_definition(item)]
    messages = [m for item in items if not _is_definition(item) for m in _messages(item, "user")]
    if system and messages:
        messages.insert(0, Message("system", content_text(system)))
    return messages, offered


def _is_definition(item: Any) -> bool:
    if not isinstance(item, dict) or item.get("role") != "tool" or "tool_call_id" in item:
        return False
    return isinstance(item.get("content"), dict) and bool(
        item["content"].keys() & {"function", "input_schema"}
    )


def _reply(returned: Any) -> Message | None:
    if not isinstance(returned, dict):
        items = returned if isinstance(returned, list) else [returned]
        return as_one([message for item in items for message in _messages(item, "assistant")])
    if generation := _generation(returned):
        reply = as_one(_messages(first(generation, "message", "text"), "assistant"))
        stated = as_dict(_fields(generation.get("message")).get("response_metadata"))
        stated |= as_dict(first(generation, "generation_info", "generationInfo"))
        if reply:
            reply.finish_reason = _name(first(stated, "finish_reason", "stop_reason", "done_reason"))
        return reply
    if returned.keys() & {"role", "tool_calls", "lc"}:
        return as_one(_messages(returned, "assistant"))
    if found := read_response(returned):
        return as_one(found)
    if messages := as_list(returned.get("messages")):
        return as_one(_messages(messages[-1], "assistant"))
    inner = first(returned, "output", "outputs", "completion", "text")
    return None if inner is None else _reply(inner)


def _generation(response: dict[str, Any]) -> dict[str, Any]:
    """The first generation of LangChain's result, which is a list of lists."""
    found = as_list(response.get("generations"))
    return as_dict(next(iter(as_list(found[0])), found[0])) if found else {}


def _fields(message: Any) -> dict[str, Any]:
    return as_dict(as_dict(message).get("kwargs")) or as_dict(message)


def _messages(raw: Any, role: str) -> list[Message]:
    if not isinstance(raw, dict):
        return read_messages([raw], role) if raw else []
    if calls := as_dict(raw.get("additional_kwargs")).get("tool_calls"):
        raw = raw | {"tool_calls": raw.get("tool_calls") or calls}
    elif isinstance(raw.get("content"), str) and "tool_call_id" not in raw and _are_calls(raw["content"]):
        raw = raw | {"role": "assistant", "content": None, "tool_calls": raw["content"]}
    message = read_message(raw, role)
    return [message] if message else []


def _are_calls(content: str) -> bool:
    """Koog writes a model's tool requests as the text of its message."""
    calls = as_list(content) if '"function"' in content else []
    return bool(calls) and all(isinstance(call, dict) and call.keys() >= {"function", "id"} for call in calls)
