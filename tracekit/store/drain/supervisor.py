"""Start the drain process and keep it running. Its crashes and its hold on the GIL never reach a sender."""

from __future__ import annotations

import contextlib
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.record.drain_launcher import can_drain

_RESTART_SECONDS = 5.0
_PACKAGE_ROOT = Path(__file__).resolve().parents[3]

log = logging.getLogger("tracekit")


class DrainSupervisor:
    def __init__(self, settings: Settings, db: Path) -> None:
        if not can_drain():
            hint = "serve with drain=False, and run `tracekit sync` now and then."
            raise TracekitError("this program cannot start a Python process to drain the inbox.", hint)
        self._settings = msgspec.structs.replace(settings, db=str(db), token=None)
        self._start()

    def _start(self) -> None:
        environment = {name: value for name, value in os.environ.items() if name != "TRACEKIT_TOKEN"}
        environment.setdefault("POLARS_MAX_THREADS", "1")  # Its frames are too small to share out.
        folders = [entry for entry in sys.path[1:] if Path(entry).is_absolute()]
        self._restart_at = time.monotonic() + _RESTART_SECONDS
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "tracekit.store.drain.service"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=environment | {"PYTHONPATH": os.pathsep.join([*folders, str(_PACKAGE_ROOT)])},
            start_new_session=True,  # Ctrl-C is meant for the receiver.
        )
        assert self._child.stdin and self._child.stdout
        self._orders, self._answers = self._child.stdin, self._child.stdout
        with contextlib.suppress(BrokenPipeError):
            self._orders.write(msgspec.json.encode(self._settings) + b"\n")

    def wait_until_ready(self) -> None:
        """Raises if the store does not open, so that a wrong --db is noticed before any span is accepted."""
        if not (answer := self._answers.readline()):
            hint = "`tracekit sync` may say why; --no-drain receives without it."
            raise TracekitError("the process that drains the inbox did not start.", hint)
        if problem := msgspec.json.decode(answer):
            raise TracekitError(*problem)

    def revive(self) -> None:
        if self._child.poll() is None or time.monotonic() < self._restart_at:
            return
        log.warning("the drain process ended with status %d; starting another.", self._child.returncode)
        self._orders.close()
        self._answers.close()
        with contextlib.suppress(OSError):  # The next try comes soon.
            self._start()

    def finish(self, is_impatient: Callable[[], bool]) -> None:
        """Have the rest drained. A drain that is not waited for carries on by itself."""
        if self._child.poll() not in (None, 0):
            self._restart_at = 0.0
            self.revive()
        self._orders.close()
        while self._child.poll() is None and not is_impatient():
            time.sleep(0.02)
        self._answers.close()
        if self._child.returncode != 0:
            log.warning("the last spans may still be in the inbox; the next command stores them.")
