"""The OpenTelemetry exporter."""

from __future__ import annotations

import os
from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from tracekit.record import capture, recorders
from tracekit.record.writer import Writer


class DuckDBSpanExporter(SpanExporter):
    """Records spans in a tracekit store. `tracekit.span_processor()` also batches them safely.

    Each batch goes to the inbox beside the store, so `export` never waits for the database. Spans that
    cannot be written are counted on the "tracekit" logger; nothing is raised.

    Args:
        db: The store. Like the other arguments, it defaults to the setting of the same name.
        drain: Whether to move the inbox into the store, in a subprocess, now and then and at shutdown.
        inbox_max_mb: The size of the inbox at which new spans are dropped.

    Example:
        exporter = tracekit.DuckDBSpanExporter("agents.duckdb")
        provider.add_span_processor(BatchSpanProcessor(exporter))
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        drain: bool | None = None,
        inbox_max_mb: float | None = None,
    ) -> None:
        self.writer = Writer(db, drain=drain, inbox_max_mb=inbox_max_mb)
        recorders.register(self)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """On SUCCESS, every span is on the disk."""
        spans = [span for span in spans if not capture.has_taken(span)]
        lines = [line for span in spans if (line := self.writer.encode(span))]
        written = self.writer.write(lines, fsync=True)
        self.writer.do_upkeep()
        return SpanExportResult.SUCCESS if written and len(lines) == len(spans) else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Nothing is buffered, so there is no wait. False if spans were lost since the last call."""
        return self.writer.sync()

    def shutdown(self) -> None:
        self.writer.close()
