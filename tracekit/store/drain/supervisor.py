"""Start the receiver's drain and keep it running. As a separate process, it cannot crash or stall the receiver."""

from __future__ import annotations

import contextlib
import logging
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.record import drain_process

_RESTART_SECONDS = 5.0

log = logging.getLogger("tracekit")


class DrainSupervisor:
    def __init__(self, settings: Settings, db: Path) -> None:
        if not drain_process.can_start():
            hint = "serve with drain=False, and run `tracekit sync` now and then."
            raise TracekitError("this program cannot start a Python process to drain the inbox.", hint)
        self._settings = msgspec.structs.replace(settings, db=str(db), token=None, alert_to=None)
        self._start()

    def _start(self) -> None:
        environment = drain_process.environment(sys.path[1:])
        environment.setdefault("POLARS_MAX_THREADS", "1")  # Its frames are too small to gain from threads.
        self._restart_at = time.monotonic() + _RESTART_SECONDS
        self._child = subprocess.Popen(
            drain_process.command("tracekit.store.drain.service"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=environment,
            start_new_session=True,  # Ctrl-C is meant for the receiver.
        )
        assert self._child.stdin and self._child.stdout
        self._stdin, self._stdout = self._child.stdin, self._child.stdout
        with contextlib.suppress(BrokenPipeError):
            self._stdin.write(msgspec.json.encode(self._settings) + b"\n")

    def wait_until_ready(self) -> None:
        """Raises if the store does not open, so that a wrong --db is noticed before any span is accepted."""
        if not (answer := self._stdout.readline()):
            hint = "`tracekit sync` may say why; --no-drain receives without it."
            raise TracekitError("the process that drains the inbox did not start.", hint)
        if problem := msgspec.json.decode(answer):
            raise TracekitError(*problem)

    def restart_if_dead(self) -> None:
        if self._child.poll() is None or time.monotonic() < self._restart_at:
            return
        log.warning("the drain process ended with status %d; starting another.", self._child.returncode)
        self._stdin.close()
        self._stdout.close()
        with contextlib.suppress(OSError):  # The next try comes soon.
            self._start()

    def finish(self, should_stop_waiting: Callable[[], bool]) -> None:
        """Tell the drain to empty the inbox and exit. If we stop waiting, it finishes in the background."""
        if self._child.poll() not in (None, 0):
            self._restart_at = 0.0
            self.restart_if_dead()
        self._stdin.close()
        while self._child.poll() is None and not should_stop_waiting():
            time.sleep(0.02)
        self._stdout.close()
        if self._child.returncode != 0:
            log.warning("the last spans may still be in the inbox; the next command stores them.")
