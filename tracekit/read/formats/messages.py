"""OpenAI, Anthropic and Ollama message lists: one conversation per file or per line."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import (
    as_bool,
    as_count,
    as_dict,
    as_float,
    as_id,
    as_text,
    digest,
    dumps,
    first,
    parsed,
)
from tracekit.read import expected_fields
from tracekit.read.base import BadRecord, Format, Reading, Record, uuid_hex
from tracekit.read.tables.objects import is_step_row
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, exits, usage, verdicts
from tracekit.spans.messages import (
    Message,
    as_one,
    content_text,
    looks_like_message,
    read_message,
    read_response,
    read_tools,
)
from tracekit.spans.span import Span

_LIST_KEYS = ("messages", "traj", "conversation", "conversations", "chat_history", "transcript", "history")
_TIME_KEYS = ("timestamp", "created_at", "created", "time")


def _message_list(value: Any) -> list[Any] | None:
    found = parsed(first(value, *_LIST_KEYS)) if isinstance(value, dict) else value
    return found if isinstance(found, list) else None


def _detects(value: Any) -> bool:
    found = _message_list(value)
    if not found or not isinstance(found[0], dict) or (found is value and is_step_row(found)):
        return False
    return looks_like_message(found[0]) or found[0].get("type") in ("human", "system", "ai")


def feed(transcript: Transcript, messages: list[Any], model: str | None = None) -> None:
    """Add a message list. An assistant's entry may be a whole response, with its usage."""
    items: list[Message] = []  # The Responses API spreads one reply over several items.
    pieces: list[Message] = []  # A streamed reply may be logged block by block, with growing usage.
    for number, raw in enumerate(messages, 1):
        if not isinstance(raw, dict):
            raise BadRecord(f"message {number} is not an object with a role")
        is_response = (
            "role" not in raw and raw.keys() & {"choices", "message", "output"} and "call_id" not in raw
        )
        message = as_one(read_response(raw)) if is_response else read_message(raw, "")
        if message is None or not (message.role or raw.get("role")):
            raise BadRecord(f"message {number} has no role")
        if not message.role:  # A group chat may put the speaker's name in the role.
            message.role, message.name = "assistant", message.name or as_text(raw["role"])
        is_item = message.role == "assistant" and raw.get("type") in ("function_call", "reasoning", "message")
        if (
            is_item
            and "usage" not in raw
            and (raw["type"] != "message" or str(raw.get("id")).startswith("msg_"))
        ):
            if raw["type"] != "function_call" and any(item.text or item.requests for item in items):
                _flush(transcript, items, model)
            items.append(message)
            continue
        _flush(transcript, items, model)
        time_ns = to_ns(first(raw, *_TIME_KEYS))
        if message.role != "assistant":
            transcript.add(message, time_ns)
            continue
        if message not in pieces:
            pieces.append(message)
        if number < len(messages) and _same_reply(raw, messages[number]):
            continue
        message, pieces = as_one(pieces), []
        fields = as_dict(first(raw, "kwargs", "data")) | raw
        transcript.turn(
            message,
            usage=usage.from_response(first(fields, "usage", "usage_metadata") or _ollama_counts(raw)),
            model=as_text(raw.get("model")) or model,
            cost_usd=as_float(first(raw, "cost", "cost_usd")),
            end_ns=time_ns,
        )
    _flush(transcript, items, model)


def _same_reply(raw: dict[str, Any], following: Any) -> bool:
    if (
        not raw.get("id")
        or not isinstance(following, dict)
        or not all(m.get("usage") for m in (raw, following))
    ):
        return False
    return all(raw.get(key) == following.get(key) for key in ("id", "role", "name"))


def _flush(transcript: Transcript, items: list[Message], model: str | None) -> None:
    if items:
        transcript.turn(as_one(items), model=model)
        items.clear()


def _ollama_counts(raw: dict[str, Any]) -> dict[str, Any]:
    return {key: raw.get(key) for key in ("prompt_eval_count", "eval_count")}


def outcome(fields: dict[str, Any]) -> dict[str, Any]:
    """Score and success from the names that result files use. A reward of 1 is a success."""
    stated = fields.get("outcome")
    fields = fields | stated if isinstance(stated, dict) else fields
    success = as_bool(first(fields, "success", "passed", "is_correct", "correct", "resolved", "outcome"))
    reward = as_float(fields.get("reward"))
    if success is None and reward is not None:
        success = abs(reward - 1) <= 1e-6
    return {attrs.SCORE: as_float(first(fields, "score", "reward")), attrs.SUCCESS: success}


def conversation(value: Any, reading: Reading) -> list[Span]:
    messages = _message_list(value)
    if messages is None:
        raise BadRecord('expected a list of messages, or an object with one under "messages"')
    fields = as_dict(value.get("metadata")) | value if isinstance(value, dict) else {}
    if isinstance(response := fields.get("response"), dict) and read_response(response):
        messages = [*messages, response]
    agent = first(fields, "agent", "agent_name")
    model = as_text(fields.get("model"))
    transcript = Transcript(_trace_id(value, fields, messages, reading), reading.name, as_text(agent))
    transcript.root.start_ns = to_ns(first(fields, "started_at", "start_time", *_TIME_KEYS))
    if system := content_text(fields.get("system")):
        transcript.add(Message("system", system))
    feed(transcript, messages, model)
    if transcript.root.end_ns is None:
        transcript.root.end_ns = to_ns(first(fields, "ended_at", "end_time"))
    tools = read_tools(first(fields, "tools", "functions") or as_dict(fields.get("kwargs")).get("tools"))
    total = usage.from_response(fields.get("usage") or _ollama_counts(fields))
    tags = as_dict(fields.get("tags"))
    known_tools = transcript.requested_tools | {tool["name"] for tool in tools}
    last_reply: dict[str, Any] = next((m for m in reversed(messages) if m.get("role") == "assistant"), {})
    return transcript.spans(
        {
            attrs.SOURCE_ID: as_id(fields.get("id")),
            attrs.REQUEST_MODEL: model,
            attrs.TOOL_DEFINITIONS: dumps(tools) if tools else None,
            attrs.CONVERSATION_ID: as_id(first(fields, "conversation_id", "session_id", "thread_id")),
            attrs.USER_ID: as_id(first(fields, "user_id", "userId")),
            attrs.TASK_ID: as_id(fields.get("task_id")),
            attrs.VARIANT: as_text(fields.get("variant")),
            attrs.EXIT_REASON: exits.exit_reason_named(first(fields, "exit_reason", "termination_reason")),
            attrs.MAX_TURNS: as_count(fields.get("max_turns")),
            attrs.COST: as_float(first(fields, "cost_usd", "cost")),
            "deployment.environment.name": as_text(fields.get("environment")),
            attrs.EXPECTED: expected_fields.of_record(fields, known_tools, reading),
            **outcome(fields),
            **verdicts.as_attributes(verdicts.of_fields(last_reply) | verdicts.of_fields(fields)),
            **(total.attributes() if total else {}),
            **{attrs.TAG_PREFIX + key: as_text(tag) for key, tag in tags.items()},
        }
    )


def _trace_id(value: Any, fields: dict[str, Any], messages: list[Any], reading: Reading) -> str:
    """The trace id. A repeated UUID is reused only if the record continues that conversation."""
    own_id = uuid_hex(fields.get("id"))
    if own_id:
        length, known = reading.memory.get(own_id, (0, None))
        setting = [fields.get("variant"), fields.get("trial")]
        if known not in (None, digest(messages[:length], setting)):
            return reading.trace_id(None, value)
        reading.memory[own_id] = len(messages), digest(messages, setting)
    return reading.trace_id(own_id, value)


def _read_lines(records: Iterator[Record], reading: Reading) -> list[Span]:
    return conversation(list(reading.values(records)), reading)


FORMAT = Format(
    "messages",
    "OpenAI, Anthropic or Ollama message lists, one conversation per file or per line",
    detects=_detects,
    read_record=lambda record, reading: conversation(record.value, reading),
)
MESSAGE_LINES = Format(
    "message-lines",
    "One conversation with one message per line",
    detects=lambda value: looks_like_message(value) and not is_step_row(value),
    read_file=_read_lines,
)
