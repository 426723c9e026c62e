"""The Vercel AI SDK's UI messages, and the tool outputs of its model messages."""

from __future__ import annotations

import itertools
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_list, as_text, first
from tracekit.spans.messages import blocks
from tracekit.spans.messages.model import Message, Result

STEP_START = "step-start"
_FAILED_OUTPUTS = ("error-text", "error-json", "execution-denied")
_DENIED = "The call was not approved."


def tool_call_in(part: Any) -> dict[str, Any] | None:
    """The call that a UI part holds together with its state and result."""
    if not isinstance(part, dict):
        return None
    kind = str(part.get("type"))
    if kind == "tool-invocation":  # SDK 4
        return as_dict(part.get("toolInvocation")) or part
    if kind == "dynamic-tool":
        return part
    is_named = kind.startswith("tool-") and "state" in part
    return {"toolName": kind.removeprefix("tool-")} | part if is_named else None


def read_call(call: dict[str, Any], message: Message) -> None:
    request = blocks.request(call)
    if request.arguments is None:
        request.arguments = call.get("rawInput")
    message.requests.append(request)
    state, approval = call.get("state"), as_dict(call.get("approval"))
    if state == "output-error":
        text, failed = as_text(call.get("errorText")), True
    elif state == "output-denied" or approval.get("approved") is False:
        text, failed = as_text(approval.get("reason")) or _DENIED, True
    elif state in ("output-available", "result") or (state is None and call.keys() & {"result", "output"}):
        if call.get("preliminary"):
            return
        text, failed = blocks.content_text(call.get("output", call.get("result"))), None
    else:
        return
    message.results.append(Result(text, request.id, request.name, failed))


def read_output(output: Any, result: Result) -> None:
    """Unwrap the typed output of a `tool-result` part."""
    if not isinstance(output, dict):
        return
    kind = output.get("type")
    if kind in _FAILED_OUTPUTS:
        result.text, result.failed = as_text(first(output, "value", "reason")) or _DENIED, True
    elif kind in ("text", "json", "content") and "value" in output:
        result.text = blocks.content_text(output["value"])


def awaits_approval(part: Any) -> bool:
    return (tool_call_in(part) or {}).get("state") == "approval-requested"


def steps(raw: dict[str, Any]) -> list[list[Any]] | None:
    """The parts of each model call in an assistant's UI message. None for any other message."""
    raw = raw["content"] if isinstance(raw.get("content"), dict) else raw  # Mastra stores it one level down.
    parts = as_list(raw.get("parts"))
    is_marked = any(as_dict(part).get("type") == STEP_START for part in parts)
    if not any(map(tool_call_in, parts)) and (calls := as_list(raw.get("toolInvocations"))):
        return _steps_of_invocations(list(map(as_dict, calls)), raw.get("content"))
    if not is_marked and not any(map(tool_call_in, parts)):
        return None
    found: list[list[Any]] = [[]]
    last_call: dict[str, Any] | None = None
    for part in parts:
        kind, call = as_dict(part).get("type"), tool_call_in(part)
        if kind == STEP_START or (not is_marked and last_call and _follows(last_call, kind, call)):
            found.append([])
            last_call = None
        if kind != STEP_START and not str(kind).startswith(("data-", "source")):
            found[-1].append(part)
        if call and not call.get("providerExecuted"):
            last_call = call
    return [step for step in found if step]


def _follows(last_call: dict[str, Any], kind: Any, call: dict[str, Any] | None) -> bool:
    """Without step marks, words after a call come from the next model call."""
    return call.get("step") != last_call.get("step") if call else kind in ("text", "reasoning")


def _steps_of_invocations(calls: list[dict[str, Any]], text: Any) -> list[list[Any]]:
    grouped = itertools.groupby(calls, lambda call: as_count(call.get("step")))
    found: list[list[Any]] = [
        [{"type": "tool-invocation", "toolInvocation": call} for call in group] for _, group in grouped
    ]
    if text and isinstance(text, str):
        if calls[-1].keys() & {"result", "output"}:
            found.append([])
        found[-1].insert(0, {"type": "text", "text": text})
    return found
