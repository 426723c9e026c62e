"""What `claude --output-format stream-json` and the Agent SDK print. The `claude-code` format reads it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_float, as_text, first
from tracekit.read import sessions
from tracekit.read.base import Reading, has, uuid_hex
from tracekit.read.sessions import Session, Turn
from tracekit.read.times import to_ns
from tracekit.spans import attrs, usage
from tracekit.spans.messages import as_one
from tracekit.spans.span import Span

_AGENT = "claude-code"
_BOOKKEEPING = re.compile(
    r"system|\w+_event|tool_(?:progress|use_summary)|auth_status|control_\w+|keep_alive"
)
_EXITS = {"error_max_turns": "max_turns", "error_max_budget_usd": "budget"}
_TOTALS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def detects(value: Any) -> bool:
    if not has(value, "type", "session_id") or not uuid_hex(value["session_id"]):
        return False
    if value["type"] == "system":
        return has(value, "subtype", "uuid") or has(value, "subtype", "mcp_servers", "permissionMode")
    return value["type"] in ("user", "assistant") and has(value, "message", "parent_tool_use_id")


class _Output:
    def __init__(self, opening: dict[str, Any], reading: Reading) -> None:
        self._opening, self._reading = opening, reading
        self._sessions = {"": Session(_AGENT)}  # by the call that started each
        self._turns: dict[str | None, Turn] = {}
        self._result: dict[str, Any] = {}

    def take(self, event: dict[str, Any]) -> None:
        kind, key = event.get("type"), as_text(event.get("parent_tool_use_id")) or ""
        session, time_ns = (
            self._sessions.setdefault(key, Session("subagent", key)),
            to_ns(event.get("timestamp")),
        )
        if kind == "assistant":
            self._reply(event, session, time_ns)
        elif kind == "user":
            content = event["message"]["content"]
            message = sessions.message("user", content, self._reading)
            stated = {as_text(b.get("tool_use_id")): b.get("is_error") for b in sessions.objects(content)}
            for result in message.results:
                result.failed = False if stated.get(result.id) is False else result.failed
                session.result(result, time_ns)
            session.say("system" if event.get("isSynthetic") else "user", message.text, time_ns)
        elif kind == "result":
            self._result, ending = event, str(event.get("subtype"))
            if event.get("is_error") or ending != "success":
                session.end(_EXITS.get(ending), as_text(event.get("errors") or event.get("result")) or ending)
            else:
                session.end("completed")
        elif not _BOOKKEEPING.fullmatch(str(kind)):
            sessions.note_unknown(self._reading, "an event", kind)

    def _reply(self, event: dict[str, Any], session: Session, time_ns: int | None) -> None:
        """Each block of a reply is an event, which repeats the usage with the output counted so far."""
        body = event["message"]
        piece, own_id = sessions.message("assistant", body["content"], self._reading), as_text(body.get("id"))
        if body.get("model") == "<synthetic>":
            if event.get("error"):
                session.turn(Turn(end_ns=time_ns, error=piece.text or "error"))
            return
        turn = (own_id and self._turns.get(own_id)) or session.turn(Turn(id=own_id))
        turn.reply = as_one([turn.reply, piece]) if turn.reply else piece
        turn.usage, turn.model, turn.end_ns = usage.from_body(body), as_text(body.get("model")), time_ns
        self._turns[own_id] = turn
        session.updates += 1
        for request in piece.requests:
            if request.name in ("Task", "Agent"):
                session.delegated(
                    request.id, request.id, as_text(as_dict(request.arguments).get("subagent_type"))
                )

    def spans(self) -> Iterator[Span]:
        own_id, opening = self._opening.get("session_id"), self._opening
        values = sessions.identity(own_id, None, opening.get("claude_code_version"))
        turns = [turn for session in self._sessions.values() for turn in session.turns]
        total = self._total()
        counted = [turn.usage for turn in turns if turn.usage]
        if total and (total.input or 0) < sum(each.input or 0 for each in counted):
            self._reading.note("the last result does not cover all turns, so output tokens may be too low")
        elif total and total.output != sum(each.output or 0 for each in counted):
            values |= total.attributes() | {
                attrs.COST: as_float(first(self._result, "total_cost_usd", "cost_usd")) or None
            }
            for turn in turns:  # A run's totals count only if no turn has any usage.
                turn.usage = None
        # A resumed session prints the same id again.
        run = sessions.trace_id(_AGENT, own_id, opening.get("uuid") or [turn.id for turn in turns[:1]])
        for key, session in self._sessions.items():
            session.updates += bool(self._result)
            yield from session.spans(run, self._reading, {} if key else values)

    def _total(self) -> usage.Usage | None:
        """The result's `modelUsage` covers sub-agents, and its `usage` does not."""
        counts: Counter[str] = Counter()
        for each in map(as_dict, as_dict(self._result.get("modelUsage")).values()):
            counts.update({key: as_count(each.get(key)) or 0 for key in _TOTALS})
        by_model = sessions.usage_beside_cache(*map(counts.get, _TOTALS))
        return by_model or (
            usage.from_response(self._result.get("usage")) if len(self._sessions) == 1 else None
        )


class Stream:
    def __init__(self, reading: Reading) -> None:
        self.outputs: dict[str | None, _Output] = {}  # by session id
        self._reading = reading

    def take(self, event: dict[str, Any]) -> None:
        own_id = as_text(event.get("session_id")) or next(reversed(self.outputs), None)
        if own_id not in self.outputs:
            self.outputs[own_id] = _Output(event, self._reading)
        self.outputs[own_id].take(event)

    def spans(self) -> Iterator[Span]:
        for output in self.outputs.values():
            yield from output.spans()
