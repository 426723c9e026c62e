"""Cline's `.messages.json` sessions, and the task files of its editor extension."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_dict, as_float, as_text, parsed
from tracekit.read import sessions, signatures
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.formats import cline_tasks
from tracekit.read.sessions import Session, Turn, objects
from tracekit.read.sidecars import read_sidecar
from tracekit.read.times import to_ns
from tracekit.spans import usage
from tracekit.spans.messages import Result, content_text
from tracekit.spans.span import Span

_WRAPPED = re.compile(r"<user_input\b[^>]*>(.*)</user_input>", re.DOTALL)


def _is_session(value: Any) -> bool:
    if not has(value, "version", "updated_at", "messages"):
        return False
    return has(value, "sessionId", "agent") or any("modelInfo" in each for each in objects(value["messages"]))


def _is_manifest(value: Any) -> bool:
    """The file beside a session's messages, which repeats their totals and says how the session ended."""
    return has(value, "version", "session_id", "status", "pid", "workspace_root")


def _is_printed(value: Any) -> bool:
    if not has(value, "ts", "type"):
        return False
    is_hook = value["type"] == "hook_event" and "hookEventName" in value
    return is_hook or (value["type"] == "agent_event" and has(value.get("event"), "type"))


def _detects(value: Any) -> bool:
    tests = (_is_session, _is_manifest, _is_printed, cline_tasks.is_history, cline_tasks.is_shown)
    return any(test(value) for test in tests)


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    shown: list[dict[str, Any]] = []
    for record in records:
        with reading.attempt(line=record.line):
            reading.line, value = record.line, record.value
            if isinstance(value, list):
                yield from cline_tasks.from_history(value, reading)
            elif "source_message_count" in value:
                continue  # A session's compacted copy
            elif "messages" in value:
                yield from _spans(value, _beside(reading, ".messages.json", ".json"), reading)
            elif _is_manifest(value):
                if not (document := _beside(reading, ".json", ".messages.json")):
                    raise BadRecord("this only describes a session; ingest its .messages.json file")
                yield from _spans(document, value, reading)
            elif _is_printed(value):
                raise signatures.seems(
                    "the output of `cline --json`", "ingest the session's .messages.json file"
                )
            elif cline_tasks.is_shown(value):
                shown.append(value)
            elif value.get("type") == "task_started":  # Older versions print this before what they show.
                continue
            elif "type" in value:
                sessions.note_unknown(reading, "an event", value["type"])
            else:
                raise BadRecord("expected a Cline session with messages, or an entry of ui_messages.json")
    if shown:
        yield from cline_tasks.from_shown(shown, reading)


def _beside(reading: Reading, own_ending: str, other_ending: str) -> dict[str, Any]:
    path = reading.path
    if path is None or not path.name.endswith(own_ending):
        return {}
    return read_sidecar(path.with_name(path.name.removesuffix(own_ending) + other_ending))


def _spans(document: dict[str, Any], manifest: dict[str, Any], reading: Reading) -> list[Span]:
    own_id, origin = as_text(document.get("sessionId")), as_dict(document.get("origin"))
    session, messages = Session("cline"), list(document["messages"])
    session.say("system", as_text(document.get("system_prompt")))
    prompts: list[str] = []
    for number, raw in enumerate(messages, 1):
        with reading.attempt(f"message {number}"):
            _take(raw, session, prompts, reading)
    if manifest.get("session_id") == own_id and manifest.get("status") in ("cancelled", "failed"):
        # Closing a session that has answered cancels it too.
        last = session.turns[-1] if session.turns else Turn()
        has_answered = (
            last.reply and not last.reply.requests and as_dict(messages[-1]).get("role") == "assistant"
        )
        if not (last.error or has_answered):
            session.end("cancelled" if manifest["status"] == "cancelled" else "error")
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
        session.say("user" if is_typed and details.get("userRunSpan") != 0 else "system", text, time_ns)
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
