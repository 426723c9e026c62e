"""Turn the items of a chat log into entries: each one message, with the object that holds its usage."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import msgspec

from tracekit.core.jsontext import as_dict, as_list, as_text, first
from tracekit.read.base import BadRecord, Reading
from tracekit.read.chat import unread
from tracekit.read.tables import keywords
from tracekit.read.tables.fields import claims
from tracekit.read.tables.row_buffer import is_short
from tracekit.spans import verdicts
from tracekit.spans.messages import (
    Message,
    Result,
    as_one,
    blocks,
    langchain,
    openai_responses,
    parts,
    read_message,
    read_response,
    role_of,
    sharegpt,
    vercel,
)
from tracekit.spans.messages.model import Note

_CALL_KEYS = ("tool_calls", "toolCalls", "function_call")
_TEXT_KEYS = ("content", "contents", "text", "refusal", "value", "message", "reasoning_content", "thinking")
_CONTENT_KEYS = frozenset((*_TEXT_KEYS, *_CALL_KEYS, "parts", "toolInvocations"))
USAGE_KEYS = ("usage", "usage_metadata", "usageMetadata", "token_usage", "tokenUsage")
_READ_KEYS = _CONTENT_KEYS | {
    *USAGE_KEYS,
    *[
        "role",
        "from",
        "type",
        "id",
        "name",
        "model",
        "cost",
        "cost_usd",
        "finish_reason",
        "stop_reason",
        "tool_name",
        "toolName",
    ],
    *["invalid_tool_calls", "tool_call_chunks", "response_metadata"],
    *["tool_responses", "tool_call_error", "tool_args", "toolCallStates"],
}
_PLAIN_KEYS = frozenset(("role", "content", "tool_calls", "tool_call_id", "name"))
_PLAIN_ROLES = ("system", "user", "assistant", "tool")
_READ_OBJECTS = frozenset(("kwargs", "data", "additional_kwargs", "metadata", "meta", "feedback"))
_TIME_KEYS = ("timestamp", "created_at", "created", "time", "createTime", "create_time")
# What an application shows or keeps between the messages. So is any role that starts with an underscore.
_NOTICES = ("status", "error", "info", "warning", "debug", "log", "notice", "event", "data", "metadata")
_NO_MESSAGE = openai_responses.BOOKKEEPING | {"remove"}


class Entry(msgspec.Struct, gc=False):
    message: Message
    fields: dict[str, Any]
    time_key: str | None = None
    piece: str | None = None  # "call" or "words", for one of several entries that make up a reply

    @property
    def time(self) -> Any:
        """The time as it was written."""
        return self.fields.get(self.time_key) if self.time_key else None


def is_understood(raw: dict[str, Any]) -> bool:
    """Whether something with a role is a chat message, and not an account or an event."""
    if "role" not in raw:
        return isinstance(raw.get("value", ""), str)
    if not _CONTENT_KEYS.isdisjoint(raw):
        # A server's log may give its role in a cluster beside each `message`.
        return role_of(raw["role"]) is not None or "message" not in raw
    is_bare = all(key in _READ_KEYS or key in _TIME_KEYS for key in raw)  # The text was left out.
    return role_of(raw["role"]) is not None and (is_bare or any(key in raw for key in USAGE_KEYS))


def event_type(raw: Any) -> str | None:
    """The type of a line that is an event beside the messages."""
    if not isinstance(raw, dict) or raw.keys() & {"role", "from", "choices", "candidates"}:
        return None
    kind = first(raw, "type", "event", "kind")
    if not isinstance(kind, str) or langchain.is_message(raw) or isinstance(raw.get("message"), dict):
        return None
    has_role = role_of(kind) and not _CONTENT_KEYS.isdisjoint(raw)
    return None if has_role or kind in _NO_MESSAGE or _is_item(raw) else kind


def read(items: list[Any], reading: Reading) -> list[Entry]:
    found: list[Entry] = []
    note = unread.parts(reading)
    for number, raw in enumerate(items, 1):
        if not isinstance(raw, dict):
            raise BadRecord(f"message {number} is not an object with a role")
        if raw.keys() <= _PLAIN_KEYS and (plain := _plain(raw)):
            found.append(Entry(plain, raw))
        elif "role" not in raw and (kind := event_type(raw)):
            reading.note(f"an event of type {unread.shown(kind)} among the messages was skipped")
        elif _is_notice(role := raw.get("role")):
            reading.note(f"an entry with the role {unread.shown(role)} is no model's reply, so was skipped")
        elif not (isinstance(raw.get("type"), str) and raw["type"] in _NO_MESSAGE):
            found += _entries(raw, number, reading, note)
    return found if any(entry.message.results for entry in found) else list(_with_results_in_calls(found))


def read_calls_in_text(found: list[Entry], reading: Reading) -> None:
    """Read tagged calls, unless the log has proper ones: then a tag is a mistake of the model's, and ran nothing."""
    if not [entry for entry in found if "from" in entry.fields]:
        if any(entry.message.requests for entry in found):
            return
        has_results = any(
            m.results or (m.role == "user" and (m.text or "").lstrip().startswith("<tool_response>"))
            for m in (entry.message for entry in found)
        )
        if not has_results:
            return
    for entry in found:
        if not sharegpt.read_tags(entry.message):
            reading.note("a <tool_call> tag does not hold a call with a name, so was left as text")


def _is_notice(role: Any) -> bool:
    return isinstance(role, str) and (role in _NOTICES or role.startswith("_")) and not role_of(role)


def _plain(raw: dict[str, Any]) -> Message | None:
    """A fast path for OpenAI's usual messages, in which there is nothing to report."""
    role, text = raw.get("role"), raw.get("content")
    if role not in _PLAIN_ROLES or not (text is None or type(text) is str):
        return None
    calls, name = raw.get("tool_calls"), raw.get("name")
    if not (name is None or type(name) is str):
        return None
    if role == "tool":
        call_id = raw.get("tool_call_id")
        if calls or not (call_id is None or type(call_id) is str):
            return None
        return Message("tool", None, [], [Result(text, call_id or None, name or None)])
    message = Message(role, text, [], [], name or None)
    if calls:
        for call in calls if type(calls) is list else (None,):
            if type(call) is not dict or (request := blocks.request(call)).name == "unknown":
                return None
            message.requests.append(request)
    return message


def _entries(raw: dict[str, Any], number: int, reading: Reading, note: Note) -> Iterator[Entry]:
    is_response = "role" not in raw and not _is_item(raw) and raw.keys() & {"choices", "candidates", "output"}
    if is_response and (reply := as_one(read_response(raw, note))):
        yield Entry(reply, raw, _time_key(raw))
        return
    raw = _unwrapped(raw)
    role = raw.get("role") or raw.get("from")
    if isinstance(role, str) and not role_of(role) and (usual := role_of(keywords.plain(role))):
        raw, role = raw | {"role": usual}, usual
    is_ui = "parts" in raw or "toolInvocations" in raw
    if is_ui and role == "assistant" and (steps := vercel.steps(raw)) is not None:
        yield from _steps(raw, steps, note)
        return
    message = read_message(raw, "", note)
    fields = langchain.unwrap(raw)[0] | raw if role is None else raw
    role = role or fields.get("role")
    if message is None or not (message.role or role):
        raise BadRecord(f"message {number} has no role")
    if not message.role:  # A group chat may put the speaker's name in the role.
        reading.note(f"the role {unread.shown(role)} is not known, so was read as the name of an agent")
        message.role, message.name = "assistant", message.name or as_text(role)
    entry = Entry(message, fields, _time_key(fields))
    if role in sharegpt.CALL_ROLES:
        _read_call_entry(entry, reading)
    elif "type" in raw and message.role == "assistant" and "usage" not in raw:
        if raw["type"] == "reasoning" or (raw["type"] == "message" and str(raw.get("id")).startswith("msg_")):
            entry.piece = "words"
        elif message.requests and "role" not in raw and _is_item(raw):
            entry.piece = "call"
    if "role" in raw or not _is_item(raw):
        _note_unread(entry, reading)
    yield entry


def _is_item(raw: dict[str, Any]) -> bool:
    kind = raw.get("type")
    return isinstance(kind, str) and (kind == "reasoning" or parts.role_of_item(kind, raw) is not None)


def _unwrapped(raw: dict[str, Any]) -> dict[str, Any]:
    """The usual form of a message that lies in an envelope, or of a call or a result that has a role."""
    inner, content = raw.get("message"), raw.get("content")
    if isinstance(content, dict) and isinstance(content.get("parts"), list):
        return raw | {"content": None} | content
    if (
        "type" in raw
        and "role" in raw
        and _is_item(raw)
        and (_CONTENT_KEYS.isdisjoint(raw) or raw["type"] == "reasoning")
    ):
        return {key: value for key, value in raw.items() if key != "role"}
    if content is None and role_of(raw.get("role")) == "tool" and raw.keys() & {"result", "output"}:
        said = as_text(first(raw, "result", "output"))
        return {key: value for key, value in raw.items() if key not in ("result", "output")} | {
            "content": said
        }
    if inner is None or content is not None:
        return raw
    if not isinstance(inner, dict):
        return raw | {"content": inner}
    role = raw.get("role") or role_of(raw.get("type")) or "assistant"
    outer = {key: value for key, value in raw.items() if key not in ("message", "type")}
    return outer | {"role": role, "finish_reason": first(raw, "done_reason", "finish_reason")} | inner


def _steps(raw: dict[str, Any], steps: list[list[Any]], note: Note) -> Iterator[Entry]:
    """A UI message is dated when it begins, and its usage is that of all its model calls."""
    about = as_dict(raw.get("metadata"))
    about = raw | about | {"usage": first(about, "totalUsage", "usage") or raw.get("usage")}
    time_key = _time_key(about)
    for number, step in enumerate(steps, 1):
        message = read_message({"role": "assistant", "parts": step}, "", note) or Message("assistant")
        results, message.results = message.results, []
        fields = {key: about.get(key) for key in ("model", "modelId", time_key or "model")}
        yield Entry(message, (about if number == len(steps) else fields) | {"id": None}, time_key)
        if results:
            yield Entry(Message("tool", results=results), {})


def _read_call_entry(entry: Entry, reading: Reading) -> None:
    message, entry.piece = entry.message, "call"
    if message.requests:
        return
    if entry.fields.keys() & {"name", "tool", "tool_name"} and not message.text:
        message.requests, message.name = [blocks.request(entry.fields)], None
    elif not sharegpt.read_call_entry(message):
        reading.note("a function_call message does not hold a call with a name, so was left as text")


def _with_results_in_calls(found: list[Entry]) -> Iterator[Entry]:
    """A log without tool messages may write each result into its call."""
    for entry in found:
        yield entry
        for call in map(as_dict, as_list(first(entry.fields, *_CALL_KEYS)) if entry.message.requests else ()):
            if first(call, "result", "output") is not None:
                result = msgspec.structs.replace(blocks.result(call), name=blocks.request(call).name)
                yield Entry(Message("tool", results=[result]), {})


def _time_key(fields: dict[str, Any]) -> str | None:
    return next((key for key in _keys(tuple(fields))[0] if fields[key] not in (None, "")), None)


@functools.lru_cache(maxsize=1024)
def _keys(keys: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The keys that may hold a message's time, and the unread ones that seem to matter."""
    times = [key for key in _TIME_KEYS if key in keys]
    times += [key for key in keys if key not in times and any(field == "time" for field, _, _ in claims(key))]
    others = (key for key in keys if key not in _READ_KEYS and key not in times)
    return times, [key for key in others if unread.meaning(key) and not verdicts.is_feedback_field(key)]


def _note_unread(entry: Entry, reading: Reading) -> None:
    message, fields = entry.message, entry.fields
    for key in _keys(tuple(fields))[1]:
        # A reply's loose token counts are reported where its usage is read.
        is_count = message.role == "assistant" and unread.meaning(key) == "usage"
        if not is_count and unread.is_filled(fields[key]):
            unread.field(reading, key, "a message")
    if message.role == "assistant":
        for key in fields.keys() - _READ_KEYS - _READ_OBJECTS:
            if not unread.meaning(key):
                unread.inner_fields(reading, key, fields[key], "a message")
        stated = first(fields, *_CALL_KEYS)
        if (not message.requests and unread.is_filled(stated)) or any(
            request.name == "unknown" for request in message.requests
        ):
            reading.note("a tool call was not understood; give it a name and arguments, as OpenAI does")
        if isinstance(content := fields.get("content"), dict):
            for key in _keys(tuple(content))[1] + [key for key in content if key == "tool_calls"]:
                unread.field(reading, key, "a message's content")
    if _CONTENT_KEYS.isdisjoint(fields) and not message.requests:
        for key, value in fields.items():
            if key not in _READ_KEYS and not unread.meaning(key) and not is_short(value):
                unread.field(reading, key, "a message without content")
