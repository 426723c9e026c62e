"""Count what was received, and log what was not: senders ignore partial success and hide most errors."""

from __future__ import annotations

import logging
import time
from collections import Counter
from dataclasses import dataclass

from tracekit.core.formatting import plural
from tracekit.receive.replies import Receipt, Refusal

_QUIET_SECONDS = 10

log = logging.getLogger("tracekit")


@dataclass
class Received:
    """What a receiver has done since it started."""

    spans: int = 0
    log_records: int = 0
    rejected: int = 0  # spans and log records left out of requests that succeeded
    refused: int = 0  # requests


class Tally:
    """The receiver's counters. Use them only from the event loop."""

    def __init__(self) -> None:
        self.received = Received()
        self._counts: Counter[str] = Counter()
        self._unlogged: dict[str, str] = {}
        self._quiet_until: dict[str, float] = {}

    def stored(self, receipt: Receipt, count: int) -> None:
        if receipt.signal == "traces":
            self.received.spans += count
        else:
            self.received.log_records += count
        if receipt.rejected:
            self.received.rejected += receipt.rejected
            noun = "span" if receipt.signal == "traces" else "log record"
            self._counts[noun] += receipt.rejected
            self._unlogged[noun] = f"rejected {plural(self._counts[noun], noun)} so far: {receipt.reason}"
            self.report()

    def refused(self, refusal: Refusal) -> None:
        self.received.refused += 1
        status = str(refusal.status)
        self._counts[status] += 1
        requests = plural(self._counts[status], "request")
        self._unlogged[status] = f"refused {requests} with {status} so far: {refusal.message}"
        self.report()

    def report(self, *, everything: bool = False) -> None:
        """Log each count that has grown, unless it was logged a moment ago."""
        now = time.monotonic()
        for kind in list(self._unlogged):
            if everything or now >= self._quiet_until.get(kind, now):
                self._quiet_until[kind] = now + _QUIET_SECONDS
                log.warning("%s", self._unlogged.pop(kind))
