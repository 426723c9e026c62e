"""What recording costs the agent's process: `tracekit.span_processor` against the SDK's OTLP exporter."""

from __future__ import annotations

import contextlib
import http.server
import json
import marshal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import measuring
from benchmarks.measuring import BenchmarkFailed, against
from benchmarks.workload import Workload

RUNS = 2000


@dataclass
class Cost:
    cpu: float  # seconds
    drain_cpu: float
    megabytes: float
    drain_megabytes: float


def main(folder: Path) -> None:
    full, bare = measure(folder, RUNS, content=True), measure(folder, RUNS, content=False)
    measuring.table(["", "With content", "Without content"], *([row, full[row], bare[row]] for row in full))


def measure(folder: Path, runs: int, content: bool) -> dict[str, str]:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        file, db = Path(work, "runs.marshal"), Path(work, "exporter.duckdb")
        spans = _write_runs(file, runs, content)
        base = _cost(file, "none", "")
        with _sink() as (address, received):
            otlp = _cost(file, "otlp", address)
        ours = _cost(file, "tracekit", db)
        with duckdb.connect(db, read_only=True) as connection:
            stored = connection.sql("SELECT count(*) FROM spans").fetchall()[0][0]
    if not spans == stored == sum(received):
        raise BenchmarkFailed(f"of {spans} spans, the store has {stored} and the sink got {sum(received)}")

    def each(seconds: float) -> str:
        return f"{seconds / spans * 1e6:.0f} µs"

    return {
        "Spans": f"{spans:,}",
        "The SDK alone: CPU a span, memory": f"{each(base.cpu)}, {base.megabytes:.0f} MB",
        "OTLP exporter: added CPU a span": each(otlp.cpu - base.cpu),
        "tracekit: added CPU a span": each(ours.cpu - base.cpu),
        "tracekit's over OTLP's": against((ours.cpu - base.cpu) / (otlp.cpu - base.cpu), "x", at_most=1),
        "OTLP exporter: added memory": f"{otlp.megabytes - base.megabytes:.1f} MB",
        "tracekit: added memory": against(ours.megabytes - base.megabytes, " MB", at_most=25),
        "The drain's process: CPU a span, memory": f"{each(ours.drain_cpu)}, {ours.drain_megabytes:.0f} MB",
    }


def _write_runs(path: Path, runs: int, content: bool) -> int:
    """Each run by itself, so that the agent holds one at a time. Returns the number of spans."""

    def value(typed: dict[str, str]) -> int | str:
        return int(typed["intValue"]) if "intValue" in typed else typed["stringValue"]

    count = 0
    with path.open("wb") as file:
        for spans in Workload(1, content).runs(runs):
            run = marshal.dumps(
                [(s["name"], {a["key"]: value(a["value"]) for a in s["attributes"]}) for s in spans]
            )
            file.write(len(run).to_bytes(4) + run)
            count += len(spans)
    return count


def _cost(file: Path, kind: str, destination: object) -> Cost:
    command = [sys.executable, "-m", "benchmarks.traced_agent", file, kind, destination]
    own = drain = 0.0
    with measuring.started(command, cwd=measuring.ROOT, stdout=subprocess.PIPE) as agent:
        while agent.poll() is None:
            family = measuring.family(agent.pid)
            own, drain = (
                max(own, measuring.megabytes(family[:1])),
                max(drain, measuring.megabytes(family[1:])),
            )
            time.sleep(0.05)
        said = agent.communicate()[0]
    if agent.returncode:
        raise BenchmarkFailed(f"the agent with the processor `{kind}` exited with {agent.returncode}")
    return Cost(**json.loads(said), megabytes=own, drain_megabytes=drain)


@contextlib.contextmanager
def _sink() -> Iterator[tuple[str, list[int]]]:
    """An OTLP/HTTP address in this process, and the number of spans in each request that it gets."""
    received: list[int] = []

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            request = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            received.append(sum(len(s.spans) for group in request.resource_spans for s in group.scope_spans))
            self.send_response_only(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1/traces", received
        finally:
            server.shutdown()
