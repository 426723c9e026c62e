"""The process that the exporter benchmark watches. It replays runs through the SDK, and prints its CPU time.

python -m benchmarks.traced_agent RUNS_FILE {none,otlp,tracekit} DESTINATION
"""

from __future__ import annotations

import json
import marshal
import os
import sys
import time
from pathlib import Path

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

SPANS_PER_SECOND = 2000


def processor(kind: str, destination: str) -> SpanProcessor:
    """Each is imported here, so that its modules count towards its memory."""
    if kind == "tracekit":
        import tracekit

        return tracekit.span_processor(destination)
    if kind == "otlp":
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        # With the default queue, a busy machine would have it drop spans, and so seem cheaper.
        return BatchSpanProcessor(OTLPSpanExporter(endpoint=destination), max_queue_size=2**20)
    return SpanProcessor()


def main(runs: str, kind: str, destination: str) -> None:
    provider = TracerProvider()
    provider.add_span_processor(processor(kind, destination))
    tracer = provider.get_tracer("workload")
    cpu, started, count = time.process_time(), time.monotonic(), 0
    with Path(runs).open("rb") as file:
        while size := int.from_bytes(file.read(4)):
            *children, (name, attributes) = marshal.loads(file.read(size))
            with tracer.start_as_current_span(name, attributes=attributes):
                for name, attributes in children:
                    tracer.start_span(name, attributes=attributes).end()
            count += len(children) + 1
            time.sleep(max(started + count / SPANS_PER_SECOND - time.monotonic(), 0))
    provider.shutdown()
    times = os.times()
    drain = times.children_user + times.children_system
    print(json.dumps({"cpu": time.process_time() - cpu, "drain_cpu": drain}))


if __name__ == "__main__":
    main(*sys.argv[1:])
