"""The items of OpenAI's Responses API, other than messages and plain function calls."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_list, as_text, first, parsed
from tracekit.spans.messages import blocks
from tracekit.spans.messages.model import Message, Request, Result

APPROVAL_REQUEST = "mcp_approval_request"
_APPROVAL_RESPONSE = "mcp_approval_response"
BOOKKEEPING = frozenset(
    (
        "mcp_list_tools",
        "item_reference",
        "compaction",
        "compaction_trigger",
        "additional_tools",
        "configuration_update",
        "current_time_reminder",
        "reasoning_deadline",
    )
)
# These hold their own result. The status of any other call only says that the model finished writing it.
_HOSTED = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
)
_NOT_TOOLS = ("llm", "model", "api")  # Event logs name a request to a model so.
_ARGUMENT_KEYS = ("arguments", "action", "actions", "operation", "queries", "code", "revised_prompt")
_NOT_ARGUMENTS = ("type", "id", "call_id", "status", "execution", "caller", "created_by", "result", "error")


def is_call(kind: str, item: dict[str, Any]) -> bool:
    if kind in _HOSTED or kind == APPROVAL_REQUEST:
        return True
    is_named_so = kind == "program" or (kind.endswith("_call") and not kind.startswith(_NOT_TOOLS))
    return is_named_so and "call_id" in item


def is_output(kind: str) -> bool:
    return kind.endswith("_call_output") or kind in (
        _APPROVAL_RESPONSE,
        "tool_search_output",
        "program_output",
    )


def read_call(kind: str, item: dict[str, Any], message: Message) -> None:
    name = as_text(item.get("name")) or kind.removesuffix("_call")
    # An approved call has the id of its approval request, so that the two are one call.
    call_id = as_text(first(item, "approval_request_id", "call_id", "id"))
    message.requests.append(Request(name, call_id, _arguments(item)))
    if kind not in _HOSTED:
        return
    status, error = item.get("status"), item.get("error")
    output = first(item, "output", "outputs", "results")
    if kind == "image_generation_call" and item.get("result"):
        output = "[image]"
    if error or status in ("failed", "incomplete"):
        said = first(as_dict(error), "message", "content") or error or output or status
        message.results.append(Result(blocks.content_text(said), call_id, name, True))
    elif status == "completed" or output is not None:
        message.results.append(Result(blocks.content_text(output), call_id, name))


def read_output(kind: str, item: dict[str, Any], message: Message) -> None:
    if kind == _APPROVAL_RESPONSE:
        if item.get("approve") is False:
            reason = as_text(item.get("reason")) or "The call was not approved."
            message.results.append(Result(reason, as_text(item.get("approval_request_id")), None, True))
        return
    result = blocks.result(item)
    if kind == "computer_call_output":
        result.text = "[image]"
    elif kind == "tool_search_output":
        result.text = as_text([first(as_dict(tool), "name", "type") for tool in as_list(item.get("tools"))])
    elif kind == "shell_call_output":
        outcomes = [as_dict(as_dict(each).get("outcome")) for each in as_list(item.get("output"))]
        if any(outcome.get("exit_code") or outcome.get("type") == "timeout" for outcome in outcomes):
            result.failed = True
    if item.get("status") == "failed":
        result.failed = True
    message.results.append(result)


def reasoning(item: dict[str, Any]) -> str | None:
    return blocks.content_text(item.get("summary") or item.get("content") or item.get("text") or None)


def _arguments(item: dict[str, Any]) -> Any:
    key = next((key for key in _ARGUMENT_KEYS if item.get(key) is not None), None)
    if key is None:
        return {name: value for name, value in item.items() if name not in _NOT_ARGUMENTS} or None
    return parsed(item[key]) if key == "arguments" or isinstance(item[key], dict) else {key: item[key]}
