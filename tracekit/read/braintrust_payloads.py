"""Bring what Braintrust's integrations log as a model's input and output into the usual message shapes."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_list, first
from tracekit.read.base import has
from tracekit.read.transcript import Transcript
from tracekit.spans import usage
from tracekit.spans.messages import Message, read_message, read_messages

_RESULT_PARTS = ("tool-result", "tool-error")
_PYDANTIC_ROLES = {"system-prompt": "system", "user-prompt": "user", "retry-prompt": "user"}


def request(given: Any) -> Any:
    messages = as_list(given.get("messages") if isinstance(given, dict) else given)
    if any(map(_is_pydantic, messages)):
        return [message for each in messages for message in _from_pydantic(as_dict(each))]
    return given


def response(returned: Any) -> Any:
    if isinstance(returned, list) and returned and has(returned[0], "message") and "role" not in returned[0]:
        return {"choices": returned}
    if not isinstance(returned, dict):
        return returned
    for each in (returned, returned.get("response")):
        if _is_pydantic(each):
            return _from_pydantic(as_dict(each))
    if "role" not in returned and returned.keys() & {"finishReason", "toolCalls"}:
        return _reply_of_step(returned)
    return returned


def _is_pydantic(message: Any) -> bool:
    return has(message, "parts") and any(has(part, "part_kind") for part in as_list(message["parts"]))


def _from_pydantic(message: dict[str, Any]) -> list[dict[str, Any]]:
    found, said, calls = [], [], []
    for part in map(as_dict, as_list(message.get("parts"))):
        kind, content, name = str(part.get("part_kind")), part.get("content"), part.get("tool_name")
        if kind.endswith("tool-call"):
            calls.append({"id": part.get("tool_call_id"), "name": name, "args": part.get("args")})
        elif name:
            result = {
                "role": "tool",
                "tool_call_id": part.get("tool_call_id"),
                "name": name,
                "content": content,
            }
            found.append(result | ({"status": "error"} if kind == "retry-prompt" else {}))
        elif kind in _PYDANTIC_ROLES:
            found.append({"role": _PYDANTIC_ROLES[kind], "content": content})
        elif kind in ("text", "thinking"):
            said.append({"type": kind, kind: content})
    if said or calls:
        reason = message.get("finish_reason")
        found.append({"role": "assistant", "content": said, "tool_calls": calls, "finish_reason": reason})
    return found


def _reply_of_step(step: dict[str, Any]) -> dict[str, Any]:
    """One model call of the Vercel AI SDK, which has listed its parts under `content` since version 5."""
    reason = step.get("finishReason")
    reason = reason.get("unified") if isinstance(reason, dict) else reason
    parts = [part for part in as_list(step.get("content")) if as_dict(part).get("type") not in _RESULT_PARTS]
    content, calls = parts or first(step, "text", "object"), None if parts else step.get("toolCalls")
    return {"role": "assistant", "content": content, "toolCalls": calls, "finish_reason": reason}


def steps_of(returned: Any) -> list[dict[str, Any]]:
    """The model calls inside the result of the Vercel AI SDK's `generateText` or `streamText`."""
    steps = as_list(returned.get("steps")) if isinstance(returned, dict) else []
    marks = {"finishReason", "response", "toolCalls"}
    return steps if all(isinstance(step, dict) and step.keys() & marks for step in steps) else []


def write_steps(transcript: Transcript, given: Any, returned: dict[str, Any], model: str | None) -> None:
    asked = as_dict(given)
    system = [Message("system", asked["system"])] if isinstance(asked.get("system"), str) else []
    transcript.hear(system + read_messages(first(asked, "messages", "prompt") if asked else given))
    for step in steps_of(returned):
        said = as_dict(step.get("response"))
        if not step.keys() & {
            "content",
            "text",
            "toolCalls",
        }:  # Its messages repeat those of the steps before.
            replies = [
                each for each in as_list(said.get("messages")) if as_dict(each).get("role") == "assistant"
            ]
            reply = read_message(replies[-1], "assistant") if replies else None
        else:
            reply = read_message(_reply_of_step(step), "assistant")
        transcript.turn(
            reply, usage=usage.from_response(step.get("usage")), model=said.get("modelId") or model
        )
        results = [
            part for part in as_list(step.get("content")) if as_dict(part).get("type") in _RESULT_PARTS
        ]
        results = results or [
            {"type": "tool-result"} | as_dict(each) for each in as_list(step.get("toolResults"))
        ]
        if results and (answer := read_message({"role": "tool", "content": results})):
            transcript.add(answer)
