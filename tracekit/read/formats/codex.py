"""Codex rollout files: one thread each, whether a session, a fork of one or a sub-agent."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_text, digest, first
from tracekit.read.base import BadRecord, Format, Reading, Record, has, uuid_hex
from tracekit.read.sessions import note_unknown
from tracekit.read.sidecars import read_sidecar
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, usage
from tracekit.spans.messages import Message, Request, Result, as_one, content_text, read_message
from tracekit.spans.span import Span

_SECOND = 10**9
_MAX_ANCESTORS = 20
_READ = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "token_usage_record")
_OTHER_LINES = re.compile(r"world_state|inter_agent_communication\w*|session_state")
_OTHER_ITEMS = re.compile(r"(?:context_)?compaction\w*|ghost_snapshot|additional_tools|other|\w+_reminder")
# Notices, and events that repeat a response item.
_OTHER_EVENTS = re.compile(
    r"(?:agent|thread|session|mcp|collab|exec|patch|hook|guardian|item|turn|realtime|sub_agent|model|undo)_\w+"
    r"|\w+_(?:begin|end|delta|request|response|review_mode|reminder|notice|update|tool_call)"
    r"|context_compacted|warning|stream_error|background_event|shutdown_complete"
)
_INJECTED = re.compile(
    r"\s*(?:# AGENTS\.md instructions|<environment_context>|<[a-z_ ]+>.*</[a-z_ ]+>\s*$)", re.DOTALL
)


@dataclass
class _Reply:
    model: str | None
    time_ns: int | None
    items: list[Message] = field(default_factory=list)
    counts: usage.Usage | None = None


def _is_bare_header(value: Any) -> bool:
    """Early versions wrote a header and then bare response items."""
    return has(value, "id", "timestamp", "instructions") and len(value) <= 4


def _detects(value: Any) -> bool:
    if has(value, "type", "payload"):
        return value["type"] in ("session_meta", "response_item", "event_msg", "turn_context")
    return _is_bare_header(value)


def _spawn(meta: dict[str, Any]) -> dict[str, Any]:
    return as_dict(as_dict(as_dict(meta.get("source")).get("subagent")).get("thread_spawn"))


def _parent(meta: dict[str, Any]) -> str | None:
    return as_text(_spawn(meta).get("parent_thread_id") or meta.get("parent_thread_id"))


def _uuid7_ns(own_id: Any) -> int | None:
    """The time in a version 7 UUID."""
    digits = uuid_hex(own_id)
    return int(digits[:12], 16) * 10**6 if digits and digits[12] == "7" else None


class _Thread:
    def __init__(self, meta: dict[str, Any], reading: Reading) -> None:
        self.meta, self.id, self._reading = meta, str(meta["id"]), reading
        self.inherits = bool(meta.get("forked_from_id") or _parent(meta))
        self.replaying = False  # inside the copy of the parent's history with which a fork opens
        self.lines = 0
        self.entries: list[_Reply | tuple[Message, int | None]] = []
        self._model = as_text(meta.get("model"))
        self._open: _Reply | None = None  # takes further items
        self._uncounted: _Reply | None = None  # takes the next token count
        self._total: Any = None
        self._typed: set[str] = set()
        self._failed: dict[str | None, bool] = {}
        self._spawned: list[tuple[str | None, Any]] = []
        self._exit: str | None = None
        self._error: str | None = None

    def take(self, kind: str, payload: dict[str, Any], time_ns: int | None) -> None:
        self.lines += 1
        event = payload.get("type") if kind == "event_msg" else None
        if self.inherits and (kind == "turn_context" or event in ("task_started", "turn_started")):
            self.replaying = self._is_inherited(payload, time_ns)
        if event == "token_count":
            self._count(as_dict(payload.get("info")), time_ns)
        elif self.replaying:
            return
        elif kind == "response_item":
            self._item(payload, time_ns)
        elif kind in ("turn_context", "compacted"):
            self._model, self._open = as_text(payload.get("model")) or self._model, None
        elif kind == "token_usage_record":  # As a rule, a token count repeats it.
            if self._uncounted and not self._uncounted.counts:
                self._uncounted.counts = usage.from_response(payload.get("usage"))
        else:
            self._event(str(event), payload)

    def _is_inherited(self, turn: dict[str, Any], time_ns: int | None) -> bool:
        """Whether a line was copied from a parent thread. Its timestamp is new, but its turn id holds the old time."""
        created = _uuid7_ns(self.id) or to_ns(self.meta.get("timestamp")) or 0
        if began := _uuid7_ns(turn.get("turn_id")):
            return began < created
        if began := to_ns(turn.get("started_at")):
            return began + _SECOND <= created
        return self.replaying and (time_ns or 0) < created + _SECOND

    def _count(self, info: dict[str, Any], time_ns: int | None) -> None:
        total = info.get("total_token_usage")
        if not total or total == self._total:
            return
        self._total, counts = total, usage.from_response(info.get("last_token_usage"))
        if self.replaying or not counts or not (counts.input or counts.output):
            return
        if self._uncounted:
            self._uncounted.counts, self._open, self._uncounted = counts, None, None
        else:  # Some versions write the count before the items.
            self._open = _Reply(self._model, time_ns, counts=counts)
            self.entries.append(self._open)

    def _item(self, item: dict[str, Any], time_ns: int | None) -> None:
        message = _message(item)
        if message is None:
            if not _OTHER_ITEMS.fullmatch(str(item.get("type"))):
                note_unknown(self._reading, "a response item", item.get("type"))
            return
        if message.role != "assistant":
            self.entries.append((message, time_ns))
            self._open = None
            return
        if self._open is None:
            self._open = self._uncounted = _Reply(self._model, time_ns)
            self.entries.append(self._open)
        self._open.items.append(message)
        self._open.time_ns, self._error = time_ns, None
        if self._exit != "incomplete":
            self._exit = None

    def _event(self, event: str, payload: dict[str, Any]) -> None:
        call_id = as_text(payload.get("call_id"))
        if event == "user_message":
            self._typed.add(str(payload.get("message")).strip())
            self._open = self._uncounted = None
        elif event in ("task_started", "turn_started"):
            self._exit, self._error = "incomplete", None
        elif event in ("task_complete", "turn_complete"):
            self._error = as_text(as_dict(payload.get("error")).get("message")) or self._error
            self._exit, self._open = None if self._error else "completed", None
        elif event == "turn_aborted":
            self._exit = "cancelled"
        elif event == "error":
            self._exit, self._error = None, as_text(payload.get("message")) or "error"
        elif event == "exec_command_end" and isinstance(payload.get("exit_code"), int):
            self._failed[call_id] = payload["exit_code"] != 0
        elif event == "patch_apply_end" and "success" in payload:
            self._failed[call_id] = not payload["success"]
        elif event == "collab_agent_spawn_end":
            self._spawned.append((call_id, payload.get("new_thread_id")))
        elif event == "mcp_tool_call_end":
            result = as_dict(payload.get("result"))
            if "Err" in result or as_dict(result.get("Ok")).get("isError"):
                self._failed[call_id] = True
        elif event == "item_completed":
            self._completed(as_dict(payload.get("item")))
        elif not _OTHER_EVENTS.fullmatch(event):
            note_unknown(self._reading, "an event", payload.get("type"))

    def _completed(self, item: dict[str, Any]) -> None:
        """Newer versions write these in place of `user_message` and the events that end a call."""
        if item.get("type") == "UserMessage":
            self._typed.add((content_text(item.get("content")) or "").strip())
        elif item.get("status") in ("failed", "declined") or item.get("exit_code"):
            self._failed[as_text(item.get("id"))] = True

    def spans(self, reading: Reading) -> list[Span]:
        meta, parent = self.meta, _parent(self.meta)
        session = _session(meta, reading.path)
        trace_id = uuid_hex(session) or digest("codex", session, size=16)
        transcript = Transcript(trace_id, reading.name, "codex", self.id if parent else "")
        if instructions := as_dict(meta.get("base_instructions")).get("text") or meta.get("instructions"):
            transcript.add(Message("system", as_text(instructions)))
        self._feed(transcript)
        values = {attrs.RECORDS_TOOLS: True, attrs.REVISION: self.lines, attrs.EXIT_REASON: self._exit}
        if parent:
            spawn = meta | _spawn(meta)
            transcript.agent = as_text(first(spawn, "agent_role", "agent_type")) or "subagent"
            transcript.started_by(*filter(None, (self.id, spawn.get("agent_path"))))
        else:
            values |= {
                attrs.SOURCE_ID: self.id,
                attrs.CONVERSATION_ID: as_text(meta.get("forked_from_id")) or self.id,
                "gen_ai.agent.version": as_text(meta.get("cli_version")),
            }
        return transcript.spans(values, self._error)

    def _feed(self, transcript: Transcript) -> None:
        spawning: set[str | None] = set()
        for entry in self.entries:
            if isinstance(entry, _Reply):
                reply = as_one(entry.items)
                transcript.turn(reply, usage=entry.counts, model=entry.model, end_ns=entry.time_ns)
                spawning.update(
                    r.id for item in entry.items for r in item.requests if r.name == "spawn_agent"
                )
                continue
            message, time_ns = entry
            text = (message.text or "").strip()
            if message.role == "user" and text not in self._typed and _INJECTED.match(text):
                message.role = "system"
            for result in message.results:
                result.failed = self._failed.get(result.id, result.failed)
                if result.id in spawning:
                    self._spawned.append((result.id, first(as_dict(result.text), "agent_id", "task_name")))
            transcript.add(message, time_ns)
        for call_id, handle in self._spawned:
            if handle:
                transcript.delegated(call_id, handle)


def _message(item: dict[str, Any]) -> Message | None:
    kind, call_id = str(item.get("type")), as_text(first(item, "call_id", "id"))
    if kind in ("message", "reasoning", "function_call", "custom_tool_call"):
        return read_message(item)
    if kind == "agent_message":  # From another agent
        return Message("system", content_text(item.get("content")))
    if kind.endswith("_output"):
        return Message("tool", results=[Result(content_text(first(item, "output", "tools")), call_id)])
    if kind.endswith("_call"):  # A built-in tool. Those that the provider runs have no output item.
        request = Request(kind.removesuffix("_call"), call_id, first(item, "action", "arguments"))
        is_hosted = "call_id" not in item and item.get("status") in ("completed", "failed")
        outcome = [Result(None, call_id, request.name, item["status"] == "failed")] if is_hosted else []
        return Message("assistant", requests=[request], results=outcome)
    return None


def _session(meta: dict[str, Any], path: Path | None) -> str:
    """The id of the outermost thread. Older sub-agent files name only their parent, so follow the chain."""
    for _ in range(_MAX_ANCESTORS):
        parent = _parent(meta)
        if parent is None:
            break
        if meta.get("session_id") not in (None, meta.get("id")):
            return str(meta["session_id"])
        if path is None or as_count(_spawn(meta).get("depth")) == 1 or not uuid_hex(parent):
            return parent
        folder, name = path.absolute().parent, f"rollout-*{parent}.jsonl"
        other_days = folder.glob(f"../../../[0-9]*/[0-9]*/[0-9]*/{name}") if folder.name.isdecimal() else ()
        found = next(itertools.chain(folder.glob(name), other_days), None)
        meta = (as_dict(read_sidecar(found, first_line=True).get("payload")) if found else {}) | {
            "id": parent
        }
    return str(meta["id"])


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    threads: dict[str, _Thread] = {}
    thread: _Thread | None = None
    for line in reading.values(records):
        with reading.attempt():
            if "payload" in line:
                kind, payload = line["type"], line["payload"]
            elif "record_type" in line:  # An early version's saved state
                continue
            else:
                kind, payload = "session_meta" if _is_bare_header(line) else "response_item", line
            if kind not in _READ:
                if not _OTHER_LINES.fullmatch(str(kind)):
                    note_unknown(reading, "a line", kind)
                if thread:
                    thread.lines += 1
            elif kind != "session_meta":
                if thread is None:
                    raise BadRecord("no session_meta line comes before this one; ingest the whole file")
                thread.take(kind, payload, to_ns(line.get("timestamp")))
            elif thread and thread.inherits and not any(isinstance(e, _Reply) for e in thread.entries):
                thread.replaying = thread.replaying or payload["id"] != thread.id
            else:
                thread = threads.setdefault(str(payload["id"]), _Thread(payload, reading))
    for each in threads.values():
        if each.entries:
            with reading.attempt():
                yield from each.spans(reading)


FORMAT = Format("codex", "Codex rollouts, with forks and sub-agents", _detects, read_file=_read)
