"""Spans as OTLP, in the two forms that the Collector's file exporter writes and `formats.otlp` reads."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from typing import Any

from tracekit.core.jsontext import canonical, encode
from tracekit.spans.span import Span


def json_line(spans: Sequence[Span]) -> bytes:
    return encode(_request(spans, str)) + b"\n"


def protobuf_frame(spans: Sequence[Span]) -> bytes:
    """One request, after four bytes that give its length."""
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    document = _request(spans, lambda id: base64.b64encode(bytes.fromhex(id)).decode())
    body = ParseDict(document, ExportTraceServiceRequest()).SerializeToString()
    return len(body).to_bytes(4, "big") + bytes(body)


def _request(spans: Sequence[Span], spell_id: Callable[[str], str]) -> dict[str, Any]:
    groups: dict[str, tuple[dict[str, Any], dict[str, list[dict[str, Any]]]]] = {}
    for span in spans:
        _, scopes = groups.setdefault(canonical(span.resource), (span.resource, {}))
        scopes.setdefault(span.scope, []).append(_span(span, spell_id))
    return {
        "resourceSpans": [
            {
                "resource": {"attributes": _pairs(resource)},
                "scopeSpans": [{"scope": {"name": name}, "spans": found} for name, found in scopes.items()],
            }
            for resource, scopes in groups.values()
        ]
    }


def _span(span: Span, spell_id: Callable[[str], str]) -> dict[str, Any]:
    fields = {
        "traceId": spell_id(span.trace_id),
        "spanId": spell_id(span.span_id),
        "parentSpanId": span.parent_id and spell_id(span.parent_id),
        "traceState": span.trace_state,
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": span.start_ns and str(span.start_ns),
        "endTimeUnixNano": span.end_ns and str(span.end_ns),
        "attributes": _pairs(span.attributes),
        "droppedAttributesCount": span.dropped_attributes,
        "events": [
            {"timeUnixNano": str(event.time_ns), "name": event.name, "attributes": _pairs(event.attributes)}
            for event in span.events
        ],
        "droppedEventsCount": span.dropped_events,
        "links": [
            {
                "traceId": spell_id(link.get("trace_id", "")),
                "spanId": spell_id(link.get("span_id", "")),
                "attributes": _pairs(link.get("attributes", {})),
            }
            for link in span.links
        ],
        "status": (span.status or span.status_message)
        and {"code": span.status, "message": span.status_message},
    }
    return {key: value for key, value in fields.items() if value}


def _pairs(values: dict[str, Any], depth: int = 0) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value, depth)} for key, value in values.items()]


def _value(value: Any, depth: int) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)} if -(2**63) <= value < 2**63 else {"stringValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    if value is None:
        return {}
    if depth > 20:  # Protobuf parsers refuse much deeper messages.
        return {"stringValue": encode(value).decode()}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value, depth + 1)}}
    return {"arrayValue": {"values": [_value(item, depth + 1) for item in value]}}
