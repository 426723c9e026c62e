"""Servers under test, each with a client that remembers which requests were answered with 200."""

from __future__ import annotations

import contextlib
import functools
import http.client
import json
import re
import threading
import time
from pathlib import Path

from benchmarks.faults import workload
from benchmarks.faults.invariants import STORE, require
from benchmarks.faults.process import PATIENCE_SECONDS, Process, wait_for
from tracekit.read.otlp_writer import json_line, protobuf_frame
from tracekit.record.inbox import Inbox
from tracekit.spans.span import Span

_PAUSE_SECONDS = 0.01  # so that requests go on arriving while the first are drained


@functools.cache
def requests() -> list[tuple[list[Span], bytes]]:
    return [(batch, json_line(batch)) for batch in workload.batches(workload.NEW, 40)]


class Served(Process):
    """`tracekit serve` on a free loopback port, with a sender. The work is done once all is in the store."""

    command: tuple[object, ...] = ("serve", "--port", 0)
    address, path = r"http://127\.0\.0\.1:(\d+)", "/v1/traces"

    def __init__(self, folder: Path, variables: dict[str, str], first: int = 0) -> None:
        self.answers: dict[int, int] = {}
        self._inbox, self._has_begun, self._is_done = Inbox(folder / STORE), False, False
        self._is_disturbed = self._is_stopping = False
        self._due = list(enumerate(self.bodies()))[first:]
        super().__init__("victim", "", *self.command, "--db", STORE, folder=folder, variables=variables)
        self._sender = threading.Thread(target=self._send_when_up, daemon=True)
        self._sender.start()

    def bodies(self) -> list[bytes]:
        return [body for _, body in requests()]

    def _send_when_up(self) -> None:
        wait_for(lambda: "Ctrl-C" in self.output or self.has_ended(), "the server to listen")
        if address := re.search(self.address, self.output):
            self._has_begun = True
            self._send(int(address[1]))

    def _send(self, port: int) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
        connection.auto_open = 0  # Once the server has gone, its port may be someone else's.
        headers = {"Content-Type": "application/json", "X-Tracekit": "1"}
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.connect()
            for number, body in self._due:
                connection.request("POST", self.path, body, headers)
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
        """Stops the server once the sender has finished."""
        wait_for(self.has_sent, "the sender")
        if not self.has_ended() and not self._is_stopping:
            self.press_ctrl_c()
        require(set(self.answers.values()) <= {200, 503}, f"the server answered {set(self.answers.values())}")
        return super().wait()


class ServedOverGrpc(Served):
    command = ("serve", "--port", 0, "--grpc-port", 0)
    address = r"gRPC on \S*127\.0\.0\.1:(\d+)"

    def bodies(self) -> list[bytes]:
        return [protobuf_frame(batch)[4:] for batch, _ in requests()]

    def _send(self, port: int) -> None:
        import grpc

        direct = [("grpc.enable_http_proxy", 0)]
        with (
            grpc.insecure_channel(f"127.0.0.1:{port}", direct) as channel,
            contextlib.suppress(grpc.RpcError),
        ):
            export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
            for number, body in self._due:
                export(body, timeout=PATIENCE_SECONDS)
                self.answers[number] = 200
                time.sleep(_PAUSE_SECONDS)


class Explored(Served):
    """`tracekit ui`, with a reviewer who marks runs as successes."""

    command = ("ui", "--port", 0, "--no-browser")
    path = "/labels/outcome"
    runs = tuple(map(workload.trace_id, workload.OLD[1:13]))

    def bodies(self) -> list[bytes]:
        return [json.dumps({"run": run, "success": True}).encode() for run in self.runs]

    def kill(self, pids: list[int]) -> None:
        self._is_stopping = True  # Its analysing process must go without a Ctrl-C.
        super().kill(pids)
