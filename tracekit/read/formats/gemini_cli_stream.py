"""What `gemini --output-format stream-json` prints. The `gemini-cli` format reads it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_text
from tracekit.read import sessions
from tracekit.read.base import Reading, has
from tracekit.read.sessions import Session, Turn
from tracekit.read.times import to_ns
from tracekit.spans import attrs, exits
from tracekit.spans.messages import Message, Request, Result
from tracekit.spans.span import Span
from tracekit.spans.usage import Usage

_FIELDS = {
    "init": ("session_id", "model"),
    "tool_use": ("tool_name", "tool_id", "parameters"),
}


def detects(value: Any) -> bool:
    fields = _FIELDS.get(str(value["type"])) if has(value, "type", "timestamp") else None
    return fields is not None and value.keys() == {"type", "timestamp", *fields}


class Stream:
    def __init__(self, reading: Reading) -> None:
        self.runs: list[tuple[dict[str, Any], Session, dict[str, Any]]] = []  # first event, work, totals
        self._reading = reading
        self._open: Turn | None = None  # takes further text and calls, until a result comes
        self._names: dict[str | None, str] = {}

    def take(self, event: dict[str, Any]) -> None:
        kind, time_ns = event.get("type"), to_ns(event.get("timestamp"))
        if kind == "init" or not self.runs:
            self.runs.append((event, Session("gemini-cli"), {}))
            self._open = None
        _, session, totals = self.runs[-1]
        call_id, error = as_text(event.get("tool_id")), as_dict(event.get("error"))
        if kind == "message" and event["role"] == "user":
            session.say("user", as_text(event["content"]), time_ns)
            self._open = None
        elif kind == "message":
            reply = self._reply(time_ns)
            reply.text = (reply.text or "") + event["content"]
        elif kind == "tool_use":
            name = self._names[call_id] = str(event["tool_name"])
            self._reply(time_ns).requests.append(Request(name, call_id, event.get("parameters")))
        elif kind == "tool_result":
            tool = self._names.get(call_id)
            failed = event.get("status") == "error" or (None if tool == "run_shell_command" else False)
            text = as_text(error.get("message") or event.get("output"))
            session.result(Result(text, call_id, tool, failed), time_ns)
            self._open = None
        elif kind == "result":
            totals |= _totals(as_dict(event.get("stats")))
            calls = sum(len(turn.reply.requests) for turn in session.turns if turn.reply)
            if (as_count(as_dict(event.get("stats")).get("tool_calls")) or 0) > calls:
                self._reading.note(
                    "the steps of sub-agents are not printed; ingest the saved session instead"
                )
            if event.get("status") == "error":
                _fail(session, ": ".join(str(error[key]) for key in ("type", "message") if key in error))
        elif kind == "error":
            if event.get("severity") == "error":
                _fail(session, as_text(event.get("message")))
        elif kind != "init":
            sessions.note_unknown(self._reading, "an event", kind)

    def _reply(self, time_ns: int | None) -> Message:
        opening, session, _ = self.runs[-1]
        turn = self._open = self._open or session.turn(Turn(model=as_text(opening.get("model"))))
        turn.reply, turn.end_ns = turn.reply or Message("assistant"), time_ns
        return turn.reply

    def spans(self) -> Iterator[Span]:
        for opening, session, totals in self.runs:
            own_id = opening.get("session_id")  # A resumed session prints the same id again.
            run = sessions.trace_id("gemini-cli", own_id, to_ns(opening.get("timestamp")))
            values = {attrs.REQUEST_MODEL: as_text(opening.get("model"))} | totals
            yield from session.spans(run, self._reading, values | sessions.identity(own_id))


def _fail(session: Session, error: str | None) -> None:
    error = error or "error"
    is_capped = "TurnLimited" in error or "session turns" in error
    session.end("max_turns" if is_capped else exits.exit_reason_of_error(error), error)


def _totals(stats: dict[str, Any]) -> dict[str, Any]:
    """Thoughts are only in the total. The sum over several models has no one price."""
    given, written, total = (
        as_count(stats.get(f"{key}_tokens")) or 0 for key in ("input", "output", "total")
    )
    if not given:
        return {}
    counts = Usage(given, max(written, total - given), as_count(stats.get("cached")))
    models = list(as_dict(stats.get("models")))
    model = {attrs.REQUEST_MODEL: models[0] if len(models) == 1 else None} if models else {}
    return {**counts.attributes(), **model}
