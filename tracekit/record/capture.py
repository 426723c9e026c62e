"""Keep the spans of one test in memory, and out of every store."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from tracekit.core.jsontext import digest
from tracekit.record.convert import to_span
from tracekit.spans import attrs
from tracekit.spans.span import Span

# Stated, so that OTEL_* limits meant for other backends do not apply.
NO_LIMITS: dict[str, Any] = {
    "max_span_attributes": 10_000,
    "max_attribute_length": SpanLimits.UNSET,
    "max_span_attribute_length": SpanLimits.UNSET,
}

_current: Capture | None = None
# The start time of every captured span, by its id. Ids alone repeat where each test seeds `random`.
_captured: dict[int, int | None] = {}
_watched: weakref.WeakSet[trace.TracerProvider] = weakref.WeakSet()


class Capture:
    """The spans that start, in any thread, between `start` and `stop`.

    Work that was under way before, such as a task that an earlier test left running, is left out.
    """

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.lost = 0  # spans that could not be converted
        self._open: dict[int, ReadableSpan] = {}
        self._trace_ids: dict[int, str] = {}  # by span id
        self._outer_trace = 0

    @property
    def is_working(self) -> bool:
        """Whether an agent, model call or tool call has started and not ended."""
        return any(attrs.OPERATION in (span.attributes or ()) for span in self._open.copy().values())

    def start(self) -> None:
        """Where the application has set no global provider, this sets one that records only for captures."""
        global _current
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(own_provider())
        watch(trace.get_tracer_provider())
        self._outer_trace = trace.get_current_span().get_span_context().trace_id
        _current = self

    def stop(self) -> None:
        global _current
        if _current is self:
            _current = None

    def _started(self, span: ReadableSpan, context: trace.SpanContext) -> None:
        parent, trace_id = span.parent, f"{context.trace_id:032x}"
        if parent is not None and parent.span_id in self._trace_ids:
            trace_id = self._trace_ids[parent.span_id]
        elif parent is not None and not parent.is_remote and parent.span_id in _captured:
            _captured[context.span_id] = span.start_time  # It belongs to an earlier test.
            return
        elif context.trace_id == self._outer_trace:  # A span around all tests would make one run of them.
            trace_id = digest(trace_id, f"{context.span_id:016x}", size=16)
        elif parent is not None and not parent.is_remote:
            return
        self._trace_ids[context.span_id] = trace_id
        self._open[context.span_id] = span
        _captured[context.span_id] = span.start_time

    def _ended(self, span: ReadableSpan, context: trace.SpanContext) -> None:
        if context.span_id not in self._open:
            return
        try:
            found = to_span(span)
        except Exception:  # Recording never raises into the agent. The test's assertions fail instead.
            self.lost += 1
        else:
            found.trace_id = self._trace_ids[context.span_id]
            if span.parent is not None and span.parent.span_id not in self._trace_ids:
                found.parent_id = None
            self.spans.append(found)
        self._open.pop(context.span_id, None)


def is_active() -> bool:
    return _current is not None


def has_taken(span: ReadableSpan) -> bool:
    """Whether a span is a test's, so that the application's own recorders leave it out of their stores."""
    context = span.get_span_context() if _captured else None
    return context is not None and _captured.get(context.span_id, -1) == span.start_time


def watch(provider: trace.TracerProvider) -> bool:
    """Have this and later captures see a provider's spans. False if it takes no span processor."""
    if not hasattr(provider, "add_span_processor"):
        return False
    if provider not in _watched:
        _watched.add(provider)
        provider.add_span_processor(_Listener())
    return True


class OwnProvider(TracerProvider):
    """Records nothing between captures, when it stands for "no provider is set"."""


@functools.cache
def own_provider() -> OwnProvider:
    provider = OwnProvider(_WhileCapturing(), shutdown_on_exit=False, span_limits=SpanLimits(**NO_LIMITS))
    watch(provider)
    return provider


class _WhileCapturing(Sampler):
    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: trace.SpanKind | None = None,
        attributes: Any = None,
        links: Sequence[trace.Link] | None = None,
        trace_state: trace.TraceState | None = None,
    ) -> SamplingResult:
        return SamplingResult(Decision.RECORD_AND_SAMPLE if _current else Decision.DROP, attributes)

    def get_description(self) -> str:
        return "WhileCapturing"


class _Listener(SpanProcessor):
    """A processor cannot be removed from a provider, so one serves every capture."""

    def on_start(self, span: ReadableSpan, parent_context: Context | None = None) -> None:
        if (capture := _current) and (context := span.get_span_context()):
            capture._started(span, context)

    def on_end(self, span: ReadableSpan) -> None:
        if (capture := _current) and (context := span.get_span_context()):
            capture._ended(span, context)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True
