"""Jaeger's JSON: the download in its UI and the answer of /api/traces."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_bool, as_dict, as_float, as_list, first
from tracekit.read import exports
from tracekit.read.base import Format, Reading, has
from tracekit.read.ids import any_id, any_parent_id
from tracekit.read.otlp_json import span_kind, status_code
from tracekit.spans.span import ERROR, Event, Span, valid_time


def _detects(value: Any) -> bool:
    return has(exports.first_row(value, "data"), "traceID", "spans")


def _trace(trace: dict[str, Any], reading: Reading) -> Iterator[Span]:
    resources = {key: _resource(process) for key, process in as_dict(trace.get("processes")).items()}
    return reading.each(trace["spans"] or (), lambda raw, _: [_span(raw, resources, reading.name)], "span")


def _span(raw: dict[str, Any], resources: dict[str, dict[str, Any]], source: str) -> Span:
    trace_id = any_id(_padded(raw["traceID"], 32), 32, "traceID")
    references = sorted(as_list(raw.get("references")), key=lambda each: each.get("refType") != "CHILD_OF")
    links = [
        {
            "trace_id": any_id(_padded(each.get("traceID") or trace_id, 32), 32, "a reference's traceID"),
            "span_id": span_id,
            "attributes": {},
        }
        for each in references
        if (span_id := any_parent_id(_padded(each.get("spanID"), 16), "a reference's spanID"))
    ]
    parent = next((link for link in links if link["trace_id"] == trace_id), None)
    tags = _tags(raw.get("tags"))
    status = status_code(tags.pop("otel.status_code", ""))
    start, duration = _ns(raw.get("startTime")), _ns(raw.get("duration"))
    return Span(
        trace_id,
        any_id(_padded(raw["spanID"], 16), 16, "spanID"),
        str(parent["span_id"])
        if parent
        else any_parent_id(_padded(raw.get("parentSpanID"), 16), "parentSpanID"),
        exports.text(raw.get("operationName")),
        valid_time(start),
        valid_time(start + duration) if start else None,
        status=ERROR if as_bool(tags.pop("error", None)) else status,
        status_message=exports.text(tags.pop("otel.status_description", None)),
        scope=exports.text(first(tags, "otel.scope.name", "otel.library.name")),
        kind=span_kind(tags.pop("span.kind", "")),
        trace_state=exports.text(tags.pop("w3c.tracestate", None)),
        attributes=tags,
        events=[_event(log, position) for position, log in enumerate(as_list(raw.get("logs")))],
        resource=resources.get(raw.get("processID", "")) or _resource(raw.get("process")),
        links=[link for link in links if link is not parent],
        source=source,
    )


def _padded(value: Any, digits: int) -> Any:
    """Jaeger leaves out leading zeros, and older clients make 64-bit trace ids."""
    return value.zfill(digits) if isinstance(value, str) and value.isalnum() else value


def _ns(microseconds: Any) -> int:
    return int(as_float(microseconds) or 0) * 1000


def _tags(raw: Any) -> dict[str, Any]:
    return exports.present({str(tag["key"]): tag.get("value") for tag in as_list(raw)})


def _resource(raw: Any) -> dict[str, Any]:
    process = as_dict(raw)
    return exports.present({"service.name": process.get("serviceName")}) | _tags(process.get("tags"))


def _event(log: dict[str, Any], position: int) -> Event:
    fields = _tags(log.get("fields"))
    name = exports.text(fields.pop("event", None))
    return Event(name, valid_time(_ns(log.get("timestamp"))) or 0, fields, position)


FORMAT = Format(
    "jaeger",
    "Jaeger's JSON, from its UI or its API",
    detects=_detects,
    read_file=exports.each_record(_trace, "trace", "data"),
)
