"""Decode OTLP protobuf messages."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2

from tracekit.core.jsontext import plain
from tracekit.read import log_records
from tracekit.read.base import BadRecord, Reading
from tracekit.read.ids import hex_id, parent_id
from tracekit.spans.span import Event, Span, valid_time

_DAMAGED = "not an OTLP protobuf message, or one that is cut off"


def traces_or_logs(body: bytes, reading: Reading) -> list[Span]:
    """Decode traces or logs. Files do not say which, but only traces have a 16-byte first field."""
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        return logs(body, reading)
    if any(span.trace_id for r in request.resource_spans for scope in r.scope_spans for span in scope.spans):
        return _spans(request, reading)
    return logs(body, reading)


def traces(body: bytes, reading: Reading) -> list[Span]:
    try:
        return _spans(ExportTraceServiceRequest.FromString(body), reading)
    except DecodeError:
        raise BadRecord(_DAMAGED) from None


def logs(body: bytes, reading: Reading) -> list[Span]:
    try:
        request = ExportLogsServiceRequest.FromString(body)
    except DecodeError:
        raise BadRecord(_DAMAGED) from None
    entries = (
        log_records.Entry(
            log.trace_id,
            log.span_id,
            _event_name(log),
            log.time_unix_nano or log.observed_time_unix_nano,
            _attributes(log.attributes),
            _value(log.body),
        )
        for group in request.resource_logs
        for scope in group.scope_logs
        for log in scope.log_records
    )
    return log_records.as_spans(entries, reading)


def _event_name(log: LogRecord) -> str:
    """Read `event_name`, which opentelemetry-proto before 1.35 treats as an unknown field."""
    if hasattr(log, "event_name"):
        return log.event_name
    fields: Any = UnknownFieldSet(log)
    unknown = (field for field in fields if (field.field_number, field.wire_type) == (12, 2))
    return next((field.data.decode(errors="replace") for field in unknown), "")


def _spans(request: ExportTraceServiceRequest, reading: Reading) -> list[Span]:
    found = []
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_spans:
            name = scope.scope.name
            for raw in scope.spans:
                try:
                    found.append(_span(raw, resource, name, reading.name))
                except BadRecord as error:
                    reading.reject(str(error))
    return found


def _span(raw: trace_pb2.Span, resource: dict[str, Any], scope: str, source: str) -> Span:
    """Convert one span. Each field is read once, since every protobuf access allocates."""
    trace_id, span_id, parent = raw.trace_id, raw.span_id, raw.parent_span_id
    status, kind, events, links = raw.status, raw.kind, raw.events, raw.links
    code = status.code
    return Span(
        trace_id.hex() if len(trace_id) == 16 and any(trace_id) else hex_id(trace_id, 32, "trace_id"),
        span_id.hex() if len(span_id) == 8 and any(span_id) else hex_id(span_id, 16, "span_id"),
        parent.hex() if len(parent) == 8 and any(parent) else parent_id(parent, "parent_span_id"),
        raw.name,
        valid_time(raw.start_time_unix_nano),
        valid_time(raw.end_time_unix_nano),
        code if code in (1, 2) else 0,
        status.message,
        _attributes(raw.attributes),
        _events(events) if events else [],
        resource,
        scope,
        kind if 0 <= kind <= 5 else 0,
        _links(links) if links else [],
        raw.trace_state,
        min(raw.dropped_attributes_count, 2**31 - 1),
        min(raw.dropped_events_count, 2**31 - 1),
        source,
    )


def _events(events: Iterable[trace_pb2.Span.Event]) -> list[Event]:
    return [
        Event(event.name, valid_time(event.time_unix_nano) or 0, _attributes(event.attributes), position)
        for position, event in enumerate(events)
    ]


def _links(links: Iterable[trace_pb2.Span.Link]) -> list[dict[str, Any]]:
    return [
        {"trace_id": k.trace_id.hex(), "span_id": k.span_id.hex(), "attributes": _attributes(k.attributes)}
        for k in links
    ]


def _attributes(pairs: Sequence[KeyValue]) -> dict[str, Any]:
    # A slice is a list. Iterating over the field itself ends in an IndexError, which is slow.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _value(value) for pair in pairs[:]
    }


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    return kind and plain(getattr(value, kind))
