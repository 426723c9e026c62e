"""Keep the results of slow work until what they were made from changes."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tracekit.core.errors import TracekitError

T = TypeVar("T")
_KEPT = 6


@dataclass
class _Entry(Generic[T]):
    version: Hashable
    job: Future[T] = field(init=False)
    begun: float = field(default_factory=time.monotonic)
    rests_until: float = 0


class Memo(Generic[T]):
    """Work runs in one thread of its own, and goes on if its caller stops waiting.

    Args:
        patience: The seconds that a caller waits. Assistants give up on a call after about a minute.
        quick: Work that took longer than these seconds is not redone at once when the version changes.
        rest: It is reused for this many times as long as it took.
    """

    def __init__(self, patience: float = 45, quick: float = 2, rest: float = 20) -> None:
        self._patience, self._quick, self._rest = patience, quick, rest
        self._entries: OrderedDict[Hashable, _Entry[T]] = OrderedDict()
        self._thread = ThreadPoolExecutor(1, "tracekit-analysis")
        self._lock = threading.Lock()

    def get(self, key: Hashable, version: Hashable, work: Callable[[], T]) -> tuple[T, float | None]:
        """The result, and its age in seconds if it is of an earlier version."""
        with self._lock:
            entry = self._entries.pop(key, None)
            if entry is None or not _is_usable(entry, version):
                entry = _Entry(version)
                entry.job = self._thread.submit(self._do, entry, work)
            self._entries[key] = entry
            if len(self._entries) > _KEPT:
                self._entries.popitem(last=False)
        if not wait([entry.job], self._patience).done:
            raise TracekitError(
                "the analysis is still running, and goes on in the background.",
                "make the same call again to get it. Running `tracekit diagnose` once in a terminal saves each "
                "run's findings, which makes later analyses much quicker.",
            )
        return entry.job.result(), None if entry.version == version else time.monotonic() - entry.begun

    def stop_resting(self) -> None:
        """Have the next `get` redo work that is out of date, however slow it was."""
        with self._lock:
            for entry in self._entries.values():
                entry.rests_until = 0

    def ready(self) -> dict[Hashable, T]:
        """The results at hand, whatever their version, most recently used first."""
        with self._lock:
            jobs = [(key, entry.job) for key, entry in reversed(self._entries.items())]
        return {key: job.result() for key, job in jobs if job.done() and not job.exception()}

    def _do(self, entry: _Entry[T], work: Callable[[], T]) -> T:
        entry.begun = time.monotonic()
        result = work()
        if (took := time.monotonic() - entry.begun) > self._quick:
            entry.rests_until = time.monotonic() + self._rest * took
        return result


def _is_usable(entry: _Entry[T], version: Hashable) -> bool:
    if not entry.job.done():
        return True
    return not entry.job.exception() and (entry.version == version or time.monotonic() < entry.rests_until)
