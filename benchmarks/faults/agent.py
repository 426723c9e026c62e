"""An agent that records the new runs through the OpenTelemetry SDK.

Usage: agent exporter|processor|forked STORE
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
from collections.abc import Iterable, Sequence

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator

import tracekit
from benchmarks.faults import disk, workload
from benchmarks.faults.journal import note
from tracekit.spans.span import Span

_CHILDREN = 3


class _GivenIds(IdGenerator):
    of: Span

    def generate_trace_id(self) -> int:
        return int(self.of.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self.of.span_id, 16)


class _BatchPerRun(SpanProcessor):
    """Calls the exporter as the SDK's processors do, but does not throw its answer away."""

    def __init__(self, db: str) -> None:
        self._exporter = tracekit.DuckDBSpanExporter(db)
        self._spans: list[ReadableSpan] = []
        self._has_succeeded = False

    def on_end(self, span: ReadableSpan) -> None:
        self._spans.append(span)
        if span.parent is None:
            self._has_succeeded = self._exporter.export(self._spans) is SpanExportResult.SUCCESS
            self._spans = []

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._has_succeeded

    def shutdown(self) -> None:
        self._exporter.shutdown()


class Agent:
    def __init__(self, way: str, db: str) -> None:
        self._ids = _GivenIds()
        self._provider = TracerProvider(resource=Resource({}), id_generator=self._ids)
        self._provider.add_span_processor(
            _BatchPerRun(db) if way == "exporter" else tracekit.span_processor(db)
        )
        self._tracer = self._provider.get_tracer("faults")
        # The end of a root is promised to survive a kill. Only a flush tells of a full disk.
        self._asks = way == "exporter" or disk.SHORT in os.environ

    def record(self, runs: Iterable[int]) -> None:
        for run in runs:
            self._end(run, self._begin(run))

    def record_in_forks(self, runs: Sequence[int]) -> None:
        """Forks in the middle of a run, so that each child inherits spans that are not yet written."""
        root = self._begin(runs[0])
        shares = [runs[1 + at :: _CHILDREN + 1] for at in range(_CHILDREN + 1)]
        context = multiprocessing.get_context("fork")  # Its children leave by os._exit, with no shutdown.
        children = [context.Process(target=self.record, args=(share,)) for share in shares[1:]]
        for child in children:
            child.start()
            note("child", child.pid)
        note("begun")
        self._end(runs[0], root)
        self.record(shares[0])
        for child in children:
            child.join()
        if not any(child.exitcode for child in children):
            note("done")

    def _begin(self, run: int) -> trace.Span:
        *children, root = workload.spans(run)
        started = self._start(root, Context())
        for child in children:
            self._start(child, trace.set_span_in_context(started)).end(child.end_ns)
        return started

    def _start(self, span: Span, context: Context) -> trace.Span:
        self._ids.of = span
        return self._tracer.start_span(
            span.name, context, attributes=span.attributes, start_time=span.start_ns
        )

    def _end(self, run: int, root: trace.Span) -> None:
        root.end(workload.spans(run)[-1].end_ns)
        if not self._asks or self._provider.force_flush():
            note("ack", run)


def main(way: str, db: str) -> None:
    disk.become_victim()
    agent = Agent(way, db)
    if way == "forked":
        agent.record_in_forks(workload.NEW)
        return
    with contextlib.suppress(KeyboardInterrupt):
        note("begun")
        agent.record(workload.NEW)
        note("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
