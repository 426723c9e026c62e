"""A real `tracekit serve` process on a free loopback port, and ways to send to it."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import duckdb
from builders import Trace, otlp

JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}


class Receiver:
    def __init__(self, folder, *options, **variables):
        self.db, self._errors = folder / "tracekit.duckdb", folder / "stderr.txt"
        self.inbox = folder / "tracekit.duckdb.inbox"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TRACEKIT_", "OTEL_"))}
        with self._errors.open("a") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tracekit", "serve", "--port", "0", *options],
                cwd=folder,
                env=inherited | variables,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.printed = ""
        while "Ctrl-C" not in self.printed:
            line = self.process.stdout.readline()
            assert line, self.errors
            self.printed += line
        ports = dict(re.findall(r"OTLP/(\w+) on https?://127\.0\.0\.1:(\d+)", self.printed))
        self.port, self.grpc_address = int(ports["HTTP"]), f"127.0.0.1:{ports.get('gRPC')}"

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process.returncode is None:
            self.stop()

    @property
    def errors(self):
        return self._errors.read_text()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.printed += self.process.communicate(timeout=120)[0]
        return self.process.returncode

    def request(self, body=b"", headers=JSON, path="/v1/traces", method="POST"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.body = response.read()
            return response

    def health(self):
        return json.loads(self.request(path="/health", method="GET").body)

    def begin(self, length, sent=b""):
        """A connection that has sent the start of a request."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: {length}"
        connection.sendall(f"{head}\r\n\r\n".encode() + sent)
        return connection

    def waiting(self):
        """The spans in the inbox."""
        return [
            json.loads(line) for path in self.inbox.glob("*.spans") for line in path.read_bytes().splitlines()
        ]

    def rows(self, sql):
        """Through plain DuckDB, which drains nothing. None while the store is held."""
        with contextlib.suppress(duckdb.IOException), duckdb.connect(self.db, read_only=True) as connection:
            return connection.sql(sql).fetchall()
        return None


def eventually(condition):
    deadline = time.monotonic() + 90
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def a_run(text="It ships on Monday."):
    trace = Trace()
    agent = trace.agent()
    trace.turn(agent)
    trace.tool(agent, "find_order", {"id": 17}, "shipped")
    trace.turn(agent, text)
    return trace


def as_json(*traces):
    return json.dumps(otlp([span for trace in traces for span in trace.spans])).encode()


def as_protobuf(trace):
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for span in trace.spans:
        made = ParseDict({key: value for key, value in span.items() if not key.endswith("Id")}, spans.add())
        ids = (bytes.fromhex(span[key]) for key in ("traceId", "spanId", "parentSpanId"))
        made.trace_id, made.span_id, made.parent_span_id = ids
    return request.SerializeToString()
