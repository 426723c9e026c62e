"""What a run has done so far: its turns, its unanswered tool requests and its tool calls."""

from __future__ import annotations

import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

from tracekit.core.jsontext import parsed
from tracekit.record.forks import PerProcess
from tracekit.spans.exits import exit_reason_named
from tracekit.spans.messages import Message, Request
from tracekit.spans.messages.model import unanswered

MAX_CALLS = 1_000
MAX_CALL_CHARACTERS = 10_000


@dataclass(frozen=True, slots=True)
class CallRecord:
    """A finished tool call. Long arguments and results are kept as their first characters."""

    name: str
    arguments: Any
    result: str | None
    failed: bool

    @classmethod
    def of(cls, name: str, arguments: str | None, result: str | None, failed: bool) -> CallRecord:
        arguments, result = (text and text[:MAX_CALL_CHARACTERS] for text in (arguments, result))
        return cls(name, parsed(arguments), result, failed)


class _Shared(PerProcess):
    def _reset(self) -> None:
        self.lock = threading.RLock()


_shared = _Shared()  # One lock for all runs, since a sub-agent also updates the runs above it.


class Progress:
    def __init__(self) -> None:
        self.parent: Progress | None = None
        self.own_turns = 0
        self.all_turns = 0  # with those of sub-agents
        self.call_count = 0
        self.awaiting_approval: set[str | None] = set()  # call ids
        self._calls: deque[CallRecord] = deque(maxlen=MAX_CALLS)
        self._unanswered: list[Request] = []
        self._wants_more = False
        self._finish_reason: str | None = None

    def calls(self) -> list[CallRecord]:
        with _shared.lock:
            return list(self._calls)

    def turn_started(self, *, within_tool: bool) -> None:
        with _shared.lock:
            self.own_turns += 1
            for progress in self._lineage():
                progress.all_turns += 1
            if not within_tool:
                self._unanswered, self._wants_more, self._finish_reason = [], False, None

    def replied(self, reply: Message, *, is_paused: bool) -> None:
        with _shared.lock:
            self._unanswered = unanswered(reply)
            self.awaiting_approval = {request.id for request in self._unanswered if is_paused}
            self._wants_more = self._wants_more or bool(self._unanswered)
            self._finish_reason = reply.finish_reason

    def answer(self, name: str, arguments: Any, call_id: str | None) -> str | None:
        """Mark the request that a tool call answers, and give the call's id."""
        with _shared.lock:
            matches = [r for r in self._unanswered if (r.id == call_id if call_id else r.name == name)]
            if not matches:
                return call_id
            # Parallel calls of one tool start in any order, so equal arguments count for more than order.
            request = next((r for r in matches if r.arguments == arguments), matches[0])
            self._unanswered.remove(request)
            return request.id

    def called(self, call: CallRecord) -> None:
        with _shared.lock:
            self._wants_more = True
            for progress in self._lineage():
                progress._calls.append(call)
                progress.call_count += 1

    def inferred_exit_reason(self, *, at_cap: bool, at_limit: bool) -> str | None:
        """Infer the exit reason of a run that gave none. None if it seems to have completed."""
        if at_cap and self._wants_more:
            return "max_turns"
        if at_limit and (self._wants_more or not self.own_turns):
            return "budget"
        if self.awaiting_approval:
            return "needs_input"
        reason = exit_reason_named(self._finish_reason)
        return reason if reason in ("max_tokens", "guardrail", "error", "cancelled") else None

    def _lineage(self) -> list[Progress]:
        return [self, *(self.parent._lineage() if self.parent else ())]
