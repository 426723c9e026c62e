"""Drain the files that are in the inbox now, then return."""

from __future__ import annotations

import logging

from tracekit.core.progress import Progress, no_progress
from tracekit.store.connection import StoreBusy
from tracekit.store.database import Database
from tracekit.store.drain import batch, inbox_files
from tracekit.store.drain.writer import BatchWriter
from tracekit.store.writing import Written

_WAIT_BEFORE_READING = 10

log = logging.getLogger("tracekit")


def sync(database: Database, progress: Progress = no_progress, wait: float | None = None) -> Written:
    """Drain the inbox and bring the derived tables up to date."""
    writer, written = BatchWriter(database, wait), Written()
    waiting = database.inbox.files()  # Listed once, so that a busy recorder cannot keep us here.
    inbox_files.remove_abandoned(database.inbox)
    if not waiting:
        writer.derive_stale(progress)
        return written
    rules = database.rules(wait)
    while waiting:
        current = batch.Batch(rules)
        waiting = current.read(waiting, batch.MAX_BYTES)  # Before the lock is taken, so readers get a turn.
        written.add(writer.write(current.close(), current.files, derive=not waiting, progress=progress))
    return written


def catch_up(database: Database, progress: Progress = no_progress) -> None:
    """Sync before a read, if needed. If another program keeps the store open, warn and leave it as it is."""
    if not database.is_behind():
        return
    is_readable = database.has_current_format()
    wait = min(_WAIT_BEFORE_READING, database.settings.lock_wait_seconds) if is_readable else None
    try:
        sync(database, progress, wait)
    except StoreBusy as error:
        if not is_readable:
            raise
        log.warning("%s The newest spans are left out until that program closes it.", error.message)
