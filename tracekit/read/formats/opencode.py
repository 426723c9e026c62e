"""OpenCode's `export` files, its server's message lists, and the events of `run --format json`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_float, as_text, first
from tracekit.read import sessions
from tracekit.read.base import Format, Reading, Record, has
from tracekit.read.sessions import Session, Turn, objects
from tracekit.read.times import to_ns
from tracekit.spans.messages import Message, Request, Result, content_text
from tracekit.spans.span import Span
from tracekit.spans.usage import Usage

_AGENT = "opencode"
_PART = re.compile(
    r"text|reasoning|tool|file|step-(?:start|finish)|snapshot|patch|agent|retry|compaction|subtask"
)
_NOTICES = ("system", "synthetic", "compaction", "shell")
_BOOKKEEPING = ("idle", "model-switched", "agent-switched")
_EXITS = {
    "MessageAbortedError": "cancelled",
    "aborted": "cancelled",
    "MessageOutputLengthError": "max_tokens",
    "ContextOverflowError": "max_tokens",
    "ContentFilterError": "guardrail",
}
_FORK = re.compile(r"\(fork #\d+\)$")


@dataclass
class _Log:
    info: dict[str, Any]
    messages: list[Any] = field(default_factory=list)
    began: Any = None  # For printed events, the time of the first. A continued session prints the same id.


def _is_message(value: Any) -> bool:
    return has(value, "info", "parts") and has(value["info"], "role")


def _is_export(value: Any) -> bool:
    if not has(value, "info", "messages") or not has(value["info"], "id"):
        return False
    return str(value["info"]["id"]).startswith("ses_") or any(
        map(_is_message, objects(value["messages"])[:3])
    )


def _detects(value: Any) -> bool:
    is_event = has(value, "type", "sessionID") and (has(value.get("part"), "type") or has(value, "error"))
    return is_event or _is_export(value) or (_is_message(value) and "sessionID" in value["info"])


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    logs: dict[str, _Log] = {}
    for value in reading.values(records):
        with reading.attempt():
            if _is_export(value):
                yield from _spans(_Log(value["info"], list(value["messages"])), reading)
            elif _is_message(value):
                own_id = str(value["info"]["sessionID"])
                logs.setdefault(own_id, _Log({"id": own_id})).messages.append(value)
            elif has(value.get("part"), "type") or value.get("type") == "error":
                own_id = str(value["sessionID"])
                log = logs.setdefault(own_id, _Log({"id": own_id}, began=to_ns(value.get("timestamp"))))
                _add_event(value, log.messages)
            else:
                sessions.note_unknown(reading, "an event", value.get("type"))
    for log in logs.values():
        yield from _spans(log, reading)


def _add_event(event: dict[str, Any], messages: list[Any]) -> None:
    """Put the printed parts together as the messages of an export."""
    part, time = as_dict(event.get("part")), event.get("timestamp")
    last = messages[-1] if messages else None
    if part:
        is_new = last is None or part.get("messageID") != last["info"]["id"]
    else:  # An error belongs to the step under way, if there is one.
        is_new = last is None or not last["parts"] or last["parts"][-1].get("type") == "step-finish"
    if is_new:
        info = {"id": part.get("messageID"), "role": "assistant", "time": {"created": time}}
        messages.append({"info": info, "parts": []})
    messages[-1]["info"]["time"]["completed"] = time
    if part:
        messages[-1]["parts"].append(part)
    else:
        messages[-1]["info"]["error"] = event.get("error") or {"name": "error"}


def _spans(log: _Log, reading: Reading) -> list[Span]:
    own_id, parent = str(log.info["id"]), as_text(log.info.get("parentID"))
    session = Session("subagent", own_id) if parent else Session(_AGENT)
    version = tuple(map(int, re.findall(r"\d{1,6}", str(log.info.get("version") or ""))[:3]))
    forked_ns = _time(log.info, "created") if _FORK.search(str(log.info.get("title"))) else None
    is_asked = True
    for number, message in enumerate(log.messages, 1):
        with reading.attempt(f"message {number}"):
            info, parts = (message["info"], message["parts"]) if "info" in message else _flat(message)
            time_ns = _time(info, "created")
            if forked_ns and time_ns and time_ns < forked_ns:
                continue  # Copied from the session that was forked, where it is counted.
            for part in parts:
                if not _PART.fullmatch(str(part.get("type"))):
                    sessions.note_unknown(reading, "a part", part.get("type"))
            if parent:
                session.agent = as_text(first(info, "agent", "mode")) or session.agent
            if info["role"] == "assistant":
                # A command that the user ran is saved as a reply, with no step of a model.
                if is_asked or not all(part["type"] == "tool" for part in parts) or info.get("error"):
                    _reply(info, objects(parts), session, version)
                is_asked = True
            elif info["role"] == "user":
                texts = [part for part in objects(parts) if not part.get("ignored")]
                typed = _text([part for part in texts if not part.get("synthetic")])
                session.say("system", _text([part for part in texts if part.get("synthetic")]), time_ns)
                session.say("user", typed, time_ns)
                is_asked = bool(typed)
            elif info["role"] in _NOTICES:
                session.say("system", as_text(first(info, "text", "summary", "command")), time_ns)
            elif info["role"] not in _BOOKKEEPING:
                sessions.note_unknown(reading, "a message", info["role"])
    if log.began:  # A step is printed when its reply begins to arrive, so its duration is unknown.
        for turn in session.turns:
            turn.start_ns, turn.end_ns = turn.end_ns, None
    run = sessions.trace_id(_AGENT, parent or own_id, *filter(None, [log.began]))
    return session.spans(
        run, reading, {} if parent else sessions.identity(own_id, None, log.info.get("version"))
    )


def _flat(message: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The info and parts of a message in the newer layout, which holds its content itself."""
    model = as_dict(message.get("model"))
    info = message | {
        "role": message["type"],
        "modelID": model.get("id"),
        "providerID": model.get("providerID"),
    }
    return info, objects(message.get("content")) or [{"type": "text", "text": message.get("text")}]


def _time(holder: dict[str, Any], *keys: str) -> int | None:
    return to_ns(first(as_dict(holder.get("time")), *keys))


def _text(parts: list[dict[str, Any]], kind: str = "text") -> str | None:
    return "\n".join(part["text"] for part in parts if part.get("type") == kind and part.get("text")) or None


def _steps(parts: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """A message's parts, for each model call. In older versions one message holds a whole loop."""
    steps: list[list[dict[str, Any]]] = [[]]
    for part in parts:
        if part.get("type") == "step-start" and any(p.get("type") == "step-start" for p in steps[-1]):
            steps.append([])
        steps[-1].append(part)
    return steps


def _reply(
    info: dict[str, Any], parts: list[dict[str, Any]], session: Session, version: tuple[int, ...]
) -> None:
    error = as_dict(info.get("error"))
    name = as_text(first(error, "name", "type")) or "error"
    reason = _EXITS.get(name)
    steps = _steps(parts)
    for number, step in enumerate(steps, 1):
        is_last = number == len(steps)
        stated = next((p for p in step if p.get("type") == "step-finish"), info if len(steps) == 1 else {})
        calls = [part for part in step if part.get("type") == "tool"]
        reply = Message(
            "assistant", _text(step), list(map(_request, calls)), reasoning=_text(step, "reasoning")
        )
        reply.finish_reason = (as_text(first(stated, "reason", "finish")) or "").replace("-", "_") or None
        turn = Turn(reply, model=as_text(info.get("modelID")), provider=as_text(info.get("providerID")))
        turn.usage = _usage(as_dict(stated.get("tokens")), turn.provider or "", version)
        turn.cost_usd, turn.id = as_float(stated.get("cost")), info.get("id") and f"{info['id']}/{number}"
        # A step lasts until its tools are done. The model is done, near enough, when the last one starts.
        started = [_time(as_dict(call.get("state")) | call, "start", "ran") for call in calls]
        turn.start_ns = _time(info, "created") if number == 1 else None
        turn.end_ns = max(filter(None, started), default=_time(info, "completed") if is_last else None)
        if error and is_last and reason != "cancelled":
            detail = as_text((as_dict(error.get("data")) or error).get("message"))
            turn.error = f"{name}: {detail}" if detail else name
        session.turn(turn)
        for call, request in zip(calls, reply.requests, strict=True):
            _result(call, request, session)
    if error:
        session.end(reason, session.turns[-1].error)


def _request(call: dict[str, Any]) -> Request:
    name = as_text(first(call, "tool", "name")) or "unknown"
    return Request(name, as_text(first(call, "callID", "id")), as_dict(call.get("state")).get("input"))


def _result(call: dict[str, Any], request: Request, session: Session) -> None:
    state = as_dict(call.get("state"))
    details, timed = as_dict(state.get("metadata")), state | call
    if state.get("status") in ("completed", "error"):
        error = state.get("error")
        returned = as_dict(error).get("message") or error or state.get("output", state.get("content"))
        # A call with bad arguments is passed to the tool `invalid`, which succeeds.
        failed = state["status"] == "error" or bool(details.get("exit")) or request.name == "invalid"
        result = Result(content_text(returned), request.id, request.name, failed)
        session.result(result, _time(timed, "end", "completed"), _time(timed, "start", "ran"))
    if child := first(details, "sessionId", "sessionID"):
        session.delegated(request.id, str(child), as_text(as_dict(request.arguments).get("subagent_type")))


def _usage(tokens: dict[str, Any], provider: str, version: tuple[int, ...]) -> Usage | None:
    cache = as_dict(tokens.get("cache"))
    counts = sessions.usage_beside_cache(
        *map(tokens.get, ("input", "output")), *map(cache.get, ("read", "write"))
    )
    if counts is None or counts.input is None:
        return counts
    is_known_old = (0, 1) <= version < (1, 0, 62)  # These left other providers' cache reads inside the input.
    if is_known_old and not re.search("anthropic|bedrock", provider) and not counts.cache_write:
        stated = as_count(tokens["input"]) or 0
        counts.input = stated if stated >= (counts.cache_read or 0) else counts.input
    written, total = counts.output or 0, as_count(tokens.get("total"))
    reasoning = counts.reasoning = as_count(tokens.get("reasoning"))
    if reasoning:  # Older versions left it inside the output, where the provider does.
        is_beside = reasoning > written or version >= (1, 4) or not version or provider.startswith("google")
        if total != counts.input + written and (is_beside or total == counts.input + written + reasoning):
            counts.output = written + reasoning
    return counts


FORMAT = Format("opencode", "OpenCode exports and `run --format json` events", _detects, read_file=_read)
