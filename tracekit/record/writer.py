"""What the exporter and the processor share: writing to one inbox, within its cap, without raising."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from pathlib import Path

from opentelemetry.sdk.trace import ReadableSpan

from tracekit.privacy.policy import Privacy
from tracekit.record import drain_process
from tracekit.record.convert import to_line
from tracekit.record.drain_launcher import DrainLauncher
from tracekit.record.forks import PerProcess
from tracekit.record.inbox import Inbox
from tracekit.record.problems import Losses, logged, settings_or_defaults

MEASURE_SECONDS = 10.0
MEASURE_WHEN_FULL_SECONDS = 0.5
UNSYNCED_BATCHES = 256  # Older ones are left to the operating system, which writes them out unasked.
_JOINED_BYTES = 2**20

AFTER_SHUTDOWN = "they ended after shutdown. Shut the tracer provider down last."


class Writer(PerProcess):
    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        drain: bool | None = None,
        inbox_max_mb: float | None = None,
    ) -> None:
        settings = settings_or_defaults()
        self.inbox = Inbox(settings.db if db is None else db)
        self._privacy = Privacy.of(settings, self.inbox.db)
        self.losses = Losses(self.inbox.db)
        self.closed = False
        self._max_mb = settings.inbox_max_mb if inbox_max_mb is None else inbox_max_mb
        self._max_bytes = self._max_mb * 2**20
        drains = settings.drain if drain is None else drain
        self._launcher = DrainLauncher(self.inbox) if drains and drain_process.can_start() else None
        # The inbox's size when last measured, plus what this process has written since.
        self._size = 0
        self._measured_at = float("-inf")
        self._measuring_took = 0.0
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._unsynced: deque[Path] = deque(maxlen=UNSYNCED_BATCHES)
        self._lost_at_last_sync = 0

    def encode(self, span: ReadableSpan) -> bytes | None:
        """None, and a counted loss, for a span that cannot be converted."""
        try:
            return to_line(span, self._privacy)
        except Exception as error:
            self.losses.add(1, f"a span could not be converted ({type(error).__name__}).")
            return None

    def write(self, lines: list[bytes], *, fsync: bool) -> bool:
        """Add a batch to the inbox, or count it as lost. Call `do_upkeep` afterwards, holding no lock."""
        if not lines:
            return True
        with self._lock:
            problem = AFTER_SHUTDOWN if self.closed else self._write(lines, fsync)
        if problem:
            self.losses.add(len(lines), problem)
        return problem is None

    def do_upkeep(self) -> None:
        """Report losses and start a drain, each if it is due."""
        self.losses.report()
        if self._launcher and not self.closed:
            with logged("start a drain"):
                self._launcher.start_if_due(urgent=self._size > self._max_bytes / 2)

    def sync(self) -> bool:
        """Put what was written on the disk. False if spans were lost since the last call."""
        with self._lock:
            batches, self._unsynced = self._unsynced, deque(maxlen=UNSYNCED_BATCHES)
            lost_before, self._lost_at_last_sync = self._lost_at_last_sync, self.losses.total
        if batches:
            self.inbox.sync(batches)
        return self.losses.total == lost_before

    def close(self) -> None:
        with self._lock:
            if self.closed:
                return
            self.closed = True
        self.losses.report_total()
        if self._launcher:
            with logged("drain the inbox"):
                self._launcher.finish()
        self.sync()  # Last, as only the batches that were not drained need it.

    def _write(self, lines: list[bytes], fsync: bool) -> str | None:
        """Write the batch. Returns the cause if that failed."""
        size = sum(map(len, lines))
        try:
            if self._is_full():
                return f"the inbox is past {self._max_mb:g} MB. Run `tracekit sync`, or raise inbox_max_mb."
            # Joined, they take one system call. A large batch is spared the copy.
            batch = self.inbox.write([b"".join(lines)] if size < _JOINED_BYTES else lines, fsync=fsync)
        except OSError as error:
            return f"{error.strerror or error}. Check that {self.inbox.folder} is writable and has space."
        self._size += size
        if not fsync:
            self._unsynced.append(batch)
        return None

    def _is_full(self) -> bool:
        pause = MEASURE_WHEN_FULL_SECONDS if self._size >= self._max_bytes else MEASURE_SECONDS
        now = time.monotonic()
        # An inbox of very many files is slow to measure, so it is measured less often.
        if now - self._measured_at >= max(pause, 50 * self._measuring_took):
            self._size = self.inbox.size()
            self._measured_at = time.monotonic()
            self._measuring_took = self._measured_at - now
        return self._size >= self._max_bytes
