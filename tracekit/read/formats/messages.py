"""Message lists in any provider's or framework's shape: one conversation per file or per line."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from tracekit.core.jsontext import as_dict, as_id, digest
from tracekit.read.base import Format, Reading, Record, Unrecognised, uuid_hex
from tracekit.read.chat import entries, growth, memory, unread
from tracekit.read.chat.conversation import Conversation, message_list, opens_a_conversation
from tracekit.read.chat.run_fields import outcome as outcome
from tracekit.read.chat.spelling import FileSpelling
from tracekit.read.tables.fields import RUN_IDS, fold
from tracekit.read.tables.objects import is_step_row
from tracekit.spans.messages import looks_like_message
from tracekit.spans.span import Span

_MOST_HELD_FOR_DATES = 20_000  # conversations that wait for a date that shows the order of day and month
_OF_A_LINE = (
    "role",
    "from",
    "type",
    "event",
    "kind",
    "content",
    "message",
    "choices",
    "candidates",
    "output",
)
_REPEATED = (
    "a conversation repeats an earlier one and goes on, so those turns are counted twice; "
    "if they are one conversation, keep only the longest, or give them the same UUID as their id"
)


def _detects(value: Any) -> bool:
    found = message_list(value)
    if not found or (found is value and is_step_row(found)):
        return False
    return opens_a_conversation(found[0])


def _detects_line(value: Any) -> bool:
    return looks_like_message(value) and entries.is_understood(value) and not is_step_row(value)


def _read(records: Iterable[Record], reading: Reading) -> Iterator[Span]:
    earlier: memory.EarlierLines = reading.memory.setdefault(memory.MEMORY_KEY, memory.EarlierLines())
    spelling, answered = FileSpelling(reading, earlier), earlier.answered
    ids: growth.Growth = reading.memory.get(growth.MEMORY_KEY) or growth.Growth()
    held: list[tuple[Conversation, growth.Version]] = []
    for record in records:
        reading.line = record.line
        with reading.attempt():
            conversation = Conversation(record.value, reading)
            version = _version(record.value, conversation, ids, reading)
            if not answered.isdisjoint(version.hashes[:-1]):
                reading.note(_REPEATED)
            if not version.has_ending and any(e.message.role == "assistant" for e in conversation.entries):
                answered.update(version.hashes[-1:])
            is_undated = conversation.see_dates(spelling) and len(held) < _MOST_HELD_FOR_DATES
            if is_undated or not version.trace_id:
                held.append((conversation, version))
            else:
                yield from conversation.spans(version.trace_id, spelling)
    ids.settle()
    for conversation, version in held:
        reading.line = conversation.line
        with reading.attempt():
            yield from conversation.spans(version.trace_id, spelling)


def _version(value: Any, conversation: Conversation, ids: growth.Growth, reading: Reading) -> growth.Version:
    fields = conversation.fields
    next_id = functools.partial(reading.trace_id, None, value)
    if own_id := _own_id(value, conversation.messages, reading):
        return growth.Version([], False, False, next_id, own_id, own_id)
    said = [
        growth.without_clock(entry.message.text)
        if entry.message.role == "system"
        else (entry.message, entry.time if entry.time_key else None, entry.fields.get("id"))
        for entry in conversation.entries
    ]
    hashes = growth.hashes([fields.identity(), reading.variant()], said)
    version = growth.Version(hashes, fields.has_ending, fields.has_time_of_saving, next_id, next_id())
    ids.add(version)
    return version


def _own_id(value: Any, messages: list[Any], reading: Reading) -> str | None:
    """The record's UUID. One that is repeated in a file counts only if the record continues that conversation."""
    fields = as_dict(value.get("metadata")) | value if isinstance(value, dict) else {}
    if own_id := uuid_hex(fields.get("id")):
        own_ids = reading.memory[memory.MEMORY_KEY].own_ids
        length, known = own_ids.get(own_id, (0, None))
        setting = [fields.get("variant"), fields.get("trial")]
        if known not in (None, digest(messages[:length], setting)):
            return None
        own_ids[own_id] = len(messages), digest(messages, setting)
    return own_id


def _read_lines(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    lines = list(reading.values(records))
    if len(lines) > 1 and "messages" not in lines[0] and lines[0].keys().isdisjoint(_OF_A_LINE):
        reading.note("the first line is no message, so was skipped")
        del lines[0]
    events = [kind for line in lines if (kind := entries.event_type(line))]
    telling = next((kind for kind in events if unread.meaning(kind) in ("tool calls", "usage")), None)
    if telling or 2 * len(events) > len(lines):
        raise Unrecognised(
            f"this seems to be an event log, with lines of type {unread.shown(telling or events[0])} among its "
            "messages, so it was not read; keep only the messages, or name its columns with --map",
            is_log=True,
        )
    for key in lines[0] if lines else ():
        if fold(key) in RUN_IDS and len({as_id(line.get(key)) for line in lines} - {None}) > 1:
            reading.note(
                f"the lines name several runs or sessions in {unread.shown(key)}, but were read as one; "
                'write each as a line of {"messages": [...]}'
            )
    return _read([Record(reading.line or 1, value=lines)], reading)


FORMAT = Format(
    "messages",
    "OpenAI, Anthropic, Gemini, Bedrock, Ollama, Vercel, LangChain or ShareGPT messages, "
    "one conversation per file or per line",
    detects=_detects,
    read_file=_read,
)
MESSAGE_LINES = Format(
    "message-lines", "One conversation with one message per line", _detects_line, read_file=_read_lines
)
