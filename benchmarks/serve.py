"""`tracekit serve` against MLflow's server: the same requests, timed until every span is queryable."""

from __future__ import annotations

import contextlib
import http.client
import itertools
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import measuring, mlflow_server
from benchmarks.measuring import BenchmarkFailed
from benchmarks.workload import Workload
from tracekit.record.inbox import Inbox

SPANS = 10_000
SUSTAINED_SPANS = 100_000
SPANS_PER_REQUEST = 512  # the SDK's default
_PATIENCE_SECONDS = 600
_REST_SECONDS = 2


@dataclass
class Load:
    requests: list[bytes]
    spans: int
    traces: int


@dataclass
class Result:
    spans: int
    acknowledged: float  # seconds
    queryable: float
    cpu: float
    megabytes: float
    store_bytes: int = 0

    @property
    def rate(self) -> float:
        return self.spans / self.queryable

    def cells(self) -> list[str]:
        return [
            f"{self.spans:,}",
            f"{self.acknowledged:.2f} s",
            f"{self.queryable:.2f} s",
            f"{self.rate:,.0f}",
            f"{self.cpu / self.spans * 1e6:,.0f} µs",
            f"{self.megabytes:,.0f} MB",
            f"{self.store_bytes / self.spans:,.0f}",
        ]


def main(folder: Path) -> None:
    first, load = make_load(SPANS_PER_REQUEST, seed=2), make_load(SPANS)
    theirs, ours = of_mlflow(folder, first, load), of_tracekit(folder, first, load)
    sustained = of_tracekit(folder, first, make_load(SUSTAINED_SPANS))
    measuring.table(
        ["Server", "Spans", "Acknowledged", "Queryable", "Spans/s", "CPU a span", "Memory", "Bytes a span"],
        [f"MLflow {mlflow_server.VERSION}", *theirs.cells()],
        ["tracekit", *ours.cells()],
        ["tracekit, sustained", *sustained.cells()],
    )
    print(f"tracekit's rate over MLflow's: {measuring.against(ours.rate / theirs.rate, 'x', at_least=20)}.\n")


def make_load(count: int, seed: int = 1) -> Load:
    """The workload's spans in the order that they end, so that runs straddle requests."""
    spans = itertools.islice(itertools.chain.from_iterable(Workload(seed, content=True).runs(count)), count)
    requests, traces = [], set()
    while batch := list(itertools.islice(spans, SPANS_PER_REQUEST)):
        requests.append(_request(batch))
        traces.update(span["traceId"] for span in batch)
    return Load(requests, count, len(traces))


def _request(spans: list[dict[str, Any]]) -> bytes:
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    group.resource.attributes.add(key="service.name", value={"string_value": "shop"})
    scope = group.scope_spans.add(scope={"name": "workload"})
    for span in spans:
        made = scope.spans.add(
            trace_id=bytes.fromhex(span["traceId"]),
            span_id=bytes.fromhex(span["spanId"]),
            parent_span_id=bytes.fromhex(span.get("parentSpanId", "")),
            name=span["name"],
            kind=span["kind"],
            start_time_unix_nano=int(span["startTimeUnixNano"]),
            end_time_unix_nano=int(span["endTimeUnixNano"]),
            status=span["status"],
        )
        for pair in span["attributes"]:
            value = made.attributes.add(key=pair["key"]).value
            if "intValue" in pair["value"]:
                value.int_value = int(pair["value"]["intValue"])
            else:
                value.string_value = pair["value"]["stringValue"]
    return request.SerializeToString()


def of_mlflow(folder: Path, first: Load, load: Load) -> Result:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        db = Path(work, "mlflow.db")
        with mlflow_server.running(db) as (pid, port):
            return _measure(pid, port, mlflow_server.HEADERS, db, mlflow_server.stored, first, load)


def of_tracekit(folder: Path, first: Load, load: Load) -> Result:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        db = Path(work, "serve.duckdb")
        command = [*measuring.TRACEKIT, "serve", "--port", 0, "--db", db]
        with measuring.started(command, cwd=work, stdout=subprocess.PIPE) as server:
            assert server.stdout
            if not (line := server.stdout.readline()):
                raise BenchmarkFailed("tracekit serve did not start")
            return _measure(server.pid, int(line.rpartition(b":")[2]), {}, db, _stored, first, load)


def _stored(db: Path) -> tuple[int, int] | None:
    """The spans, and the runs once all are derived, as plain DuckDB sees them."""
    if Inbox(db).files():
        return None  # A query would only keep the writer waiting.
    sql = "SELECT (SELECT count(*) FROM spans), (SELECT count(*) FROM runs), (SELECT count(*) FROM stale_traces)"
    with contextlib.suppress(duckdb.IOException), duckdb.connect(db, read_only=True) as connection:
        spans, runs, stale = connection.sql(sql).fetchall()[0]
        return None if stale else (spans, runs)
    return None


def _measure(
    pid: int,
    port: int,
    headers: dict[str, str],
    db: Path,
    stored: Callable[[Path], tuple[int, int] | None],
    first: Load,
    load: Load,
) -> Result:
    """`first` is not timed: it has the server load what it loads late."""

    def wait_for(*wanted: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (found := stored(db)) != wanted:
            if time.monotonic() > deadline:
                raise BenchmarkFailed(f"{db.name} has {found} spans and runs, not {wanted}")
            time.sleep(0.005)

    def size() -> int:
        return sum(path.stat().st_size for path in db.parent.glob(f"{db.name}*") if path.is_file())

    send(port, headers, first)
    wait_for(first.spans, first.traces)
    time.sleep(_REST_SECONDS)
    size_before, cpu_before = size(), _cpu_seconds(pid)
    with measuring.Peak(pid) as peak:
        started = time.perf_counter()
        send(port, headers, load)
        acknowledged = time.perf_counter() - started
        wait_for(first.spans + load.spans, first.traces + load.traces)
        queryable = time.perf_counter() - started
    cpu = _cpu_seconds(pid) - cpu_before
    return Result(load.spans, acknowledged, queryable, cpu, peak.megabytes, size() - size_before)


def send(port: int, headers: dict[str, str], load: Load) -> None:
    """One request at a time on one connection, as an SDK sends."""
    headers = headers | {"Content-Type": "application/x-protobuf"}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, _PATIENCE_SECONDS)) as connection:
        for body in load.requests:
            connection.request("POST", "/v1/traces", body, headers)
            response = connection.getresponse()
            said = response.read()
            if response.status != 200:
                raise BenchmarkFailed(f"a request got {response.status}: {said[:300]!r}")


def _cpu_seconds(pid: int) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in measuring.family(pid))
