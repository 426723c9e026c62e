"""Pi's session files and `--mode json` output. Programs built on Pi, such as OpenClaw, write the same."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_float, as_text, first
from tracekit.read import sessions
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.sessions import Session, Turn
from tracekit.read.times import to_ns
from tracekit.spans.messages import Message, Result, content_text
from tracekit.spans.span import Span

_BOOKKEEPING = re.compile(
    r"\w+_change|custom|label|title|session_(?:info|init)|queue_update|message_(?:start|update)"
    r"|(?:agent|turn|compaction|auto_compaction|auto_retry|tool_execution)_(?:start|update|end|settled)"
)
_INJECTED = ("custom", "hookMessage", "branchSummary", "compactionSummary", "system", "developer")
_FINISHES = {"toolUse": "tool_calls", "stop": "stop", "length": "length"}
_ID_IN_PATH = re.compile(r"([0-9a-f-]{36})(?:\.jsonl)?$")


def _detects(value: Any) -> bool:
    kind = value.get("type") if isinstance(value, dict) else None
    if kind == "session":
        return has(value, "id", "timestamp", "cwd")
    if kind in ("message", "message_end"):
        message = value.get("message")
        return has(message, "role", "stopReason", "api") or has(message, "role", "toolCallId", "toolName")
    return kind in ("model_change", "thinking_level_change") and has(value, "id", "parentId", "timestamp")


class _Log:
    def __init__(self, header: dict[str, Any], reading: Reading) -> None:
        self._header, self._reading = header, reading
        self._session = Session("pi")
        self._parent = as_text(first(header, "parentSession", "branchedFrom"))
        self._forked_ns = to_ns(header.get("timestamp")) if self._parent else None
        self._printed: list[Any] = []  # In printed events, the first message's time

    def take(self, entry: dict[str, Any]) -> None:
        kind, time_ns = entry.get("type"), to_ns(entry.get("timestamp"))
        if self._forked_ns and time_ns and time_ns < self._forked_ns:
            return  # Copied from the parent session, where it is counted.
        if kind in ("message", "message_end"):
            if kind == "message_end":
                self._printed = self._printed or [to_ns(entry["message"].get("timestamp"))]
            self._message(entry["message"], time_ns, as_text(entry.get("id")))
        elif kind in ("compaction", "branch_summary", "custom_message"):
            text = content_text(first(entry, "summary", "content"))
            if entry.get("usage"):
                turns = self._session.turns
                model = {"model": turns[-1].model, "provider": turns[-1].provider} if turns else {}
                self._turn(model | entry, Message("assistant", text), time_ns, as_text(entry.get("id")))
            else:
                self._session.say("system", text, time_ns)
        elif not _BOOKKEEPING.fullmatch(str(kind)):
            sessions.note_unknown(self._reading, "an entry", kind)

    def _message(self, raw: dict[str, Any], saved_ns: int | None, own_id: str | None) -> None:
        role, content = raw["role"], raw.get("content")
        time_ns = saved_ns or to_ns(raw.get("timestamp"))
        if role == "assistant":
            if raw.get("provider") != "openclaw":  # Its copies of delivered messages are no model calls.
                self._turn(raw, sessions.message(role, content or None, self._reading), saved_ns, own_id)
        elif role == "toolResult":
            failed = bool(raw["isError"]) if "isError" in raw else None
            names = as_text(raw.get("toolCallId")), as_text(raw.get("toolName"))
            self._session.result(Result(content_text(content or ""), *names, failed), saved_ns)
        elif role == "user":
            self._session.say("user", content_text(content or None), time_ns)
        elif role in _INJECTED:
            self._session.say("system", content_text(content or raw.get("summary")), time_ns)
        elif role == "bashExecution":  # The user's own command
            if not raw.get("excludeFromContext"):
                self._session.say("system", f"$ {raw.get('command')}\n{raw.get('output') or ''}", time_ns)
        else:
            sessions.note_unknown(self._reading, "a message", role)

    def _turn(self, raw: dict[str, Any], reply: Message, end_ns: int | None, own_id: str | None) -> None:
        """A reply is dated when it is asked for, and its entry when it is complete."""
        tokens, stop = as_dict(raw.get("usage")), as_text(raw.get("stopReason"))
        counts = sessions.usage_beside_cache(*map(tokens.get, ("input", "output", "cacheRead", "cacheWrite")))
        if counts:
            counts.reasoning = as_count(first(tokens, "reasoning", "reasoningTokens"))
            counts.cache_write_1h = as_count(tokens.get("cacheWrite1h")) or None
        reply.finish_reason = _FINISHES.get(stop or "")
        turn = Turn(
            reply, counts, as_text(first(raw, "responseModel", "model")), as_text(raw.get("provider"))
        )
        turn.cost_usd, turn.id = as_float(as_dict(tokens.get("cost")).get("total")), own_id
        turn.start_ns, turn.end_ns = to_ns(raw.get("timestamp")) if "role" in raw else None, end_ns
        if stop == "error":
            turn.error = as_text(raw.get("errorMessage")) or "error"
        self._session.turn(turn)
        if stop == "aborted":
            self._session.end("cancelled")

    def spans(self) -> list[Span]:
        own_id = self._header["id"]
        parent = _ID_IN_PATH.search(self._parent or "")
        run = sessions.trace_id("pi", own_id, *self._printed)
        return self._session.spans(run, self._reading, sessions.identity(own_id, parent and parent[1]))


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    logs: list[_Log] = []
    for entry in reading.values(records):
        with reading.attempt():
            if entry.get("type") == "session":
                logs.append(_Log(entry | {"id": entry["id"]}, reading))
            elif logs:
                logs[-1].take(entry)
            elif entry.get("type") != "title":
                raise BadRecord("no line of the type session comes before this one; ingest the whole file")
    for log in logs:
        yield from log.spans()


FORMAT = Format("pi", "Pi sessions, with their branches, and `--mode json` output", _detects, read_file=_read)
