"""Cline's `.messages.json` sessions, and the task files of its editor extension."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_dict, as_float, as_text, parsed
from tracekit.read import sessions
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.formats import cline_tasks
from tracekit.read.sessions import Session, Turn, objects
from tracekit.read.times import to_ns
from tracekit.spans import usage
from tracekit.spans.messages import Result, content_text
from tracekit.spans.span import Span

_WRAPPED = re.compile(r"<user_input\b[^>]*>(.*)</user_input>", re.DOTALL)


def _is_session(value: Any) -> bool:
    if not has(value, "version", "updated_at", "messages"):
        return False
    return has(value, "sessionId", "agent") or any("modelInfo" in each for each in objects(value["messages"]))


def _detects(value: Any) -> bool:
    return _is_session(value) or cline_tasks.is_history(value) or cline_tasks.is_shown(value)


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    shown: list[dict[str, Any]] = []
    for record in records:
        with reading.attempt(line=record.line):
            reading.line, value = record.line, record.value
            if isinstance(value, list):
                yield from cline_tasks.from_history(value, reading)
            elif "messages" in value:
                yield from _spans(value, reading)
            elif cline_tasks.is_shown(value):
                shown.append(value)
            elif "type" in value:
                sessions.note_unknown(reading, "an event", value["type"])
            else:
                raise BadRecord("expected a Cline session with messages, or an entry of ui_messages.json")
    if shown:
        yield from cline_tasks.from_shown(shown, reading)


def _spans(document: dict[str, Any], reading: Reading) -> list[Span]:
    own_id, origin = as_text(document.get("sessionId")), as_dict(document.get("origin"))
    session, messages = Session("cline"), list(document["messages"])
    session.say("system", as_text(document.get("system_prompt")))
    prompts: list[str] = []
    for number, raw in enumerate(messages, 1):
        with reading.attempt(f"message {number}"):
            _take(raw, session, prompts, reading)
    opening = [as_dict(raw).get("id") or raw for raw in messages[:1]]
    if document.get("agent") in (None, "lead") or not own_id:
        return session.spans(
            sessions.trace_id("cline", own_id or opening), reading, sessions.identity(own_id)
        )
    parent = as_text(origin.get("parentThreadId")) or own_id
    session.agent, session.key = as_text(document["agent"]), f"{own_id} {opening}"
    run = sessions.trace_id("cline", parent.partition("__")[0])
    return session.spans(run, reading, started_by=[("prompt", prompt) for prompt in prompts[:1]])


def _take(raw: dict[str, Any], session: Session, prompts: list[str], reading: Reading) -> None:
    message = sessions.message(raw["role"], raw["content"], reading)
    details, time_ns = as_dict(raw.get("metadata")), to_ns(raw.get("ts"))
    model, metrics = as_dict(raw.get("modelInfo")), as_dict(raw.get("metrics"))
    turn = Turn(None, usage.from_response(metrics), as_text(model.get("id")), as_text(model.get("provider")))
    turn.cost_usd, turn.end_ns, turn.id = as_float(metrics.get("cost")), time_ns, as_text(raw.get("id"))
    if details.get("displayRole") == "error":
        turn.error = message.text or "error"
        session.turn(turn)
    elif details.get("displayOnly"):
        return
    elif message.role == "assistant":
        turn.reply = message
        session.turn(turn)
        for request in message.requests:
            if task := as_text(as_dict(request.arguments).get("task")):
                session.delegated(request.id, ("prompt", task.strip()))
    else:
        for block in objects(raw["content"]):
            if block.get("type") == "tool_result":
                session.result(_result(block), time_ns)
        wrapped = _WRAPPED.search(message.text or "")
        text = (wrapped[1] if wrapped else message.text or "").strip()
        is_typed = (
            raw["role"] == "user" and not details.get("kind") and details.get("displayRole") in (None, "user")
        )
        session.say("user" if is_typed else "system", text, time_ns)
        prompts += [text] if text else []


def _result(block: dict[str, Any]) -> Result:
    """The built-in tools answer with one outcome for each file or command that they were given."""
    content = parsed(block.get("content"))
    outcomes = [
        each["success"]
        for each in objects([content] if isinstance(content, dict) else content)
        if has(each, "query", "success")
    ]
    failed = True if block.get("is_error") else not all(outcomes) if outcomes else None
    names = as_text(block.get("tool_use_id")), as_text(block.get("name"))
    return Result(content_text(block.get("content")), *names, failed)


FORMAT = Format("cline", "Cline sessions, and the task files of its extension", _detects, read_file=_read)
