"""From the OpenTelemetry SDK's finished span to a line of the inbox."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import Link, SpanKind, StatusCode

from tracekit.core.jsontext import as_list, plain
from tracekit.privacy.policy import Privacy
from tracekit.record.inbox import encode_span
from tracekit.record.side_channel import side_channel
from tracekit.spans import attrs
from tracekit.spans.span import ERROR, OK, UNSET, Event, Span, valid_time

MAX_VALUE_CHARACTERS = 32 * 2**20

_PLAIN_INT = 2**63
_STATUSES = {StatusCode.OK: OK, StatusCode.ERROR: ERROR}
_KINDS = {
    SpanKind.INTERNAL: 1,
    SpanKind.SERVER: 2,
    SpanKind.CLIENT: 3,
    SpanKind.PRODUCER: 4,
    SpanKind.CONSUMER: 5,
}

_last_resource: tuple[Resource, dict[str, Any], list[str]] | None = None


def to_line(span: ReadableSpan, privacy: Privacy) -> bytes:
    """Convert a span to an inbox line. Every recorded span passes through here."""
    return encode_span(privacy.apply(to_span(span)))


def to_span(span: ReadableSpan) -> Span:
    """Raises ValueError for a span without valid ids."""
    context = span.get_span_context()
    if context is None or not context.is_valid:
        raise ValueError("the span has no valid trace id and span id")
    cut: list[str] = []
    attributes = _values(span.attributes, cut)
    if content := side_channel.take(context):
        attributes |= _values(content, cut)
    events = [
        Event(str(event.name), _time(event.timestamp) or 0, _values(event.attributes, cut), position)
        for position, event in enumerate(span.events)
    ]
    links = [_link(link, cut) for link in span.links]
    resource = _resource(span.resource, cut)
    if cut:
        attributes[attrs.TRUNCATED] = sorted({*cut, *map(str, as_list(attributes.get(attrs.TRUNCATED)))})
    parent, scope, status, state = span.parent, span.instrumentation_scope, span.status, context.trace_state
    return Span(
        f"{context.trace_id:032x}",
        f"{context.span_id:016x}",
        parent_id=f"{parent.span_id:016x}" if parent and parent.span_id else None,
        name=str(span.name),
        start_ns=_time(span.start_time),
        end_ns=_time(span.end_time),
        status=_STATUSES.get(status.status_code, UNSET),
        status_message=status.description or "",
        attributes=attributes,
        events=events,
        resource=resource,
        scope=str(scope.name) if scope else "",
        kind=_KINDS.get(span.kind, 0),
        links=links,
        trace_state=state.to_header() if state else "",
        dropped_attributes=span.dropped_attributes,
        dropped_events=span.dropped_events,
        source="exporter",
    )


def _time(ns: float | None) -> int | None:
    return None if ns is None else valid_time(int(ns))


def _link(link: Link, cut: list[str]) -> dict[str, Any]:
    return {
        "trace_id": f"{link.context.trace_id:032x}",
        "span_id": f"{link.context.span_id:016x}",
        "attributes": _values(link.attributes, cut),
    }


def _resource(resource: Resource, cut: list[str]) -> dict[str, Any]:
    """A resource cannot change, and a process seldom has two, so the last one is remembered."""
    global _last_resource
    last = _last_resource
    if last is None or last[0] is not resource:
        names: list[str] = []
        last = _last_resource = resource, _values(resource.attributes, names), names
    cut += last[2]
    return last[1]


def _values(attributes: Mapping[str, Any] | None, cut: list[str]) -> dict[str, Any]:
    """Attributes as JSON values. The names of those that were shortened are added to `cut`."""
    if type(attributes) is MappingProxyType:
        try:  # noqa: SIM105  `suppress` would cost what this saves.
            attributes = attributes.copy()  # A dict. The SDK's own mapping runs Python code for each item.
        except AttributeError:
            pass
    # Strings are not searched for lone surrogates here: `encode_span` repairs the rare span that has one.
    return {
        str(key): value
        if (type(value) is str and len(value) <= MAX_VALUE_CHARACTERS)
        or (type(value) is int and -_PLAIN_INT < value < _PLAIN_INT)
        else _shortened(plain(value), str(key), cut)
        for key, value in (attributes or {}).items()
    }


def _shortened(value: Any, name: str, cut: list[str]) -> Any:
    if isinstance(value, str) and len(value) > MAX_VALUE_CHARACTERS:
        cut.append(name)
        return value[:MAX_VALUE_CHARACTERS]
    if isinstance(value, list):
        return [_shortened(item, name, cut) for item in value]
    if isinstance(value, dict):
        return {key: _shortened(item, name, cut) for key, item in value.items()}
    return value
