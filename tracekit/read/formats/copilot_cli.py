"""The session events of GitHub's Copilot CLI and SDK, with their sub-agents."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_text, first, parsed
from tracekit.read import sessions
from tracekit.read.base import Format, Reading, Record, has
from tracekit.read.sessions import Session, Turn, objects
from tracekit.read.times import to_ns
from tracekit.spans import attrs, usage
from tracekit.spans.messages import Message, Request, Result, as_one
from tracekit.spans.span import Span

_AGENT = "copilot-cli"
_SIGNATURES = {
    "session.start": "sessionId",
    "user.message": "content",
    "assistant.message": "content",
    "tool.execution_start": "toolCallId",
    "tool.execution_complete": "toolCallId",
}
_BOOKKEEPING = re.compile(
    r"(?:session|hook|permission|skill|external_tool|tool_search|subagent)\.[\w.]+|result"
    r"|assistant\.(?:turn_end|turn_retry|intent|reasoning|fusion_\w+)|tool\.user_requested"
)
_PROMPT = re.compile(r"user|agent-|command-|schedule-")  # Other sources, such as skills, add context.
_EXIT_CODE = re.compile(r"with exit code (-?\d+)>\s*$")
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens")


def _detects(value: Any) -> bool:
    if not has(value, "type", "data") or not isinstance(value["data"], dict):
        return False
    if _SIGNATURES.get(value["type"]) in value["data"]:
        return True
    return has(value, "id", "timestamp", "parentId") and bool(_BOOKKEEPING.fullmatch(value["type"]))


@dataclass
class _Thread:
    session: Session
    model: str | None = None
    began_ns: int | None = None
    open: Turn | None = None  # the model call under way
    call_id: Any = None  # the provider's id for it

    def begin(self, time_ns: int | None) -> Turn:
        self.open = self.session.turn(Turn(model=self.model, start_ns=self.began_ns, end_ns=time_ns))
        self.began_ns = None
        return self.open


class _Totals:
    """The usage that each shutdown states. A resumed session counts on in some versions, and anew in others."""

    def __init__(self) -> None:
        self.models: set[str] = set()
        self.since: list[Turn] = []  # the turns after the last shutdown
        self._earlier: Counter[str] = Counter()
        self._latest: Counter[str] = Counter()

    def shutdown(self, metrics: dict[str, Any]) -> None:
        stated: Counter[str] = Counter()
        for each in map(as_dict, metrics.values()):
            stated.update({key: as_count(as_dict(each.get("usage")).get(key)) or 0 for key in _COUNTS})
            stated["requests"] += as_count(as_dict(each.get("requests")).get("count")) or 0
        if not stated["inputTokens"]:
            return
        seen = {"requests": len(self.since), "outputTokens": self._output_since()}
        counts_on = stated >= self._latest and all(
            stated[key] >= count + self._latest[key] / 2 for key, count in seen.items() if stated[key]
        )
        if not counts_on:
            self._earlier += self._latest
        self._latest, self.since = stated, []
        self.models.update(metrics)

    def attributes(self) -> dict[str, Any]:
        total = self._earlier + self._latest + Counter(outputTokens=self._output_since())
        given, written, read, stored, reasoning = (total[key] for key in _COUNTS)
        model = next(iter(self.models)) if len(self.models) == 1 else None  # Several have no one price.
        counts = usage.Usage(given, written, read, stored, reasoning or None)
        return {**counts.attributes(), attrs.REQUEST_MODEL: model}

    def _output_since(self) -> int:
        return sum(turn.usage.output or 0 for turn in self.since if turn.usage)


class _Log:
    def __init__(self, opening: dict[str, Any], reading: Reading) -> None:
        self.opening, self._reading = opening, reading
        self._main = _Thread(Session(_AGENT))
        self._threads: dict[str, _Thread] = {}  # of sub-agents, by their own id and by their call's
        self._calls: dict[str | None, tuple[_Thread, Request]] = {}
        self._started: dict[str | None, int | None] = {}
        self._by_user: set[str | None] = set()
        self._totals = _Totals()

    def take(self, event: dict[str, Any]) -> None:
        kind, data, time_ns = (
            str(event.get("type")),
            as_dict(event.get("data")),
            to_ns(event.get("timestamp")),
        )
        if kind == "subagent.started":
            self._sub_agent(str(data["toolCallId"]), as_text(event.get("agentId")), data)
        elif kind == "subagent.failed" or (kind == "subagent.completed" and data.get("cancelled")):
            error = as_text(data.get("error"))
            self._thread(data["toolCallId"]).session.end(None if error else "cancelled", error)
        else:
            thread = self._thread(event.get("agentId") or data.get("parentToolCallId"))
            if kind.startswith("session."):
                self._session_event(kind, data, thread, time_ns)
            elif not self._work(kind, data, thread, time_ns) and not (
                event.get("ephemeral") or _BOOKKEEPING.fullmatch(kind)
            ):
                sessions.note_unknown(self._reading, "an event", event.get("type"))

    def _thread(self, key: Any) -> _Thread:
        if key and str(key) not in self._threads:
            self._threads[str(key)] = _Thread(Session("subagent", str(key)))
        return self._threads[str(key)] if key else self._main

    def _sub_agent(self, call_id: str, agent_id: str | None, data: dict[str, Any]) -> None:
        thread = self._threads[agent_id or call_id] = self._thread(call_id)
        thread.session.agent = as_text(data.get("agentName")) or "subagent"
        thread.model = as_text(data.get("model"))
        if call_id in self._calls:
            self._calls[call_id][0].session.delegated(call_id, call_id, thread.session.agent)

    def _session_event(self, kind: str, data: dict[str, Any], thread: _Thread, time_ns: int | None) -> None:
        if kind in ("session.start", "session.resume", "session.model_change"):
            thread.model = as_text(first(data, "newModel", "selectedModel")) or thread.model
        elif kind == "session.compaction_complete":
            thread.session.say("system", as_text(data.get("summaryContent")), time_ns)
        elif kind == "session.error":
            reason = "max_tokens" if data.get("errorType") == "context_limit" else None
            thread.session.end(reason, as_text(data.get("message")) or "error")
        elif kind == "session.shutdown":
            self._totals.shutdown(as_dict(data.get("modelMetrics")))
            for each in (self._main, *self._threads.values()):
                each.session.updates += 1
            if data.get("shutdownType") == "error":
                thread.session.end(None, as_text(data.get("errorReason")) or "error")

    def _work(self, kind: str, data: dict[str, Any], thread: _Thread, time_ns: int | None) -> bool:
        """Take an event of the conversation, and say whether it was one."""
        call_id, text = as_text(data.get("toolCallId")), as_text(data.get("content"))
        if kind == "user.message":
            is_injected = data.get("isAutopilotContinuation") or not _PROMPT.match(
                str(data.get("source") or "user")
            )
            role = "system" if is_injected or not text else "user"
            thread.session.say(role, text or as_text(data.get("transformedContent")), time_ns)
            thread.open = None
        elif kind in ("system.message", "system.notification"):
            thread.session.say("system", text, time_ns)
        elif kind == "assistant.turn_start":
            thread.open, thread.began_ns = None, time_ns
        elif kind == "assistant.message":
            self._reply(data, thread, time_ns)
        elif kind == "assistant.usage":  # Only in events that were saved as they came
            turn = thread.open
            if turn is None or (turn.usage and turn.usage.input is not None):
                turn = self._begin(thread, time_ns)
            turn.usage = usage.from_response({key: data.get(key) for key in _COUNTS})
            turn.model = as_text(data.get("model")) or turn.model
        elif kind == "tool.user_requested":
            self._by_user.add(call_id)
        elif kind == "tool.execution_start":
            self._start(data, thread, time_ns)
        elif kind == "tool.execution_complete":
            self._complete(data, thread, time_ns)
        elif kind == "abort":
            thread.session.end("cancelled")
        else:
            return False
        return True

    def _begin(self, thread: _Thread, time_ns: int | None) -> Turn:
        self._totals.since.append(thread.begin(time_ns))
        return self._totals.since[-1]

    def _reply(self, data: dict[str, Any], thread: _Thread, time_ns: int | None) -> None:
        requests = [
            Request(str(call["name"]), as_text(call.get("toolCallId")), parsed(call.get("arguments")))
            for call in objects(data.get("toolRequests"))
        ]
        piece = Message("assistant", as_text(data.get("content") or None), requests)
        piece.reasoning = as_text(data.get("reasoningText"))
        turn, call_id = thread.open, first(data, "apiCallId", "requestId")
        continues = data.get("chunkIndex") or (call_id and call_id == thread.call_id)
        if turn is None or (turn.reply and not continues):
            turn = self._begin(thread, time_ns)
        turn.reply = as_one([turn.reply, piece]) if turn.reply else piece
        turn.model, turn.end_ns, thread.call_id = as_text(data.get("model")) or turn.model, time_ns, call_id
        written = as_count(data.get("outputTokens"))
        if written is not None and (turn.usage is None or turn.usage.input is None):
            turn.usage = usage.Usage(None, max(written, (turn.usage and turn.usage.output) or 0))
        self._calls |= {request.id: (thread, request) for request in requests}

    def _start(self, data: dict[str, Any], thread: _Thread, time_ns: int | None) -> None:
        call_id = as_text(data["toolCallId"])
        self._started[call_id] = time_ns
        if call_id not in self._calls and call_id not in self._by_user:
            request = Request(str(data["toolName"]), call_id, parsed(data.get("arguments")))
            self._calls[call_id] = thread, request
            if thread.session.turns and (reply := thread.session.turns[-1].reply):
                reply.requests.append(request)

    def _complete(self, data: dict[str, Any], thread: _Thread, time_ns: int | None) -> None:
        call_id = as_text(data["toolCallId"])
        if data.get("isUserRequested") or call_id in self._by_user:
            return
        thread, request = self._calls.get(call_id, (thread, Request("unknown")))
        returned = data.get("error") or data.get("result")
        text = as_text(first(returned, "message", "content") if isinstance(returned, dict) else returned)
        code = as_dict(data.get("shellExecution")).get("exitCode")
        if code is None and (match := _EXIT_CODE.search((text or "")[-100:])):
            code = int(match[1])
        failed = not data["success"] or bool(code) if "success" in data else None
        thread.session.result(
            Result(text, call_id, request.name, failed), time_ns, self._started.get(call_id)
        )
        if thread.open:  # In older versions, only results name the model.
            thread.open.model = as_text(data.get("model")) or thread.open.model
            thread.model = thread.open.model

    def spans(self) -> Iterator[Span]:
        start = as_dict(self.opening.get("data"))
        own_id = start.get("sessionId") or self.opening.get("id")
        run = sessions.trace_id(_AGENT, own_id or self.opening)
        values = sessions.identity(own_id, None, start.get("copilotVersion"))
        inner = {thread.session.key: thread.session for thread in self._threads.values()}.values()
        turns = [turn for session in (self._main.session, *inner) for turn in session.turns]
        if self._totals.models and not all(turn.usage and turn.usage.input for turn in turns):
            values |= self._totals.attributes()
            if self._totals.since:
                self._reading.note("input tokens are too low: a resumed session has not been closed yet")
            for turn in turns:  # A run's totals count only if no turn has any usage.
                turn.usage = None
        yield from self._main.session.spans(run, self._reading, values)
        for session in inner:
            yield from session.spans(run, self._reading)


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    logs: list[_Log] = []
    seen: set[tuple[str | None, ...]] = set()
    for event in reading.values(records):
        with reading.attempt():
            mark = tuple(as_text(event.get(key)) for key in ("id", "type", "timestamp"))
            if mark[0] and mark in seen:  # The SDK can deliver an event twice.
                continue
            seen.add(mark)
            if not logs or event.get("type") == "session.start":
                logs.append(_Log(event, reading))
            logs[-1].take(event)
    for log in logs:
        yield from log.spans()


FORMAT = Format("copilot-cli", "GitHub Copilot CLI's session events", _detects, read_file=_read)
