"""The span: the one form that every source is turned into, and how two versions of it merge."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec

from tracekit.core.jsontext import as_count, canonical, plain
from tracekit.spans import attrs

UNSET, OK, ERROR = 0, 1, 2


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    """A span event, or a log record that belongs to the span."""

    name: str
    time_ns: int = 0
    attributes: dict[str, Any] = {}
    position: int = 0  # orders events that share a time


class Span(msgspec.Struct, omit_defaults=True, gc=False):
    """An OpenTelemetry span, the form that every source is converted to.

    A log record is stored as a span with an empty name and only events, until its span arrives.

    Args:
        trace_id: 32 lower-case hex digits.
        span_id: 16 lower-case hex digits.
        parent_id: The parent's span id, or None for a root.
        name: The span's name.
        start_ns, end_ns: Unix nanoseconds, or None if not recorded.
        status: 0 unset, 1 OK or 2 error.
        status_message: The error's text.
        attributes: JSON values by name. docs/runs.md lists those that tracekit reads.
        events: Span events and log records.
        resource: The resource's attributes, such as `service.name`.
        scope: The name of the instrumentation scope.
        kind, links, trace_state, dropped_attributes, dropped_events: As in OTLP.
        source: The file that it was read from, or "exporter".

    Example:
        Span("ab" * 16, "cd" * 8, name="chat", attributes={"gen_ai.operation.name": "chat"})
    """

    trace_id: str
    span_id: str
    parent_id: str | None = None
    name: str = ""
    start_ns: int | None = None
    end_ns: int | None = None
    status: int = UNSET
    status_message: str = ""
    attributes: dict[str, Any] = {}
    events: list[Event] = []
    resource: dict[str, Any] = {}
    scope: str = ""
    kind: int = 0  # as in OTLP: 1 internal, 2 server, 3 client, 4 producer, 5 consumer
    links: list[dict[str, Any]] = []  # trace_id, span_id, attributes
    trace_state: str = ""
    dropped_attributes: int = 0
    dropped_events: int = 0
    source: str = ""  # the file it was read from, or "exporter"


def valid_time(ns: int | None) -> int | None:
    """None for zero, which means "not recorded", and for times that 64 bits cannot hold."""
    return ns if ns is not None and 0 < ns < 2**63 else None


def repaired(span: Span) -> Span:
    """A copy that JSON and UTF-8 can hold. For the rare span that fails to encode."""
    fields = {name: plain(getattr(span, name)) for name in span.__struct_fields__ if name != "events"}
    events = [Event(plain(e.name), e.time_ns, plain(e.attributes), e.position) for e in span.events]
    return Span(**fields, events=events)


def merge(a: Span, b: Span) -> Span:
    """Join two versions of one span.

    A higher revision wins outright. Within a revision each field takes the greater value, so the
    result does not depend on the order or the number of times that versions arrive.
    """
    revision_a, revision_b = (as_count(s.attributes.get(attrs.REVISION)) or 0 for s in (a, b))
    if revision_a != revision_b:
        return a if revision_a > revision_b else b
    events = {(e.time_ns, e.position, e.name, canonical(e.attributes)): e for e in (*a.events, *b.events)}
    return Span(
        a.trace_id,
        a.span_id,
        parent_id=_greater(a.parent_id, b.parent_id),
        name=_greater(a.name, b.name),
        start_ns=min((t for t in (a.start_ns, b.start_ns) if t is not None), default=None),
        end_ns=_greater(a.end_ns, b.end_ns),
        status=max(a.status, b.status),
        status_message=_greater(a.status_message, b.status_message),
        attributes=_union(a.attributes, b.attributes),
        events=[events[key] for key in sorted(events)],
        resource=_union(a.resource, b.resource),
        scope=_greater(a.scope, b.scope),
        kind=max(a.kind, b.kind),
        links=_greater(a.links, b.links),
        trace_state=_greater(a.trace_state, b.trace_state),
        dropped_attributes=max(a.dropped_attributes, b.dropped_attributes),
        dropped_events=max(a.dropped_events, b.dropped_events),
        source=min(filter(None, (a.source, b.source)), default=""),
    )


def by_trace(spans: Iterable[Span]) -> dict[str, dict[str, Span]]:
    """Trace id -> span id -> span, with the versions of each span merged."""
    traces: dict[str, dict[str, Span]] = {}
    for span in spans:
        trace = traces.get(span.trace_id)
        if trace is None:
            trace = traces[span.trace_id] = {}
        known = trace.get(span.span_id)
        trace[span.span_id] = span if known is None else merge(known, span)
    return traces


def _union(a: dict[str, Any], b: dict[str, Any]) -> dict[str, Any]:
    return a | {key: _greater(a.get(key), value) for key, value in b.items()}


def _greater(a: Any, b: Any) -> Any:
    return a if a is b or (type(a) is str and a == b) else max(a, b, key=_rank)


def _rank(value: Any) -> tuple[int, float, str]:
    if value is None:
        return 0, 0, ""
    if isinstance(value, int | float):
        return 1, value, type(value).__name__
    text = canonical(value)
    return 2, len(text), text
