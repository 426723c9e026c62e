"""The process that moves the inbox into the store for as long as the receiver runs.

It reads its settings from the first line of stdin, and writes one line to stdout: `null` once the
store opens, or the error. When stdin ends, also because the receiver was killed, it drains once more and exits.
"""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

import msgspec

from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.store.connection import StoreBusy
from tracekit.store.database import Database
from tracekit.store.drain import continuous, once

_LOCK_WAIT_SECONDS = 2.0
_RETRY_SECONDS = 5.0
_COMPLAIN_SECONDS = 60.0

log = logging.getLogger("tracekit")


def run(database: Database, stopping: threading.Event) -> None:
    quiet_until = 0.0
    problem = None
    while not stopping.is_set():
        problem = _attempt(database, lambda: continuous.follow(database, stopping, _LOCK_WAIT_SECONDS))
        while problem and not stopping.is_set():
            if time.monotonic() >= quiet_until:
                log.warning("%s New spans wait in the inbox.", problem.message)
                quiet_until = time.monotonic() + _COMPLAIN_SECONDS
            if not stopping.wait(0 if isinstance(problem, StoreBusy) else _RETRY_SECONDS):
                problem = _drain(database)
    if (problem or database.inbox.files()) and (problem := _drain(database)):
        log.warning("%s The last spans stay in the inbox until the next command.", problem.message)


def _drain(database: Database) -> TracekitError | None:
    return _attempt(database, lambda: once.sync(database, wait=_LOCK_WAIT_SECONDS))


def _attempt(database: Database, work: Callable[[], object]) -> TracekitError | None:
    try:
        work()
    except TracekitError as error:
        return error
    except Exception as error:  # Only its type is named, since its text may quote a prompt.
        return TracekitError(f"{database.path} could not be written ({type(error).__name__}).")
    return None


def _open(database: Database) -> tuple[str, str | None] | None:
    """Create or check the store, and return what is wrong with it."""
    try:
        with contextlib.suppress(StoreBusy), database.writing(0):
            pass
    except TracekitError as error:
        return error.message, error.hint
    except OSError as error:
        return f"{database.path}: {error.strerror}.", "check the path and the disk."
    return None


def main() -> None:
    # A service manager signals every process at once. The receiver has requests to finish first.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    logging.basicConfig(format="warning: %(message)s")
    gc.set_threshold(200_000, 20, 20)
    sys.setswitchinterval(0.0002)  # The writing thread needs the GIL after each of its many calls to DuckDB.
    if not (line := sys.stdin.buffer.readline()):
        return
    database = Database(msgspec.json.decode(line, type=Settings))
    problem = _open(database)
    import genai_prices  # noqa: F401  Loaded now, so that the first batch does not wait for it.

    with contextlib.suppress(OSError):
        sys.stdout.buffer.write(msgspec.json.encode(problem) + b"\n")
        sys.stdout.flush()
    stopping = threading.Event()

    def wait_for_the_end() -> None:
        os.read(sys.stdin.fileno(), 1)  # Unbuffered, so that the process can exit while this waits.
        stopping.set()

    if problem is None:
        threading.Thread(target=wait_for_the_end, daemon=True).start()
        run(database, stopping)


if __name__ == "__main__":
    main()
