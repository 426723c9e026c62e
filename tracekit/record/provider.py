"""Chooses the tracer provider and the store for `tracekit.run`, and how content gets there."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from tracekit.core.config import Settings
from tracekit.record import capture, recorders
from tracekit.record.forks import PerProcess
from tracekit.record.problems import logged, settings_or_defaults, warn_once
from tracekit.record.processor import InboxProcessor
from tracekit.record.router import Router
from tracekit.record.side_channel import side_channel
from tracekit.spans import attrs


@dataclass(frozen=True)
class Destination:
    """Where the spans of one run go. `route` is None when the provider's own processors record them."""

    provider: trace.TracerProvider
    tracer: trace.Tracer
    content_on_spans: bool = False
    route: tuple[Router, InboxProcessor] | None = None
    is_captured: bool = False  # by a test, which is then the only reader of the content

    def start(self, name: str, kind: trace.SpanKind, parent: Context, facts: Mapping[str, Any]) -> trace.Span:
        if isinstance(self.tracer, trace.NoOpTracer):
            return trace.INVALID_SPAN  # Some versions would hand back the parent, which is not ours to end.
        span = self.tracer.start_span(name, parent, kind, facts)
        if self.route and isinstance(span, ReadableSpan):
            self._follow(span)
            self.route[1].on_start(span)  # The router did not know the trace when its first span started.
        return span

    def end(self, span: trace.Span, content: dict[str, str]) -> None:
        if span.is_recording():
            self._follow(span)
            if self.content_on_spans:
                span.set_attributes(content)
            elif content and (readers := self._readers()):
                side_channel.put(span.get_span_context(), content, readers)
        span.end()

    def _readers(self) -> int:
        return 1 if self.is_captured else len(recorders.live()) + (self.route is not None)

    def _follow(self, span: trace.Span) -> None:
        if self.route:
            router, processor = self.route
            router.follow(span.get_span_context().trace_id, processor)


NOWHERE = Destination(trace.NoOpTracerProvider(), trace.NoOpTracer())


def choose(
    provider: trace.TracerProvider | None = None, db: str | os.PathLike[str] | None = None
) -> Destination:
    """`provider`, else the global one if the application has set it, else tracekit's private one."""
    with logged("set up recording"):
        settings = current_settings()
        provider = provider or trace.get_tracer_provider()
        if capture.is_active():
            return _captured(provider, settings)
        if isinstance(provider, trace.ProxyTracerProvider | capture.OwnProvider):
            return _private(db, settings)
        return _joined(provider, db, settings)
    return NOWHERE


def _captured(provider: trace.TracerProvider, settings: Settings) -> Destination:
    """In a test with `agent_trace`, a run goes to the test and to no store."""
    if not capture.watch(provider):
        provider = capture.own_provider()
    tracer = provider.get_tracer(attrs.RECORDER_SCOPE)
    return Destination(provider, tracer, settings.span_content, is_captured=True)


def _private(db: str | os.PathLike[str] | None, settings: Settings) -> Destination:
    if not settings.record:
        return NOWHERE
    provider, router = _parts.private()
    if db is None and (created := recorders.live()):
        processor = _parts.processor_of(created[-1])
    else:
        processor = router.store(settings.db if db is None else db)
    return Destination(provider, provider.get_tracer(attrs.RECORDER_SCOPE), True, (router, processor))


def _joined(
    provider: trace.TracerProvider, db: str | os.PathLike[str] | None, settings: Settings
) -> Destination:
    route = None
    if settings.record and (db is not None or not recorders.live()):
        if hasattr(provider, "add_span_processor"):
            router = _parts.router_on(provider)
            route = router, router.store(settings.db if db is None else db)
        elif not isinstance(provider, trace.NoOpTracerProvider):
            warn_once(
                f"tracekit is not storing runs: {type(provider).__name__} takes no span processor."
                " Pass an OpenTelemetry SDK provider as tracer_provider."
            )
    return Destination(provider, provider.get_tracer(attrs.RECORDER_SCOPE), settings.span_content, route)


def current_settings() -> Settings:
    variables = tuple((name, os.environ.get(name)) for name in os.environ if name.startswith("TRACEKIT_"))
    try:
        return _settings_for(Path.cwd(), variables)
    except OSError:  # The working folder was removed.
        return _settings_for(None, variables)


@functools.lru_cache(maxsize=16)
def _settings_for(folder: Path | None, variables: object) -> Settings:
    """The arguments are the cache's key: what the settings depend on, short of reading files."""
    return settings_or_defaults()


class _Parts(PerProcess):
    """Process-wide objects that are created on first use."""

    def __init__(self) -> None:
        self._private: TracerProvider | None = None
        self._routers: weakref.WeakKeyDictionary[object, Router] = weakref.WeakKeyDictionary()
        self._wrappers: weakref.WeakKeyDictionary[object, InboxProcessor] = weakref.WeakKeyDictionary()
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.RLock()

    def private(self) -> tuple[TracerProvider, Router]:
        """A provider that is never installed globally. The SDK shuts it down at exit."""
        with self._lock:
            if self._private is None:
                # The sampler is stated, so that OTEL_* sampling meant for other backends does not apply.
                limits = SpanLimits(**capture.NO_LIMITS)
                self._private = TracerProvider(sampler=ALWAYS_ON, span_limits=limits)
            return self._private, self.router_on(self._private)

    def router_on(self, provider: Any) -> Router:
        with self._lock:
            if provider not in self._routers:
                router = self._routers[provider] = Router()
                provider.add_span_processor(router)
            return self._routers[provider]

    def processor_of(self, recorder: recorders.Recorder) -> InboxProcessor:
        if isinstance(recorder, InboxProcessor):
            return recorder
        with self._lock:
            if recorder not in self._wrappers:
                self._wrappers[recorder] = InboxProcessor(recorder.writer)
            return self._wrappers[recorder]


_parts = _Parts()
