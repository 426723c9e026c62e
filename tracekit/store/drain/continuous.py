"""Drain the inbox continuously: one thread stages new files while another writes the previous batch."""

from __future__ import annotations

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from tracekit.store.database import Database
from tracekit.store.drain import inbox_files
from tracekit.store.drain.batch import MAX_BYTES, Batch
from tracekit.store.drain.writer import BatchWriter
from tracekit.store.engines import engine
from tracekit.store.writing import Written

_IDLE_POLL_SECONDS = 0.02
_POLL_SECONDS = 0.004
_GATHER_SECONDS = 1.0
_QUIET_SECONDS = 0.02
_TAIL_SECONDS = 0.2
_BURST_BYTES = 2 * 2**20
_STEP_BYTES = 2 * 2**20


def follow(database: Database, stopping: threading.Event, wait: float) -> None:
    """Store what arrives, until `stopping` is set or an error is raised. The rest stays in the inbox.

    The store is not opened while nothing arrives, since plain DuckDB does not wait for a lock.
    """
    schedule = _Schedule()
    batch: Batch | None = None
    writing: Future[Written] | None = None
    being_written: list[Path] = []
    with engine(database.path, threads=1) as reused, ThreadPoolExecutor(1, "tracekit-write") as thread:
        writer = BatchWriter(database, wait, reused, takes_turns=True)
        while not stopping.is_set():
            if writing and writing.done():
                writing.result()
                writing, being_written = None, []
                inbox_files.remove_abandoned(database.inbox)
            arrived = []
            if batch is None or batch.bytes < MAX_BYTES:
                taken = {*being_written, *(batch.files if batch else ())}
                arrived = [path for path in database.inbox.files() if path not in taken]
            if arrived:
                batch = batch or Batch(writer.rules)
                batch.read(arrived, _STEP_BYTES)
            if batch and not writing and schedule.is_due(batch, is_quiet=not arrived):
                schedule.note_write(batch)
                being_written = batch.files
                writing, batch = thread.submit(writer.write, batch.close(), batch.files), None
            elif not arrived:
                is_burst = writing or (batch and batch.bytes >= _BURST_BYTES)
                stopping.wait(_POLL_SECONDS if is_burst else _IDLE_POLL_SECONDS)
    if writing:
        writing.result()


class _Schedule:
    """Decides when to write. Each write has a fixed cost, so light traffic is written once a second.

    A burst, and the few files that trail it, are written as soon as the inbox goes quiet.
    """

    def __init__(self) -> None:
        self._last_write = 0.0
        self._was_burst = False

    def note_write(self, batch: Batch) -> None:
        self._last_write, self._was_burst = time.monotonic(), batch.bytes >= _BURST_BYTES

    def is_due(self, batch: Batch, is_quiet: bool) -> bool:
        now = time.monotonic()
        if batch.bytes >= MAX_BYTES or now - batch.created_at >= _GATHER_SECONDS:
            return True
        if not is_quiet or now - batch.updated_at < _QUIET_SECONDS:
            return False
        is_tail = self._was_burst and batch.created_at - self._last_write < _TAIL_SECONDS
        return batch.bytes >= _BURST_BYTES or is_tail or now - self._last_write >= _GATHER_SECONDS
