"""The short-lived process that the exporter starts to move its inbox into the store.

Exit status: 0 done, 3 the store stayed locked, 2 anything else.
"""

from __future__ import annotations

import argparse
import sys
import time

import filelock

from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.record.drain_process import STORE_LOCKED
from tracekit.record.inbox import Inbox

_QUEUE_SECONDS = 60


def drain(db: str, wait: float) -> int:
    deadline = time.monotonic() + wait
    inbox = Inbox(db)
    if not inbox.files():
        return 0
    try:
        # Drains queue here, so that only another program's lock on the store counts against `wait`.
        with filelock.FileLock(inbox.folder / "drain.lock", timeout=_QUEUE_SECONDS, mode=0o600):
            if not inbox.files():
                return 0
            from tracekit.store.connection import StoreBusy
            from tracekit.store.database import Database
            from tracekit.store.drain import once

            try:
                once.sync(Database(Settings(db=db)), wait=max(deadline - time.monotonic(), min(wait, 1.0)))
            except StoreBusy:
                return STORE_LOCKED
    except filelock.Timeout:
        return STORE_LOCKED
    except (TracekitError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db")
    parser.add_argument("--wait", type=float, default=3, help="seconds to wait for the store's lock")
    arguments = parser.parse_args()
    sys.exit(drain(arguments.db, arguments.wait))
