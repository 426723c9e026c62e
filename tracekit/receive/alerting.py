"""Look for alerts on an interval. Each look is a process of its own, so it cannot crash or stall the receiver."""

from __future__ import annotations

import contextlib
import logging
import subprocess
import sys
import time
from pathlib import Path

import msgspec

from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.record import drain_process

log = logging.getLogger("tracekit")


class AlertSchedule:
    """The first look starts at once."""

    def __init__(self, settings: Settings, db: Path, seconds: float) -> None:
        if not seconds > 0:
            raise TracekitError("the time between looks for alerts must be more than 0.")
        if not drain_process.can_start():
            hint = "run `tracekit alert` from cron instead."
            raise TracekitError("this program cannot start a Python process to look for alerts.", hint)
        self._settings = msgspec.structs.replace(settings, db=str(db), token=None)
        self._seconds, self._due = seconds, time.monotonic()
        self._child: subprocess.Popen[bytes] | None = None

    def look_if_due(self) -> None:
        if self._child and self._child.poll() is None:
            return
        if self._child and self._child.returncode not in (0, 2):  # With 2, it has said what was wrong.
            log.warning("a look for alerts ended with status %d.", self._child.returncode)
        self._child = None
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._seconds
            try:
                self._start()
            except OSError as error:
                log.warning("a look for alerts could not start: %s.", error.strerror)

    def _start(self) -> None:
        self._child = subprocess.Popen(
            drain_process.command("tracekit.alerts"),
            stdin=subprocess.PIPE,
            env=drain_process.environment(sys.path[1:]),
            start_new_session=True,  # Ctrl-C is meant for the receiver.
        )
        assert self._child.stdin
        with self._child.stdin as stdin:
            stdin.write(msgspec.json.encode(self._settings))

    def stop(self) -> None:
        """End a look that is under way. What it has not sent stays in the outbox."""
        if self._child:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(2)
            self._child.kill()
            self._child.wait()
