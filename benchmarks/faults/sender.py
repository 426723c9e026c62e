"""Sends the new runs to a receiver over OTLP/HTTP, and remembers which requests were answered with 200."""

from __future__ import annotations

import contextlib
import functools
import http.client
import re
import threading
import time
from pathlib import Path

from benchmarks.faults import workload
from benchmarks.faults.invariants import STORE, require
from benchmarks.faults.process import PATIENCE_SECONDS, Process, wait_for
from tracekit.read.otlp_writer import json_line
from tracekit.record.inbox import Inbox
from tracekit.spans.span import Span

_PAUSE_SECONDS = 0.01  # so that requests go on arriving while the first are drained


@functools.cache
def requests() -> list[tuple[list[Span], bytes]]:
    return [(batch, json_line(batch)) for batch in workload.batches(workload.NEW, 40)]


class Served(Process):
    """`tracekit serve` on a free loopback port, with a sender. The work is done once all is in the store."""

    def __init__(self, folder: Path, variables: dict[str, str], first: int = 0) -> None:
        self.answers: dict[int, int] = {}
        self._inbox, self._has_begun, self._is_done = Inbox(folder / STORE), False, False
        self._is_disturbed = self._is_stopping = False
        self._due = list(enumerate(requests()))[first:]
        super().__init__(
            "victim", "", "serve", "--port", 0, "--db", STORE, folder=folder, variables=variables
        )
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._sender.start()

    def _send(self) -> None:
        wait_for(lambda: "Ctrl-C" in self.output or self.has_ended(), "the receiver to listen")
        if not (address := re.search(r"http://127\.0\.0\.1:(\d+)", self.output)):
            return
        self._has_begun = True
        connection = http.client.HTTPConnection("127.0.0.1", int(address[1]), timeout=PATIENCE_SECONDS)
        connection.auto_open = 0  # Once the receiver has gone, its port may be someone else's.
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.connect()
            for number, (_, body) in self._due:
                connection.request("POST", "/v1/traces", body, {"Content-Type": "application/json"})
                with connection.getresponse() as response:
                    self.answers[number] = response.status
                    response.read()
                time.sleep(_PAUSE_SECONDS)

    def has_noted(self, event: str) -> bool:
        if event == "begun":
            return self._has_begun
        if not self._is_disturbed:
            self._is_done = self.has_sent() and not self._inbox.files()
        return self._is_done

    def has_sent(self) -> bool:
        return not self._sender.is_alive()

    def kill(self, pids: list[int]) -> None:
        self._disturb()
        super().kill(pids)

    def press_ctrl_c(self) -> None:
        self._disturb()
        self._is_stopping = True
        super().press_ctrl_c()

    def _disturb(self) -> None:
        """From here on, `done` tells whether the work was done by then."""
        self.has_noted("done")
        self._is_disturbed = True

    def wait(self) -> int:
        """Stops the receiver once the sender has finished."""
        wait_for(self.has_sent, "the sender")
        if not self.has_ended() and not self._is_stopping:
            self.press_ctrl_c()
        require(
            set(self.answers.values()) <= {200, 503}, f"the receiver answered {set(self.answers.values())}"
        )
        return super().wait()
