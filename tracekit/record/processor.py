"""A span processor that batches without dropping: a full buffer is written, never trimmed."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from tracekit.record import capture, recorders
from tracekit.record.forks import PerProcess
from tracekit.record.writer import Writer

MAX_BUFFERED_SPANS = 512
MAX_BUFFERED_BYTES = 4 * 2**20
MAX_OPEN_SPANS = 50_000
FLUSH_SECONDS = 1.0


def span_processor(
    db: str | os.PathLike[str] | None = None,
    *,
    drain: bool | None = None,
    inbox_max_mb: float | None = None,
) -> SpanProcessor:
    """Make an OpenTelemetry span processor that records every span in a tracekit store.

    A run is in the store's inbox by the time its root span has ended, and any other span within about
    a second.

    Args:
        db: The store. Like the other arguments, it defaults to the setting of the same name.
        drain: Whether a subprocess moves the inbox into the store, periodically and at shutdown.
        inbox_max_mb: The size of the inbox at which new spans are dropped.

    Example:
        provider = TracerProvider()
        provider.add_span_processor(tracekit.span_processor("agents.duckdb"))
    """
    processor = InboxProcessor(Writer(db, drain=drain, inbox_max_mb=inbox_max_mb))
    recorders.register(processor)
    return processor


class InboxProcessor(SpanProcessor, PerProcess):
    """Buffers a span only while its parent is open in this process.

    Any other span may be the process's last: a root, a late span, or the work of a forked child that
    will leave by `os._exit`.
    """

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        PerProcess.__init__(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._lines: list[bytes] = []
        self._bytes = 0
        self._open: OrderedDict[tuple[int, int], None] = OrderedDict()
        self._timer: threading.Timer | None = None
        self._closing = False

    def on_start(self, span: ReadableSpan, parent_context: Context | None = None) -> None:
        context = span.get_span_context()
        if context is not None and context.trace_flags.sampled:
            with self._lock:
                self._open[context.trace_id, context.span_id] = None
                if len(self._open) > MAX_OPEN_SPANS:
                    self._open.popitem(last=False)

    def on_end(self, span: ReadableSpan) -> None:
        context = span.get_span_context()
        if context is None or not context.trace_flags.sampled:
            return
        line = None if capture.has_taken(span) else self.writer.encode(span)
        with self._lock:
            self._open.pop((context.trace_id, context.span_id), None)
            if line:
                self._lines.append(line)
                self._bytes += len(line)
            if line and self._can_wait(span) and self._start_timer():
                return
            self._write()
        self.writer.do_upkeep()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Put every ended span on the disk. False if spans were lost since the last call."""
        with self._lock:
            self._write()
        self.writer.do_upkeep()
        return self.writer.sync()

    def shutdown(self) -> None:
        with self._lock:
            self._closing = True
            if self._timer:
                self._timer.cancel()
            self._write()
        self.writer.close()

    def _can_wait(self, span: ReadableSpan) -> bool:
        return (
            span.parent is not None
            and (span.parent.trace_id, span.parent.span_id) in self._open
            and len(self._lines) < MAX_BUFFERED_SPANS
            and self._bytes < MAX_BUFFERED_BYTES
            and not (self._closing or self.writer.closed)
        )

    def _start_timer(self) -> bool:
        """Whether a timer is now running. None can start while the interpreter exits."""
        if self._timer is None:
            timer = threading.Timer(FLUSH_SECONDS, self._on_timer)
            timer.name, timer.daemon = "tracekit-flush", True
            try:
                timer.start()
            except RuntimeError:
                return False
            self._timer = timer
        return True

    def _on_timer(self) -> None:
        with self._lock:
            self._timer = None
            self._write()
        self.writer.do_upkeep()

    def _write(self) -> None:
        # Under the lock, so that a root's end cannot return while its children are still being written.
        lines, self._lines, self._bytes = self._lines, [], 0
        self.writer.write(lines, fsync=False)
