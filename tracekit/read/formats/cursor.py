"""Cursor's agent transcripts, which have no usage, no model and, as a rule, no tool results."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import Any

from tracekit.core.jsontext import as_dict, as_list, as_text
from tracekit.read import sessions
from tracekit.read.base import BadRecord, Format, Reading, Record, has, uuid_hex
from tracekit.read.chat import growth
from tracekit.read.sessions import Session, Turn
from tracekit.read.times import to_ns
from tracekit.spans.messages import Message
from tracekit.spans.span import Span

_QUERY = re.compile(r"<user_query>(.*)</user_query>", re.DOTALL)
_TIME = re.compile(r"<timestamp>\w+, ([^<(]{1,40}) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)</timestamp>")


def _detects(value: Any) -> bool:
    if isinstance(value, list):  # The lines, saved as one array
        return bool(value) and _detects(value[0])
    if has(value, "role", "message"):
        body = value["message"]
        is_bare = len(value) == 2 and has(body, "content") and len(body) == 1
        return is_bare and isinstance(body["content"], list)
    is_ending = has(value, "type", "status") and value["type"] == "turn_ended"
    return is_ending and value.keys() <= {"type", "status", "error"}


def _lines(records: Iterator[Record]) -> Iterator[Record]:
    for record in records:
        items: list[Any] = []
        with contextlib.suppress(BadRecord):  # It is reported when it is read.
            items = as_list(record.value)
        if items:
            yield from (Record(record.line, value=item) for item in items)
        else:
            yield record


def _read(records: Iterator[Record], reading: Reading) -> list[Span]:
    session, lines = Session("cursor"), []
    prompts: list[str] = []
    times: list[int] = []
    for line in reading.values(_lines(records)):
        with reading.attempt():
            lines.append(line)
            if line.get("type") == "turn_ended":
                _end(line, session)
            elif line.get("role") == "assistant":
                _reply(sessions.message("assistant", line["message"]["content"], reading), session)
            elif line.get("role") in ("user", "tool", "system"):
                message = sessions.message(line["role"], line["message"]["content"], reading)
                for result in message.results:
                    session.result(result)
                query = _QUERY.search(message.text or "")
                prompts.append((query[1] if query else message.text or "").strip())
                session.say("system" if line["role"] == "system" else "user", prompts[-1])
                times += filter(None, [_time(message.text or "")])
            else:
                sessions.note_unknown(reading, "a line", line.get("type") or line.get("role"))
    path = PurePath(reading.path.absolute() if reading.path else reading.name)
    own_id = path.name.partition(".")[0]
    if path.parent.name == "subagents" and uuid_hex(parent := path.parent.parent.name):
        session.agent, session.key = "subagent", own_id
        handles = [("prompt", prompt) for prompt in prompts[:1]]
        return session.spans(sessions.trace_id("cursor", parent), reading, started_by=handles)
    values = sessions.identity(own_id if uuid_hex(own_id) else None)
    spans = session.spans(uuid_hex(own_id) or _trace_id(lines, reading), reading, values)
    if spans and times:  # Only prompts are dated, and to the minute, so the duration is unknown.
        spans[0].start_ns = times[0]
    return spans


def _trace_id(lines: list[dict[str, Any]], reading: Reading) -> str:
    """For a file that is not named after its session. It keeps its id while it grows."""
    ids: growth.Growth = reading.memory.get(growth.MEMORY_KEY) or growth.Growth()
    next_id = functools.partial(reading.trace_id, None, lines)
    # Cursor takes the closing line away when the conversation goes on.
    hashes = growth.hashes(reading.variant(), (line for line in lines if "role" in line))
    version = growth.Version(hashes, False, False, next_id, next_id())
    ids.add(version)
    ids.settle()
    return version.trace_id


def _reply(reply: Message, session: Session) -> None:
    reply.text = (reply.text or "").removesuffix("[REDACTED]").rstrip() or None  # Hidden reasoning
    session.turn(Turn(reply))
    for position, request in enumerate(reply.requests, 1):
        arguments = as_dict(request.arguments)
        if request.name in ("Task", "Subagent") and (prompt := as_text(arguments.get("prompt"))):
            request.id = request.id or f"call_{len(session.turns)}_{position}"
            session.delegated(request.id, ("prompt", prompt.strip()), as_text(arguments.get("subagent_type")))


def _end(line: dict[str, Any], session: Session) -> None:
    status, error = line.get("status"), as_text(line.get("error"))
    if status == "aborted" or (error or "").startswith("User aborted"):
        session.end("cancelled")
    elif status == "error":
        session.end(None, error or "error")
    elif status == "success":
        session.end("completed")


def _time(text: str) -> int | None:
    """The time in a prompt, as in `Tuesday, Jul 21, 2026, 3:04 PM (UTC+3)`."""
    if not (match := _TIME.search(text)):
        return None
    try:
        local = datetime.strptime(f"{match[1]} +0000", "%b %d, %Y, %I:%M %p %z")
    except ValueError:
        return None
    offset = timedelta(hours=int(match[3] or 0), minutes=int(match[4] or 0))
    return to_ns(local + offset if match[2] == "-" else local - offset)


FORMAT = Format("cursor", "Cursor's agent transcripts", _detects, read_file=_read)
