"""OpenHands events: actions and observations, or the SDK's events with a `kind`."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_float, as_id, as_list, as_text, dumps, first
from tracekit.read import exports
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.chat import unread
from tracekit.read.formats.messages import outcome
from tracekit.read.sessions import note_unknown
from tracekit.read.sidecars import read_sidecar
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, exits, usage
from tracekit.spans.messages import (
    Message,
    Request,
    Result,
    as_one,
    content_text,
    read_message,
    read_response,
    read_tools,
)
from tracekit.spans.span import Span

_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?\.json")
_NOT_CALLS = ("null", "recall", "change_agent_state", "condensation", "condensation_request")
_OTHER_EVENTS = re.compile(
    r"Condensation\w*|(?:ConversationStateUpdate|StreamingDelta|LLMCompletionLog|HookExecution|Token"
    r"|SecurityAnalysis|Message)Event"
)
_STATES = {
    "finished": "completed",
    "stopped": "cancelled",
    "error": "error",
    "stuck": "error",
    "rejected": "error",
}
_STATES |= dict.fromkeys(("paused", "awaiting_user_confirmation", "waiting_for_confirmation"), "needs_input")


@dataclass
class _Entry:
    message: Message
    time_ns: int | None
    response: dict[str, Any] | None = None  # a reply's id, model and usage


def _is_event(value: Any) -> bool:
    if not has(value, "source") or value["source"] not in ("agent", "user", "environment", "hook"):
        return False
    if has(value, "kind", "id", "timestamp"):
        return isinstance(value["kind"], str)
    return has(value, "action", "args") or has(value, "observation", "extras")


def _events_in(value: Any) -> list[Any] | None:
    """The events of an evaluation result or of an API page."""
    found = (
        as_list(first(value, "history", "events", "items", "trajectory")) if isinstance(value, dict) else []
    )
    found = [event for each in found for event in (each if isinstance(each, list) else [each])]
    return found if found and _is_event(found[0]) else None


class _Conversation:
    def __init__(self, has_metadata: bool, reading: Reading) -> None:
        self.entries: list[_Entry] = []
        self.tools: list[dict[str, Any]] = []
        self.metrics: list[dict[str, Any]] = []  # running totals, one for each use of a model
        self.exit: str | None = None
        self.error: str | None = None
        self._has_metadata, self._reading = has_metadata, reading
        self._replies: dict[str, _Entry] = {}
        self._calls: dict[str | None, str] = {}  # an action's id -> its call's

    def take(self, event: dict[str, Any]) -> None:
        time_ns = exports.time(event, "timestamp")
        if "kind" in event:
            self._sdk_event(event, time_ns)
        elif "observation" in event:
            self._observation(event, time_ns)
        else:
            self._action(event, time_ns)

    def count(self, stats: dict[str, Any]) -> None:
        metrics = as_dict(first(stats, "usage_to_metrics", "service_to_metrics"))
        self.metrics = [as_dict(each) for each in metrics.values()] or self.metrics

    def _reply(self, message: Message, time_ns: int | None, response: dict[str, Any]) -> None:
        """Parallel calls are separate events that share a response id."""
        self.exit = self.error = None
        response_id = as_text(response.get("id"))
        if known := self._replies.get(response_id or ""):
            ids = {request.id for request in known.message.requests}
            if not any(request.id in ids for request in message.requests):
                known.message.requests += message.requests
                return
        self.entries.append(_Entry(message, time_ns, response))
        if response_id:
            self._replies[response_id] = self.entries[-1]

    def _result(self, result: Result, time_ns: int | None) -> None:
        self.entries.append(_Entry(Message("tool", results=[result]), time_ns))

    def _action(self, event: dict[str, Any], time_ns: int | None) -> None:
        action = unicodedata.normalize("NFKC", str(event["action"])).strip().rstrip(".").lower()
        arguments = as_dict(event.get("args"))
        metadata = as_dict(event.get("tool_call_metadata"))
        text = as_text(first(arguments, "content", "final_thought", "thought"))
        if action == "system":
            self.tools = read_tools(arguments.get("tools"))
            self.entries.append(_Entry(Message("system", text), time_ns))
        elif event["source"] != "agent":
            if action == "message":
                self.entries.append(_Entry(Message("user", text), time_ns))
        elif metadata:
            response = as_dict(metadata.get("model_response"))
            reply = as_one(read_response(response)) or Message("assistant", text)
            call_id = self._calls[as_id(event.get("id"))] = str(metadata["tool_call_id"])
            own = Request(str(metadata["function_name"]), call_id, arguments)
            reply.requests = [next((request for request in reply.requests if request.id == call_id), own)]
            self._reply(reply, time_ns, response)
        elif action == "message" or (action == "finish" and self._has_metadata):
            self._reply(Message("assistant", text or as_text(event.get("message"))), time_ns, {})
        elif action not in _NOT_CALLS and not self._has_metadata:  # From before function calling
            call_id = self._calls[as_id(event.get("id"))] = f"action_{len(self.entries)}"
            given = {key: value for key, value in arguments.items() if key != "thought"}
            request = Request(action, call_id, given)
            if action == "run":
                request = Request("bash", call_id, {"command": arguments.get("command")})
            self._reply(Message("assistant", as_text(arguments.get("thought")), [request]), time_ns, {})
        elif action not in _NOT_CALLS:
            self._reading.note(
                f"an action of type {unread.shown(action)} was skipped: no model call asked for it"
            )
        if action == "finish":
            self.exit = "completed"

    def _observation(self, event: dict[str, Any], time_ns: int | None) -> None:
        kind, extras = event["observation"], as_dict(event.get("extras"))
        call_id = as_text(as_dict(event.get("tool_call_metadata")).get("tool_call_id"))
        call_id = call_id or (
            self._calls.get(as_id(event["cause"])) if event.get("cause") is not None else None
        )
        if kind == "agent_state_changed":
            self._state(extras.get("agent_state"))
            self.error = (as_text(extras.get("reason")) or self.error) if self.exit == "error" else None
        elif call_id and kind != "null":
            failed = (
                kind in ("error", "user_rejected") or extras.get("error") is True or _exited_badly(extras)
            )
            self._result(Result(as_text(event.get("content")), call_id, failed=failed), time_ns)
        elif kind == "error":
            self.entries.append(_Entry(Message("system", as_text(event.get("content"))), time_ns))

    def _state(self, state: Any) -> None:
        if self.exit not in ("completed", "error") or state in ("running", "error"):
            self.exit = _STATES.get(str(state))  # Closing a finished session stops it too.

    def _sdk_event(self, event: dict[str, Any], time_ns: int | None) -> None:
        kind, call_id = event["kind"], as_text(event.get("tool_call_id"))
        response = {"id": event.get("llm_response_id")}
        if kind == "SystemPromptEvent":
            self.tools = read_tools([tool for tool in as_list(event.get("tools")) if "kind" not in tool])
            self.entries.append(
                _Entry(Message("system", content_text([event.get("system_prompt")])), time_ns)
            )
        elif kind == "MessageEvent" and (message := read_message(event["llm_message"])):
            if message.role == "assistant":
                self._reply(message, time_ns, response)
            else:
                message.role = "user" if event["source"] == "user" else "system"
                self.entries.append(_Entry(message, time_ns))
        elif kind == "ActionEvent":
            call = as_dict(event.get("tool_call"))
            arguments = as_dict((as_dict(call.get("function")) or call).get("arguments")) or event.get(
                "action"
            )
            reply = Message("assistant", content_text(event.get("thought") or None))
            reply.requests = [Request(str(event["tool_name"]), call_id, arguments)]
            reply.reasoning = as_text(event.get("reasoning_content"))
            self._reply(reply, time_ns, response)
            self.exit = "completed" if event["tool_name"] == "finish" else None
        elif kind in ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation"):
            seen = as_dict(event.get("observation"))
            text = first(seen, "content", "output", "message") or first(event, "error", "rejection_reason")
            failed = kind != "ObservationEvent" or bool(first(seen, "error") or seen.get("is_error"))
            result = Result(
                content_text(text), call_id, as_text(event.get("tool_name")), failed or _exited_badly(seen)
            )
            self._result(result, time_ns)
        elif kind == "ConversationErrorEvent":
            self.exit, self.error = "error", f"{event.get('code')}: {event.get('detail')}"
        elif kind == "PauseEvent":
            self._state("paused")
        elif kind == "InterruptEvent":
            self._state("stopped")
        elif event.get("key") == "stats":
            self.count(as_dict(event.get("value")))
        elif event.get("key") in ("execution_status", "agent_status"):
            self._state(event.get("value"))
        elif not _OTHER_EVENTS.fullmatch(str(kind)):
            note_unknown(self._reading, "an event", kind)


def _exited_badly(fields: dict[str, Any]) -> bool | None:
    """None without an exit code; -1 means that the command is still running."""
    code = first(as_dict(fields.get("metadata")) | fields, "exit_code")
    return code != 0 if isinstance(code, int) and code != -1 else None


def _spans(events: list[tuple[int | None, Any]], fields: dict[str, Any], reading: Reading) -> list[Span]:
    """Convert a conversation. `events` are (line number or None, event); `fields` describe the whole."""
    talk = _Conversation(any(as_dict(event).get("tool_call_metadata") for _, event in events), reading)
    for number, (line, event) in enumerate(events, 1):
        with reading.attempt(f"event {number}", line):
            talk.take(event)
    if not talk.entries:
        return []
    talk.count(as_dict(fields.get("stats")))
    metrics = talk.metrics or [as_dict(fields.get("metrics"))]
    counted = {
        as_text(as_dict(u).get("response_id")): u for m in metrics for u in as_list(m.get("token_usages"))
    }
    model = as_text(metrics[0].get("model_name"))
    # A dated first event tells a conversation from others, and stays the same while the log grows.
    opening = events[0][1] if as_dict(events[0][1]).get("timestamp") else [event for _, event in events]
    transcript = Transcript(reading.trace_id(as_dict(opening).get("id"), opening), reading.name, "openhands")
    for entry in talk.entries:
        if entry.response is None:
            transcript.add(entry.message, entry.time_ns)
            continue
        response_id = as_text(entry.response.get("id"))
        counts = usage.from_response(
            entry.response.get("usage") or (response_id and counted.get(response_id))
        )
        name = as_text(entry.response.get("model")) or model
        transcript.turn(entry.message, usage=counts, model=name, end_ns=entry.time_ns)
    error = as_text(fields.get("error")) or talk.error
    totals = [usage.from_response(each.get("accumulated_token_usage")) or usage.Usage() for each in metrics]
    sums: Counter[str] = Counter()
    for total in totals:
        sums.update({key: count for key, count in total.attributes().items() if type(count) is int})
    report = as_dict(fields.get("report") or as_dict(fields.get("test_result")).get("report"))
    values = {
        attrs.RECORDS_TOOLS: True,
        attrs.REVISION: len(events),
        attrs.REQUEST_MODEL: model,
        attrs.EXIT_REASON: _reason(error) if error else talk.exit,
        attrs.MAX_TURNS: as_count((as_dict(fields.get("metadata")) | fields).get("max_iterations")),
        attrs.TASK_ID: as_id(fields.get("instance_id")),
        attrs.TOOL_DEFINITIONS: dumps(talk.tools) if talk.tools else None,
        attrs.COST: sum(as_float(each.get("accumulated_cost")) or 0 for each in metrics) or None,
    }
    return transcript.spans(values | sums | outcome(report | fields), error)


def _reason(error: str) -> str:
    return "budget" if "maximum budget" in error else exits.exit_reason_of_error(error)


def _event_files(path: Path | None) -> list[Path]:
    """Where a conversation is kept as one file for each event: all those files, in order."""
    if path is None or path.absolute().parent.name != "events" or not _EVENT_FILE.fullmatch(path.name):
        return []
    matches = filter(None, (_EVENT_FILE.fullmatch(each.name) for each in path.parent.iterdir()))
    return [path.with_name(name) for _, name in sorted((int(match[1]), match[0]) for match in matches)]


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    events: list[tuple[int | None, Any]] = []
    for value in reading.values(records):
        with reading.attempt():
            if _is_event(value):
                events.append((reading.line, value))
            elif inner := _events_in(value):
                yield from _spans([(None, event) for event in inner], value, reading)
            elif has(value, "id", "timestamp", "source"):
                note_unknown(reading, "an event", first(value, "kind", "action", "observation", "type"))
            else:
                raise BadRecord("expected an OpenHands event, or a result with events under history")
    fields = {}
    if len(events) == 1 and (paths := _event_files(reading.path)):
        if paths[-1] != reading.path:
            return  # The newest file stands for the folder, so that it is read once.
        events = []
        for path in paths:
            if event := read_sidecar(path):
                events.append((None, event))
            else:
                reading.reject(f"{path.name}, beside this file, holds no event; repair it or remove it")
        fields = read_sidecar(paths[0].absolute().parent.parent / "base_state.json")
    if events:
        yield from _spans(events, fields, reading)


FORMAT = Format(
    "openhands",
    "OpenHands trajectories, SDK events and evaluation results",
    lambda value: _is_event(value) or _events_in(value) is not None,
    read_file=_read,
)
