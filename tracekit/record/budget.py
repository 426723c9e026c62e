"""Track a run's spending against its own budget and those of its parent runs."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from typing import Any, Literal

from tracekit.core.config import Budget
from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import digest
from tracekit.record.forks import PerProcess

Limit = Literal["seconds", "tokens", "tool_calls", "retries"]

MAX_FAILING_CALLS = 1_000
_SHARED_LIMITS: tuple[Limit, ...] = ("seconds", "tokens", "tool_calls")


class _Shared(PerProcess):
    def _reset(self) -> None:
        self.lock = threading.RLock()


_shared = _Shared()  # One lock for all runs, since a sub-agent also spends for the runs above it.


class Meter:
    """Time, tokens and tool calls are shared with parent runs. Retries are counted per run."""

    def __init__(self, budget: Budget | None = None, parent: Meter | None = None) -> None:
        self._parent = parent
        self._started = time.monotonic()
        self._tokens = self._tool_calls = 0
        self._failures: dict[str, int] = {}  # of each call, since it last succeeded
        self.budget = budget
        if parent and parent.budget:
            own, left = budget or Budget(), parent.remaining()
            limits = {name: _least(getattr(own, name), getattr(left, name)) for name in _SHARED_LIMITS}
            self.budget = Budget(**limits, retries=_least(own.retries, parent.budget.retries))

    def spend(self, *, tokens: int = 0, tool_calls: int = 0) -> None:
        with _shared.lock:
            for meter in self._lineage():
                meter._tokens += tokens
                meter._tool_calls += tool_calls

    def called(self, name: str, arguments: Any, failed: bool) -> None:
        if self.budget is None or self.budget.retries is None:
            return
        call = digest(name, arguments)
        with _shared.lock:
            before = self._failures.pop(call, 0)
            if failed:
                self._failures[call] = before + 1
            if len(self._failures) > MAX_FAILING_CALLS:
                del self._failures[next(iter(self._failures))]

    def spent(self) -> dict[str, Any]:
        seconds = round(time.monotonic() - self._started, 3)
        with _shared.lock:
            return {"seconds": seconds, "tokens": self._tokens, "tool_calls": self._tool_calls}

    def remaining(self) -> Budget:
        left: dict[str, Any] = dict.fromkeys(_SHARED_LIMITS)
        with _shared.lock:
            for meter in self._lineage():
                for name, amount in meter.spent().items():
                    if meter.budget and (limit := getattr(meter.budget, name)) is not None:
                        left[name] = _least(left[name], max(round(limit - amount, 3), 0))
            if self.budget and self.budget.retries is not None:
                left["retries"] = max(self.budget.retries - max(self._worst_streak() - 1, 0), 0)
        return Budget(**left)

    def reached(self) -> Limit | None:
        if self.budget is None:
            return None
        left = self.remaining()
        for name in _SHARED_LIMITS:
            if getattr(left, name) == 0:
                return name
        # With no retries allowed, none are left from the start; that matters only once a call has failed.
        return "retries" if left.retries == 0 and self._worst_streak() else None

    def slice(self, share: float) -> Budget:
        if not 0 < share <= 1:
            raise TracekitError(f"a slice of {share!r} is not a share.", "give more than 0 and at most 1.")
        left = self.remaining()

        def part(count: int | None) -> int | None:  # Rounded up, since a slice of none allows no turn at all.
            return None if count is None else math.ceil(round(count * share, 6))

        return Budget(
            seconds=None if left.seconds is None else left.seconds * share,
            tokens=part(left.tokens),
            tool_calls=part(left.tool_calls),
            retries=self.budget.retries if self.budget else None,
        )

    def _worst_streak(self) -> int:
        with _shared.lock:
            return max(self._failures.values(), default=0)

    def _lineage(self) -> Iterator[Meter]:
        meter: Meter | None = self
        while meter:
            yield meter
            meter = meter._parent


def _least(*limits: Any) -> Any:
    return min((limit for limit in limits if limit is not None), default=None)
