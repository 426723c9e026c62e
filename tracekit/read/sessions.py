"""Collect an agent program's session, whose later events may complete earlier ones, and write it as spans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.jsontext import as_count, as_list, digest
from tracekit.read.base import BadRecord, Reading, uuid_hex
from tracekit.read.chat import unread
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs
from tracekit.spans.messages import Message, Result, read_message
from tracekit.spans.span import Span
from tracekit.spans.usage import Usage


@dataclass
class Turn:
    """One model call. Its fields may be filled in until the session is written."""

    reply: Message | None = None
    usage: Usage | None = None
    model: str | None = None
    provider: str | None = None
    cost_usd: float | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    error: str | None = None
    id: str | None = None


@dataclass
class _Returned:
    result: Result
    end_ns: int | None
    start_ns: int | None


@dataclass
class Session:
    """The work of one agent. A sub-agent has a `key`, which is unique within the run."""

    agent: str | None
    key: str = ""
    turns: list[Turn] = field(default_factory=list)
    updates: int = 0  # events that changed the session without adding to it
    _entries: list[Turn | _Returned | tuple[Message, int | None]] = field(default_factory=list)
    _delegated: list[tuple[str | None, Any, str | None]] = field(default_factory=list)
    _exit_reason: str | None = None
    _error: str | None = None
    _asked: bool = False

    def say(self, role: str, text: str | None, time_ns: int | None = None) -> None:
        """Add what the user typed, or with the role "system" what the program wrote."""
        if text and not text.isspace():
            self._entries.append((Message(role, text), time_ns))
            self._asked = self._asked or role == "user"

    def turn(self, turn: Turn) -> Turn:
        self._entries.append(turn)
        self.turns.append(turn)
        self._exit_reason, self._error = None, turn.error
        return turn

    def result(self, result: Result, end_ns: int | None = None, start_ns: int | None = None) -> None:
        self._entries.append(_Returned(result, end_ns, start_ns))

    def delegated(self, call_id: str | None, handle: Any, agent: str | None = None) -> None:
        """Say that a call started the sub-agent known by `handle`."""
        self._delegated.append((call_id, handle, agent))

    def end(self, reason: str | None, error: str | None = None) -> None:
        """State how the work ended. A later turn takes that back."""
        self._exit_reason, self._error = reason, error
        self.updates += 1

    def spans(
        self,
        trace_id: str,
        reading: Reading,
        values: dict[str, Any] | None = None,
        started_by: Sequence[Any] = (),
    ) -> list[Span]:
        """All the spans, or none if nobody spoke. `started_by` has a sub-agent's handles, best first."""
        if not (self.turns or self._asked):
            return []
        transcript = Transcript(trace_id, reading.name, self.agent, self.key)
        self._feed(transcript)
        for call_id, handle, agent in self._delegated:
            transcript.delegated(call_id, handle, agent)
        if self.key:
            transcript.started_by(*(started_by or [self.key]))
        own = {attrs.RECORDS_TOOLS: True, attrs.EXIT_REASON: self._exit_reason}
        spans = transcript.spans(own | (values or {}), self._error)
        # A later copy of the file has more entries or, after a rewind, a later time. Its spans win.
        revision = (transcript.root.end_ns or 0) // 10**9 + len(self._entries) + self.updates
        for span in spans:
            if attrs.OPERATION in span.attributes:
                span.attributes[attrs.REVISION] = revision
        return spans

    def _feed(self, transcript: Transcript) -> None:
        used: set[str | None] = set()
        for entry in self._entries:
            if isinstance(entry, Turn):
                span = transcript.turn(
                    entry.reply,
                    usage=entry.usage,
                    model=entry.model,
                    cost_usd=entry.cost_usd or None,  # These programs write 0 where they know no price.
                    start_ns=entry.start_ns,
                    end_ns=entry.end_ns,
                    error=entry.error,
                    turn_id=None if entry.id in used else entry.id,
                )
                used.add(entry.id)
                if entry.provider:
                    span.attributes[attrs.PROVIDER] = entry.provider
                if entry.end_ns is None:
                    span.end_ns = None
            elif isinstance(entry, _Returned):
                transcript.result(entry.result, entry.end_ns, entry.start_ns)
            else:
                transcript.add(*entry)


def trace_id(program: str, session_id: Any, *marks: Any) -> str:
    """A session's trace id. `marks` set it apart from other runs with the same session id."""
    return (None if marks else uuid_hex(session_id)) or digest(program, session_id, *marks, size=16)


def identity(session_id: Any, conversation_id: Any = None, version: Any = None) -> dict[str, Any]:
    """The attributes that name a session."""
    values = {
        attrs.SOURCE_ID: session_id,
        attrs.CONVERSATION_ID: conversation_id or session_id,
        "gen_ai.agent.version": version,
    }
    return {key: value for key, value in values.items() if isinstance(value, str)}


def usage_beside_cache(uncached: Any, output: Any, read: Any, written: Any) -> Usage | None:
    """Usage from a source that counts the cache beside the input, and writes zeros for unknown."""
    fresh, produced, reads, writes = map(as_count, (uncached, output, read, written))
    given = (fresh or 0) + (reads or 0) + (writes or 0)
    return Usage(None if fresh is None else given, produced, reads, writes) if given or produced else None


def note_unknown(reading: Reading, what: str, kind: Any) -> None:
    """Report that `what`, such as "an event", was skipped because its type is unknown."""
    reading.note(f"{what} of the unknown type {unread.shown(kind)} was skipped")


def message(role: Any, content: Any, reading: Reading) -> Message:
    """A message from its text or blocks. Those that are not understood draw a note."""
    found = read_message({"role": role, "content": content}, note=unread.parts(reading))
    if found is None:
        raise BadRecord("the message has no content")
    return found


def objects(items: Any) -> list[dict[str, Any]]:
    """The objects in a list."""
    return [item for item in as_list(items) if isinstance(item, dict)]
