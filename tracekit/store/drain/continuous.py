"""Drain an inbox that keeps filling: one thread stages what arrives while another writes what came before."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from tracekit.derive.rules import Rules
from tracekit.store import refresh
from tracekit.store.connection import Connection, engine
from tracekit.store.database import Database
from tracekit.store.drain import inbox_files
from tracekit.store.drain.batch import Batch
from tracekit.store.staging import Staged

_IDLE_POLL_SECONDS = 0.02
_POLL_SECONDS = 0.004
_GATHER_SECONDS = 1.0
_LULL_SECONDS = 0.02
_TAIL_SECONDS = 0.2
_BURST_BYTES = 2 * 2**20
_MOST_BYTES = 32 * 2**20
_STEP_BYTES = 2 * 2**20
_OWN_TURN_SECONDS = 1.0
_OTHERS_TURN_SECONDS = 0.1  # Longer than a waiting command sleeps between its tries.


class ContinuousDrain(Database):
    """Drain the inbox continuously."""

    _busy_since = _released = _write_begun = 0.0
    _was_burst = False
    _last_rules = Rules()  # As of the last write. Spans staged by outdated rules are derived again.

    def follow(self, stopping: threading.Event, wait: float) -> None:
        """Store what arrives, until `stopping` is set or an error is raised. The rest stays in the inbox.

        The store is not opened while nothing arrives, since plain DuckDB does not wait for a lock.
        """
        batch: Batch | None = None
        writing: Future[None] | None = None
        being_written: list[Path] = []
        with engine(self.path, threads=1) as kept, ThreadPoolExecutor(1, "tracekit-write") as writer:
            while not stopping.is_set():
                if writing and writing.done():
                    writing.result()
                    writing, being_written = None, []
                arrived = []
                if batch is None or batch.bytes < _MOST_BYTES:
                    taken = {*being_written, *(batch.files if batch else ())}
                    arrived = [path for path in self.inbox.files() if path not in taken]
                if arrived:
                    batch = batch or Batch(self._last_rules)
                    files, size = inbox_files.first(arrived, _STEP_BYTES)
                    batch.add(inbox_files.spans_in(files), files, size)
                if batch and not writing and self._is_due(batch, is_quiet=not arrived):
                    self._write_begun, being_written = time.monotonic(), batch.files
                    self._was_burst = batch.bytes >= _BURST_BYTES
                    writing, batch = writer.submit(self._write, kept, batch.close(), batch.files, wait), None
                elif not arrived:
                    is_burst = writing or (batch and batch.bytes >= _BURST_BYTES)
                    stopping.wait(_POLL_SECONDS if is_burst else _IDLE_POLL_SECONDS)
        if writing:
            writing.result()

    def _is_due(self, batch: Batch, is_quiet: bool) -> bool:
        """A write has a fixed cost, so a trickle is written once a second. A burst does not wait, nor does its tail."""
        now = time.monotonic()
        if batch.bytes >= _MOST_BYTES or now - batch.begun >= _GATHER_SECONDS:
            return True
        has_lull = is_quiet and now - batch.grown >= _LULL_SECONDS
        is_tail = self._was_burst and batch.begun - self._write_begun < _TAIL_SECONDS
        return has_lull and (
            batch.bytes >= _BURST_BYTES or is_tail or now - self._write_begun >= _GATHER_SECONDS
        )

    def _write(self, kept: Connection, staged: Staged, files: list[Path], wait: float) -> None:
        _, is_current = self._land(staged, files, kept, wait, derive=True)
        if not is_current:
            self._derive_the_rest(kept, wait)
        inbox_files.sweep(self.inbox)

    @contextlib.contextmanager
    def writing_with(self, kept: Connection | None, wait: float | None = None) -> Iterator[Connection]:
        self._let_others_in()
        try:
            with super().writing_with(kept, wait) as connection:
                self._last_rules = refresh.rules_of(connection)
                yield connection
        finally:
            self._released = time.monotonic()

    def _let_others_in(self) -> None:
        """Pause after a stretch of writes, so that a backlog cannot shut other commands out."""
        now = time.monotonic()
        pause = self._released + _OTHERS_TURN_SECONDS - now
        if pause <= 0 or now - self._busy_since > _OWN_TURN_SECONDS:
            time.sleep(max(pause, 0))
            self._busy_since = time.monotonic()
