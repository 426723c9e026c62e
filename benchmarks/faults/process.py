"""A process under test, with all that it starts."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.faults import journal
from benchmarks.faults.invariants import Violation

PATIENCE_SECONDS = 300  # Only a hang takes this long.

_ROOT = Path(__file__).resolve().parents[2]


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Violation(f"gave up waiting for {what}")
        time.sleep(0.002)


class Process:
    """Runs a module of this package. Its children share its output, so the end of that means no orphans."""

    def __init__(self, module: str, *arguments: object, folder: Path, variables: dict[str, str]) -> None:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TRACEKIT_", "OTEL_"))}
        self.output = ""
        self._popen = subprocess.Popen(
            [sys.executable, "-m", f"benchmarks.faults.{module}", *map(str, arguments)],
            cwd=folder,
            env=inherited | {"PYTHONPATH": str(_ROOT), "PYTHONUNBUFFERED": "1"} | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.pid = self._popen.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._popen.stdout
        with self._popen.stdout as stream:
            while data := os.read(stream.fileno(), 1 << 16):
                self.output += data.decode(errors="replace")

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *error: object) -> None:
        if not self.has_ended():
            self._popen.kill()
            self.kill(self.children())
        self._popen.wait()
        assert self._popen.stdin
        self._popen.stdin.close()

    def has_noted(self, event: str) -> bool:
        return bool(journal.values(self.output, event))

    def children(self) -> list[int]:
        return [int(pid) for pid in journal.values(self.output, "child")]

    def said(self) -> str:
        return journal.without_notes(self.output).strip()[-3000:]

    def has_ended(self) -> bool:
        return not self._reader.is_alive()

    def wait_for_note(self, event: str) -> None:
        wait_for(lambda: self.has_noted(event) or self.has_ended(), f"the note {event!r}")

    def wait(self) -> int:
        """The exit status, once the children have gone too."""
        wait_for(lambda: self._popen.poll() is not None, "the process to exit")
        wait_for(self.has_ended, "its orphans to exit")
        return self._popen.returncode

    def kill(self, pids: list[int]) -> None:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def press_ctrl_c(self) -> None:
        """As a terminal does, to the whole process group."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGINT)
