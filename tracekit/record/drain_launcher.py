"""Moves the inbox into the store from a short-lived subprocess, so the agent never loads DuckDB."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

from tracekit.record import drain_process
from tracekit.record.forks import PerProcess
from tracekit.record.inbox import Inbox
from tracekit.record.problems import logger, warn_once

INTERVAL_SECONDS = 60.0
URGENT_INTERVAL_SECONDS = 5.0
LOCK_WAIT_SECONDS = 3
SHUTDOWN_SECONDS = 30.0


class DrainLauncher(PerProcess):
    """Runs one drain at a time. A drain that fails loses nothing: the spans stay in the inbox."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._folder = _working_folder()
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._child: subprocess.Popen[bytes] | None = None
        self._errors: IO[bytes] | None = None
        self._last_start = time.monotonic()

    def start_if_due(self, *, urgent: bool) -> None:
        """Reap a finished drain and start the next if it is due. Never waits."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            interval = URGENT_INTERVAL_SECONDS if urgent else INTERVAL_SECONDS
            if self._reap(0) and time.monotonic() - self._last_start >= interval:
                self._start()
        finally:
            self._lock.release()

    def finish(self) -> None:
        """Drain what is left. A drain that outlasts the wait carries on by itself."""
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        with self._lock:
            if self._reap(SHUTDOWN_SECONDS):
                self._start()
            if not self._reap(deadline - time.monotonic()):
                logger.warning("tracekit is still writing %s in the background.", self._inbox.db)

    def _start(self) -> None:
        self._last_start = time.monotonic()
        command = drain_process.command("tracekit.store.drain", str(self._inbox.db))
        try:
            if not self._inbox.files():
                return
            # A file, because a pipe that nobody reads could block the drain.
            with contextlib.suppress(OSError):
                self._errors = tempfile.TemporaryFile()  # noqa: SIM115
            self._child = subprocess.Popen(
                [*command, "--wait", str(LOCK_WAIT_SECONDS)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors or subprocess.DEVNULL,
                cwd=self._inbox.folder,  # The agent's working folder may be gone by now.
                env=drain_process.environment(self._import_path()),
                start_new_session=True,  # Ctrl-C is meant for the agent.
            )
        except (OSError, RuntimeError, ValueError) as error:
            self._take_errors()
            self._warn(str(error))

    def _reap(self, seconds: float) -> bool:
        """Whether no drain is running, after waiting up to `seconds`."""
        if self._child is None:
            return True
        try:
            status = self._child.wait(max(seconds, 0))
        except subprocess.TimeoutExpired:
            return False
        self._child = None
        errors = self._take_errors()
        if status == drain_process.STORE_LOCKED:
            logger.info("%s is in use; new spans wait in its inbox for the next command.", self._inbox.db)
        elif status:
            self._warn(errors or f"exit status {status}")
        return True

    def _take_errors(self) -> str:
        file, self._errors = self._errors, None
        if file is None:
            return ""
        with file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1000, 0))
            return file.read().decode(errors="replace").strip()

    def _warn(self, cause: str) -> None:
        warn_once(
            f"tracekit could not move spans into {self._inbox.db}: {cause}\n"
            "They are kept in its inbox; `tracekit sync` tries again."
        )

    def _import_path(self) -> list[str]:
        """The agent's import path without its own folders, whose modules could shadow a library."""
        script = getattr(sys.modules.get("__main__"), "__file__", None)
        own = {self._folder, _working_folder(), Path(script).resolve().parent if script else None}
        return [entry for entry in sys.path if Path(entry).is_absolute() and Path(entry).resolve() not in own]


def _working_folder() -> Path | None:
    try:
        return Path.cwd()
    except OSError:
        return None
