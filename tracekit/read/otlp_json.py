"""Decode OTLP/JSON: a typed fast path, and a lenient one for the record that it refuses."""

from __future__ import annotations

import re
from sys import intern
from typing import Any

import msgspec

from tracekit.core.jsontext import plain
from tracekit.read import log_records
from tracekit.read.base import BadRecord, Reading, Record
from tracekit.read.ids import hex_id, parent_id
from tracekit.spans.span import Event, Span, valid_time

TOP_KEYS = frozenset(
    ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs", "resourceMetrics")
)
_KINDS = ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
_is_span_id = re.compile(r"(?!0{16})[0-9a-f]{16}").fullmatch
_OLD_NAMES = {
    "batches": "resourceSpans",
    "instrumentationLibrarySpans": "scopeSpans",
    "instrumentationLibrary": "scope",
}


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class _Array(_Message):
    values: list[_Value] = []


class _Pairs(_Message):
    values: list[_Pair] = []


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: _Array | None = None
    kvlist_value: _Pairs | None = None
    bytes_value: str | None = None


class _Pair(_Message):
    key: str = ""
    value: _Value = msgspec.field(default_factory=_Value)


class _Event(_Message):
    name: str = ""
    time_unix_nano: int = 0
    attributes: list[_Pair] = []


class _Link(_Message):
    trace_id: str = ""
    span_id: str = ""
    attributes: list[_Pair] = []


class _Status(_Message):
    code: int | str = 0
    message: str = ""


class _Span(_Link):
    parent_span_id: str = ""
    name: str = ""
    kind: int | str = 0
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    events: list[_Event] = []
    links: list[_Link] = []
    status: _Status = msgspec.field(default_factory=_Status)
    trace_state: str = ""
    dropped_attributes_count: int = 0
    dropped_events_count: int = 0


class _LogRecord(_Link):
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    event_name: str = ""
    body: _Value = msgspec.field(default_factory=_Value)


class _Described(_Message):
    name: str = ""
    attributes: list[_Pair] = []


class _Scope(_Message):
    scope: _Described = msgspec.field(default_factory=_Described)
    spans: list[_Span] = []
    log_records: list[_LogRecord] = []


class _Resource(_Message):
    resource: _Described = msgspec.field(default_factory=_Described)
    scope_spans: list[_Scope] = []
    scope_logs: list[_Scope] = []


class _Request(_Message):
    resource_spans: list[_Resource] = []
    resource_logs: list[_Resource] = []


_decode = msgspec.json.Decoder(_Request, strict=False).decode


def unwrapped(value: dict[str, Any]) -> dict[str, Any]:
    """Tempo's and Jaeger's query APIs put the document under one more key."""
    inner = value.get("trace") or value.get("result")
    return inner if isinstance(inner, dict) else value


def spans(record: Record, reading: Reading) -> list[Span]:
    found = _fast(record.raw) if record.raw else None
    request = found or _lenient(record.value, reading)
    result = []
    for group in request.resource_spans:
        resource, ids = _attributes(group.resource.attributes), _Ids()
        for scope in group.scope_spans:
            for raw in scope.spans:
                try:
                    result.append(_span(raw, resource, scope.scope.name, reading.name, ids))
                except BadRecord as error:
                    reading.reject(str(error))
    logs = (log for group in request.resource_logs for scope in group.scope_logs for log in scope.log_records)
    entries = (
        log_records.Entry(
            log.trace_id,
            log.span_id,
            log.event_name,
            log.time_unix_nano or log.observed_time_unix_nano,
            _attributes(log.attributes),
            _value(log.body),
        )
        for log in logs
    )
    return result + log_records.as_spans(entries, reading) if request.resource_logs else result


def _fast(raw: bytes) -> _Request | None:
    try:
        request = _decode(raw)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    groups = request.resource_spans or request.resource_logs
    return request if groups and all(g.scope_spans or g.scope_logs for g in groups) else None


def _lenient(value: Any, reading: Reading) -> _Request:
    if not isinstance(value, dict) or (value and not TOP_KEYS & unwrapped(value).keys()):
        raise BadRecord("expected an OTLP request, with resourceSpans or resourceLogs")
    document = _normalised(unwrapped(value))
    for group in document.get("resourceSpans", ()):
        for scope in group.get("scopeSpans", ()):
            scope["spans"] = [span for span in scope.get("spans", ()) if _is_well_formed(span, reading)]
    try:
        return msgspec.convert(document, _Request, strict=False)
    except msgspec.ValidationError as error:
        raise BadRecord(f"not OTLP: {error}") from None


def _is_well_formed(span: Any, reading: Reading) -> bool:
    try:
        msgspec.convert(span, _Span, strict=False)
    except msgspec.ValidationError as error:
        reading.reject(f"a span is not OTLP: {error}")
        return False
    return True


def _normalised(value: Any) -> Any:
    """Rename outdated keys, drop nulls, and keep values of the wrong type as text."""
    if isinstance(value, list):
        return [_normalised(item) for item in value if item is not None]
    if not isinstance(value, dict):
        return value
    fixed: dict[str, Any] = {}
    for key, item in value.items():
        if "_" in key:
            key = re.sub(r"_(.)", lambda match: match[1].upper(), key)
        if item is None:
            continue
        if key in ("intValue", "doubleValue", "stringValue") and not _fits(key, item):
            key, item = "stringValue", str(item)
        elif key == "attributes" and isinstance(item, dict):
            item = [{"key": name, "value": _wrapped(each)} for name, each in item.items()]
        fixed[_OLD_NAMES.get(key) or key] = _normalised(item)
    return fixed


def _fits(key: str, item: Any) -> bool:
    try:
        msgspec.convert({key: item}, _Value, strict=False)
    except msgspec.ValidationError:
        return False
    return True


def _wrapped(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_wrapped(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": k, "value": _wrapped(v)} for k, v in value.items()]}}
    return {{bool: "boolValue", int: "intValue", float: "doubleValue"}.get(type(value), "stringValue"): value}


class _Ids:
    """A cache of decoded trace and parent ids, which repeat often."""

    def __init__(self) -> None:
        self.traces: dict[str, str] = {}
        self.parents: dict[str, str | None] = {}


def _span(raw: _Span, resource: dict[str, Any], scope: str, source: str, ids: _Ids) -> Span:
    code, kind, start, end = raw.status.code, raw.kind, raw.start_time_unix_nano, raw.end_time_unix_nano
    if not (trace_id := ids.traces.get(raw.trace_id)):
        trace_id = ids.traces[raw.trace_id] = hex_id(raw.trace_id, 32, "traceId")
    span_id = raw.span_id if _is_span_id(raw.span_id) else hex_id(raw.span_id, 16, "spanId")
    if not (parent := ids.parents.get(raw.parent_span_id)) and raw.parent_span_id:
        parent = ids.parents[raw.parent_span_id] = parent_id(raw.parent_span_id)
    if not 0 < start <= end < 2**63:
        start, end = valid_time(start), valid_time(end)  # type: ignore[assignment]
    span = Span(
        trace_id,
        span_id,
        parent,
        raw.name,
        start,
        end,
        status_code(code) if code else 0,
        raw.status.message,
        _attributes(raw.attributes),
        [],
        resource,
        scope,
        kind if type(kind) is int and 0 <= kind <= 5 else span_kind(kind),
        [],
        raw.trace_state,
        0,
        0,
        source,
    )
    if raw.dropped_attributes_count or raw.dropped_events_count:
        span.dropped_attributes = min(max(raw.dropped_attributes_count, 0), 2**31 - 1)
        span.dropped_events = min(max(raw.dropped_events_count, 0), 2**31 - 1)
    if raw.events:
        span.events = [
            Event(event.name, valid_time(event.time_unix_nano) or 0, _attributes(event.attributes), position)
            for position, event in enumerate(raw.events)
        ]
    if raw.links:
        span.links = [_link(link) for link in raw.links]
    return span


def _link(link: _Link) -> dict[str, Any]:
    try:
        ids = hex_id(link.trace_id, 32, "traceId"), hex_id(link.span_id, 16, "spanId")
    except BadRecord:
        ids = "", ""  # The protocol allows a link without a context, for the sake of its attributes.
    return {"trace_id": ids[0], "span_id": ids[1], "attributes": _attributes(link.attributes)}


def status_code(code: Any) -> int:
    """Read a status as a number or under any tool's name for it."""
    word = str(code).upper()
    return 2 if word.endswith(("ERROR", "2")) else 1 if word.endswith(("OK", "1")) else 0


def span_kind(kind: Any) -> int:
    word = str(kind).upper()
    return next(
        (number for number, name in enumerate(_KINDS) if word.endswith(name) or word == str(number)), 0
    )


def _attributes(pairs: list[_Pair]) -> dict[str, Any]:
    found = {}
    for pair in pairs:
        value = pair.value
        # Spans share their few keys, which halves their memory and speeds up every look-up.
        found[intern(pair.key)] = value.string_value or value.int_value or _value(value)
    return found


def _value(value: _Value) -> Any:
    if value.int_value is not None:
        return value.int_value
    if value.string_value is not None:
        return value.string_value
    if value.double_value is not None:
        return plain(value.double_value)
    if value.bool_value is not None:
        return value.bool_value
    if value.array_value is not None:
        return [_value(item) for item in value.array_value.values]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values)
    return value.bytes_value
