"""Where each convention keeps a span's messages, tool arguments, results and tool catalogue."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import Any

from tracekit.core.jsontext import as_dict, as_list, as_text, first, parsed
from tracekit.spans import attrs
from tracekit.spans.flattened import HIDDEN as HIDDEN
from tracekit.spans.flattened import Inputs, unflatten
from tracekit.spans.messages import (
    Message,
    Request,
    Result,
    as_one,
    content_text,
    read_message,
    read_messages,
    read_response,
    read_tools,
)
from tracekit.spans.span import Event, Span

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
LITELLM_RAW = "raw_gen_ai_request"  # the span with a provider's request and response, as Python literals
LITELLM_CALL = (
    "gen_ai.completion.0.function_call.name"  # LiteLLM leaves tool calls out of the output messages
)
LLAMAINDEX_STEP = ".run_agent_step"
_LLAMAINDEX_AGENT = re.compile(r"current_agent_name='([^']{1,100})'\)\"\}$")
_ADK_WAIT = "This tool call requires confirmation"
_PYDANTIC_AI_WAIT = re.compile(r'\{"calls": ?\[(?:\], ?"approvals": ?\[)?\{"tool_name"')
_KIND_KEYS = (attrs.OPERATION, "openinference.span.kind", "traceloop.span.kind", "ai.operationId")
_ARGUMENT_KEYS = (
    attrs.CALL_ARGUMENTS,
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "gen_ai.tool.args",
    "ai.toolCall.args",
    "input.value",
    "traceloop.entity.input",
)
_RESULT_KEYS = (
    attrs.CALL_RESULT,
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "gen_ai.output",
    "ai.toolCall.result",
    "output.value",
    "traceloop.entity.output",
)
# Attributes that nothing here reads. One that is missing from the list only costs time.
_WORDLESS = re.compile(
    r"gen_ai\.(?:operation\.name|system|provider\.name|conversation\.id|output\.type|(?:request|response|usage)\..*"
    r"|(?:agent|workflow)\.(?:name|id|version)|tool\.(?:name|type|status|call\.id))"
    r"|llm\.(?:model_name|provider|system|token_count\..*)|openinference\.span\.kind|tool\.(?:name|id)"
    r"|(?:error|server|session|user|http|url|code|thread|tracekit\.tag)\..*"
)
_STANDARD = frozenset(
    (
        *(attrs.INPUT_MESSAGES, attrs.OUTPUT_MESSAGES, attrs.CALL_ARGUMENTS, attrs.CALL_RESULT),
        *(attrs.INDEX, attrs.COST, attrs.TOOL_FAILED),
    )
)


def has_no_content(keys: Iterable[str]) -> bool:
    """Whether attributes with these names cannot hold messages, tool arguments, results or tool definitions."""
    return all(map(_WORDLESS.fullmatch, keys))


def has_only_standard_content(keys: Iterable[str]) -> bool:
    """Whether the only content under these names is GenAI's messages, arguments and result."""
    return has_no_content(key for key in keys if key not in _STANDARD)


def anywhere(span: Span, key: str) -> Any:
    """An attribute of the span, or else of one of its events."""
    value = span.attributes.get(key)
    if value is None:
        for event in span.events:
            if key in event.attributes:
                return event.attributes[key]
    return value


def input_messages(span: Span, inputs: Inputs | None = None) -> list[Message]:
    """What a model or an agent was given. Pass the same `inputs` for the calls of one run, to save time."""
    values = span.attributes
    if (standard := anywhere(span, attrs.INPUT_MESSAGES)) is not None:
        return read_messages(standard)
    if attrs.CONTENT_DROPPED in values:
        return read_messages(values.get(attrs.KEPT_INPUT)) or _event_messages(span)
    inputs = inputs or Inputs()
    if flat := inputs.read(values, "llm.input_messages.") or inputs.read(values, "gen_ai.prompt."):
        return flat
    if from_events := _event_messages(span):
        return from_events
    if span.name == LITELLM_RAW:
        return read_messages(raw_field(span, "messages"))
    request = parsed(anywhere(span, "gen_ai.prompt"))
    request = request or parsed(
        first(values, "gcp.vertex.agent.llm_request", "ai.prompt.messages", "input.value")
    )
    if isinstance(request, dict):
        request = first(request, "messages", "contents", "input", "task", "prompt")
    if isinstance(request, list) and len(request) == 1 and isinstance(request[0], list):
        request = request[0] if all(isinstance(item, dict) for item in request[0]) else request
    return [] if request in HIDDEN else read_messages(request)


def output_message(span: Span) -> Message | None:
    """A model's reply. Without content this may still hold the names of the tools it asked for."""
    values = span.attributes
    raw = values.get(attrs.OUTPUT_MESSAGES) or anywhere(span, attrs.OUTPUT_MESSAGES)
    if raw is None:
        raw = (
            values.get(attrs.KEPT_OUTPUT)
            or unflatten(values, "llm.output_messages.")
            or unflatten(values, "gen_ai.completion.")
        )
    if raw:
        found = read_messages(raw, "assistant")
        if LITELLM_CALL in values and found and not any(message.requests for message in found):
            found[0].requests = _numbered_calls(values)
        if len(found) == 1:
            return found[0]
        if sum(m.finish_reason is not None for m in found) > 1 and values.get("gen_ai.request.choice.count"):
            found = found[:1]  # Alternative choices, of which the application uses one.
        return as_one([m for m in found if m.role == "assistant"] or found)
    reply = _choice(span) or (None if attrs.CONTENT_DROPPED in values else as_one(_raw_reply(span)))
    if reply is None and attrs.TOOL_REQUESTS in values:
        calls = map(as_dict, as_list(values[attrs.TOOL_REQUESTS]))
        return Message(
            "assistant", requests=[Request(str(c.get("name")), as_text(c.get("id"))) for c in calls]
        )
    return reply


def is_tool(span: Span) -> bool:
    """Whether a span is a tool call under any convention. Telling every role apart is `derive`'s job."""
    values = span.attributes
    kinds = (values.get(key) for key in _KIND_KEYS)
    if any(str(kind).lower() in ("execute_tool", "tool", "ai.toolcall") for kind in kinds if kind):
        return True
    return attrs.OPERATION not in values and (
        attrs.TOOL_NAME in values or span.name.startswith("execute_tool")
    )


def says_it_waits(span: Span) -> bool:
    """Whether the result of an ADK tool or a Pydantic AI agent is a request for approval."""
    values = span.attributes
    result = first(values, "final_result", attrs.CALL_RESULT, "gcp.vertex.agent.tool_response")
    if not isinstance(result, str) or not result.startswith("{"):
        return attrs.KEPT_WAIT in values
    return _ADK_WAIT in result[:80] or bool(_PYDANTIC_AI_WAIT.match(result))


def llamaindex_agent(span: Span) -> str | None:
    """The agent that took a step of a LlamaIndex workflow."""
    given = span.attributes.get("input.value") if span.name.endswith(LLAMAINDEX_STEP) else None
    found = _LLAMAINDEX_AGENT.search(given[-140:]) if isinstance(given, str) else None
    return found[1] if found else as_text(span.attributes.get(attrs.KEPT_AGENT))


def raw_field(span: Span, name: str) -> Any:
    """A field of the request or response on LiteLLM's raw span, which has it as `llm.PROVIDER.NAME`."""
    found = (value for key, value in span.attributes.items() if key.split(".")[::2] == ["llm", name])
    value = next(found, None)
    return _literal(value, 2_000_000) if isinstance(value, str) and value.startswith(("[", "{")) else value


def is_chain_step(span: Span) -> bool:
    """Whether a span is an internal step of a chain. tracekit never reads its input or output."""
    return (
        span.attributes.get("openinference.span.kind") == "CHAIN"
        or span.attributes.get(attrs.OPERATION) == "execute_task"
    )


def tool_arguments(span: Span) -> Any:
    if attrs.CONTENT_DROPPED in span.attributes:
        return parsed(span.attributes.get(attrs.CALL_ARGUMENTS))
    value = parsed(first(span.attributes, *_ARGUMENT_KEYS))
    if value in HIDDEN or (value == {} and _is_blanked(span)):
        return None
    if value is None:
        events = (e for e in span.events if e.name == "gen_ai.tool.message")
        return next((parsed(event.attributes.get("content")) for event in events), None)
    if isinstance(value, dict):
        if "input_str" in value:  # OpenLLMetry's envelope for LangChain
            return value.get("inputs") or _literal(value["input_str"])
        # A Python call: smolagents, LlamaIndex, Traceloop's decorators
        if "kwargs" in value and ("args" in value or (len(value) == 1 and isinstance(value["kwargs"], dict))):
            named = {k: v for k, v in as_dict(value["kwargs"]).items() if not _is_workflow_context(v)}
            return named | ({"args": value["args"]} if value.get("args") else {})
    return value


def tool_result(span: Span) -> Result | None:
    values = span.attributes
    if attrs.CONTENT_DROPPED in values:
        return Result(as_text(values[attrs.CALL_RESULT])) if attrs.CALL_RESULT in values else None
    for key in _RESULT_KEYS:
        if values.get(key) is not None:
            break
    else:
        choice = _choice(span)
        return Result(choice.text) if choice else None
    value = values[key]
    if type(value) is str and value[:1].isalpha():  # Plain words, as most results are
        return Result(value)
    if type(value) is str and value.startswith('{"') and not _may_be_envelope(value):
        return Result(value)
    value = parsed(value)
    if value in HIDDEN or (value == {} and _is_blanked(span)):
        return None
    if isinstance(value, dict):
        if "raw_input" in value and "tool_name" in value:  # LlamaIndex's ToolOutput
            text = content_text(first(value, "blocks", "content"))
            return Result(text, failed=True if value.get("is_error") else None)
        inner = value["output"] if value.keys() == {"output", "kwargs"} else value
        if isinstance(inner, dict) and "tool_call_id" in (as_dict(first(inner, "kwargs", "data")) or inner):
            message = read_message(inner, "tool")  # A serialised LangChain ToolMessage
            if message and message.results:
                return message.results[0]
        if inner is not value:
            return Result(as_text(inner))
    return Result(content_text(value) if isinstance(value, list) else as_text(values[key]))


def tool_catalogue(span: Span) -> Any:
    """The tools on offer, in a form for `read_tools`; None where the span does not say."""
    values = span.attributes
    found = anywhere(span, attrs.TOOL_DEFINITIONS) or values.get(attrs.KEPT_TOOLS)
    if found or attrs.CONTENT_DROPPED in values:
        return found
    if "llm.tools.0.tool.json_schema" in values:
        return [item.get("json_schema") for item in unflatten(values, "llm.tools.")]
    if "llm.request.functions.0.name" in values:
        return unflatten(values, "llm.request.functions.")
    if request := values.get("gcp.vertex.agent.llm_request"):
        return read_tools(as_dict(as_dict(request).get("config")).get("tools"))
    return first(values, "gen_ai.agent.tools", "smolagents.tools_names", "ai.prompt.tools")


def _may_be_envelope(text: str) -> bool:
    """Whether JSON may have a key by which a framework wraps a result. Looking is quicker than parsing."""
    return "tool_call_id" in text or "raw_input" in text or "kwargs" in text or "\\u00" in text


def _is_blanked(span: Span) -> bool:
    """With content off, ADK writes an empty object for both the arguments and the result."""
    return span.attributes.get("gcp.vertex.agent.tool_response") == "{}"


def _is_workflow_context(value: Any) -> bool:
    """LlamaIndex passes this beside the model's arguments. Its address would make equal calls differ."""
    return isinstance(value, str) and value.startswith("<workflows.context.")


def _numbered_calls(values: dict[str, Any]) -> list[Request]:
    calls = (as_dict(item.get("function_call")) for item in unflatten(values, "gen_ai.completion."))
    return [
        Request(str(call["name"]), None, parsed(call.get("arguments"))) for call in calls if "name" in call
    ]


def _raw_reply(span: Span) -> list[Message]:
    values = span.attributes
    if span.name == LITELLM_RAW:
        body = {name: raw_field(span, name) for name in ("choices", "output", "content", "stop_reason")}
        body = {name: value for name, value in body.items() if value is not None}
        return read_response(body) if body else []
    if "ai.response.text" in values or "ai.response.toolCalls" in values:
        reply = {"content": values.get("ai.response.text"), "tool_calls": values.get("ai.response.toolCalls")}
        return read_messages(reply, "assistant")
    raw = anywhere(span, "gen_ai.completion")
    body = parsed(raw or first(values, "gcp.vertex.agent.llm_response", "output.value", "gen_ai.output"))
    if not isinstance(body, dict):
        return [] if body in HIDDEN else read_messages(body, "assistant")
    if generations := as_list(body.get("generations")):  # LangChain's LLMResult
        generation = as_dict(next(iter(as_list(generations[0])), generations[0]))
        return read_messages(first(generation, "message", "text"), "assistant")
    return read_response(body)


def event_messages(event: Event) -> list[Message]:
    """The message in a per-message event, or the reply in a choice."""
    body = as_dict(event.attributes.get("gen_ai.event.content")) or event.attributes
    if match := _MESSAGE_EVENT.fullmatch(event.name):
        return _event_body(body, body.get("content"), match[1])
    if event.name != "gen_ai.choice":
        return []
    message = as_one(_event_body({}, body.get("message", body.get("content")), "assistant"))
    if message and isinstance(body.get("finish_reason"), str):
        message.finish_reason = body["finish_reason"]
    return [message] if message else []


def _event_messages(span: Span) -> list[Message]:
    return [
        message for event in span.events if event.name != "gen_ai.choice" for message in event_messages(event)
    ]


def _choice(span: Span) -> Message | None:
    for event in span.events:
        if event.name == "gen_ai.choice":
            return as_one(event_messages(event))
    return None


def _event_body(fields: dict[str, Any], content: Any, role: str) -> list[Message]:
    """An event holds plain text, a list of blocks as JSON text, or a whole message."""
    if content in HIDDEN:
        return []
    value = parsed(content)
    if isinstance(value, dict) and value.keys() & {"role", "parts", "tool_calls", "content"}:
        return read_messages(value, role)
    block_keys = {"text", "toolUse", "toolResult", "type", "reasoningContent"}
    blocks = isinstance(value, list) and all(isinstance(b, dict) and b.keys() & block_keys for b in value)
    return read_messages(fields | {"role": role, "content": value if blocks else content})


def _literal(text: Any, limit: int = 20_000) -> Any:
    try:
        return ast.literal_eval(text) if len(text) < limit else text
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text
