"""Add a chat log's entries to a transcript, joining those that make up one model call."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_float, first
from tracekit.read.base import Reading
from tracekit.read.chat import entries, unread
from tracekit.read.chat.entries import Entry
from tracekit.read.chat.spelling import FileSpelling
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import usage
from tracekit.spans.messages import Message, as_one, bodies
from tracekit.spans.messages.model import unanswered

_ONLY_THE_MESSAGE = frozenset(("role", "content", "tool_calls", "from", "value"))


def feed(
    transcript: Transcript, found: list[Entry], model: str | None, reading: Reading, spelling: FileSpelling
) -> None:
    entries.read_calls_in_text(found, reading)
    reply: list[Entry] = []
    for entry in found:
        message = entry.message
        if reply and not (message.role == "assistant" and _continues(reply, entry)):
            _turn(transcript, reply, model, reading, spelling)
            reply = []
        if message.role == "assistant":
            reply.append(entry)
            continue
        if message.results and not transcript.requested_tools and not all(r.name for r in message.results):
            reading.note("a tool's result follows no call that was understood, so was not counted")
        transcript.add(message, _time(entry, spelling) if entry.time_key else None)
    if reply:
        _turn(transcript, reply, model, reading, spelling)


def _continues(reply: list[Entry], entry: Entry) -> bool:
    last = reply[-1]
    if entry.piece == "call":
        return bool(last.piece) or not (last.message.requests or "usage" in last.fields)
    if last.piece:  # Words after reasoning, or after calls that the provider ran
        return not any(each.message.text or unanswered(each.message) for each in reply)
    # A streamed reply may be logged block by block, with growing usage.
    if not (last.fields.get("id") and last.fields.get("usage") and entry.fields.get("usage")):
        return False
    return all(last.fields.get(key) == entry.fields.get(key) for key in ("id", "role", "name"))


def _turn(
    transcript: Transcript, reply: list[Entry], model: str | None, reading: Reading, spelling: FileSpelling
) -> None:
    message, fields = reply[0].message if len(reply) == 1 else _joined(reply), reply[-1].fields
    if message and message.name:
        message.name = spelling.name("agent", message.name)
    if fields.keys() <= _ONLY_THE_MESSAGE:
        transcript.turn(message, model=model)
        return
    named = bodies.model_of(fields) or bodies.model_of(as_dict(fields.get("response_metadata")))
    transcript.turn(
        message,
        usage=_usage(fields, reading),
        model=spelling.name("model", named) if named else model,
        cost_usd=as_float(first(fields, "cost", "cost_usd")),
        end_ns=_time(reply[-1], spelling),
        error=None if message and (message.text or message.requests) else bodies.error_in(fields),
    )


def _joined(reply: list[Entry]) -> Message | None:
    pieces: list[Message] = []
    for entry in reply:
        if entry.piece or entry.message not in pieces:
            pieces.append(entry.message)
    return as_one(pieces)


def _usage(fields: dict[str, Any], reading: Reading) -> usage.Usage | None:
    about = as_dict(fields.get("metadata"))
    found = usage.from_body(fields) or (usage.from_body(about) if about else None)
    if found is None:
        unread.inner_fields(reading, "metadata", about, "a message")
    for key, value in fields.items() if found is None else ():
        if key not in ("cost", "cost_usd") and unread.meaning(key) == "usage" and unread.is_filled(value):
            unread.field(reading, key, "a message")
    return found


def _time(entry: Entry, spelling: FileSpelling) -> int | None:
    if entry.time_key is None or (value := entry.time) is None:
        return None
    # A message's number may count from the start of the run, so it is never a spreadsheet's date.
    return to_ns(value) if as_float(value) is not None else spelling.time(entry.time_key, value)
