"""Spans from the OpenTelemetry Python SDK: printed by the console exporter, or dumped as JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import IO, Any

from tracekit.core.jsontext import as_dict, as_list, dumps, first, parsed
from tracekit.read import exports, log_records
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.ids import any_id, any_parent_id
from tracekit.read.io import decoding
from tracekit.read.io.json_records import MAX_RECORD_BYTES, TOO_LARGE
from tracekit.read.otlp_json import span_kind, status_code
from tracekit.read.times import to_ns
from tracekit.spans import attrs
from tracekit.spans.messages import Message, Request
from tracekit.spans.span import Span

_PRINTED_SPAN = re.compile(
    r'^(?:\S.{0,300})?\{\s*\n.*"name": .*\n+.*"context": \{\s*\n.*"trace_id": "0x',
    re.MULTILINE,
)
_ARRAY = re.compile(r"\s*\[\s*\{")
_FIRST_FIELD = re.compile(r'(.*?)(?: {4}| {2}|\t)"(?:name|body)": ')


def _detects(value: Any) -> bool:
    row = exports.first_row(value, "spans")
    return has(row.get("context"), "trace_id", "span_id") and has(row, "name", "start_time")


def _read(raw: dict[str, Any], reading: Reading) -> Iterator[Span]:
    context, status, resource = raw["context"], as_dict(raw.get("status")), as_dict(raw.get("resource"))
    parent = first(raw, "parent_id", "parent")
    scope = as_dict(first(raw, "instrumentation_scope", "instrumentation_info", "scope"))
    values = exports.present(as_dict(raw.get("attributes")))
    yield Span(
        any_id(context["trace_id"], 32, "context.trace_id"),
        any_id(context["span_id"], 16, "context.span_id"),
        any_parent_id(parent.get("span_id") if isinstance(parent, dict) else parent, "parent_id"),
        exports.text(raw.get("name")),
        exports.time(raw, "start_time"),
        exports.time(raw, "end_time"),
        status_code(status.get("status_code")),
        exports.text(status.get("description")),
        _requests(values) | values,
        exports.events(raw.get("events")),
        as_dict(resource.get("attributes", resource)),
        exports.text(scope.get("name")),
        span_kind(raw.get("kind")),
        [_link(link) for link in as_list(raw.get("links")) if has(link, "context")],
        source=reading.name,
    )


def _link(link: dict[str, Any]) -> dict[str, Any]:
    try:
        context = as_dict(link["context"])
        ids = any_id(context.get("trace_id"), 32, "trace_id"), any_id(context.get("span_id"), 16, "span_id")
    except BadRecord:
        ids = "", ""
    return {"trace_id": ids[0], "span_id": ids[1], "attributes": as_dict(link.get("attributes"))}


def _requests(values: dict[str, Any]) -> dict[str, Any]:
    """Read a model's reply from any-agent's own `gen_ai.output` attribute."""
    output = values.get("gen_ai.output")
    if values.get(attrs.OPERATION) != "call_llm" or not isinstance(output, str):
        return {}
    calls = [call for call in as_list(output) if has(call, "tool.name")]
    requests = [Request(str(call["tool.name"]), None, parsed(call.get("tool.args"))) for call in calls]
    reply = Message("assistant", None if requests else output, requests)
    return {attrs.OUTPUT_MESSAGES: dumps([reply.to_genai()])}


def _detects_printed(head: bytes) -> bool:
    text = decoding.preview(head).replace("\r", "\n")
    return '"trace_id": "0x' in text and not _ARRAY.match(text) and bool(_PRINTED_SPAN.search(text))


def _read_printed(stream: IO[bytes], reading: Reading) -> Iterator[Span]:
    logs: list[log_records.Entry] = []
    for value in reading.values(_printed(stream, reading)):
        if has(value, "body", "trace_id", "span_id"):
            if str(value["span_id"]).strip("0x"):
                name, time_ns = exports.text(value.get("event_name")), to_ns(value.get("timestamp")) or 0
                fields = as_dict(value.get("attributes")), value["body"]
                logs.append(log_records.Entry(value["trace_id"], value["span_id"], name, time_ns, *fields))
        elif has(value, "context", "start_time"):
            yield from reading.each([value], _read, "span")
            yield from log_records.as_spans(logs, reading)
            logs.clear()
    yield from log_records.as_spans(logs, reading)


def _printed(stream: IO[bytes], reading: Reading) -> Iterator[Record]:
    """Extract the exporter's JSON objects from other program output, removing line prefixes."""
    lines: list[str] = []
    start = margin = size = 0
    previous = ""
    for number, line in enumerate(decoding.as_text(stream, reading), 1):
        if not line.strip():
            continue
        opening = previous.rstrip().endswith("{") and _FIRST_FIELD.match(line)
        previous = line
        if opening and (not lines or len(opening[1]) <= margin):
            _report_cut(lines, start, reading)
            start, margin, size = number - 1, len(opening[1]), 0
            lines = ["{", line[margin:]]
        elif lines and line[margin:].startswith("}"):
            if _is_telemetry(lines):
                yield Record(start, ("".join(lines) + "}").encode(errors="surrogateescape"))
            lines = []
        elif lines and line[margin:].startswith((" ", "\t")):
            lines.append(line[margin:])
            if (size := size + len(line)) > MAX_RECORD_BYTES:
                raise BadRecord(TOO_LARGE)
    _report_cut(lines, start, reading)


def _is_telemetry(lines: list[str]) -> bool:
    return any('"context"' in line or '"severity_number"' in line for line in lines)


def _report_cut(lines: list[str], line: int, reading: Reading) -> None:
    if _is_telemetry(lines):
        reading.line = line
        reading.reject("a printed span is cut off")


CONSOLE = Format(
    "otel-console",
    "What the Python SDK's console exporter prints, also among other output",
    detects_bytes=_detects_printed,
    read_bytes=_read_printed,
)
DUMP = Format(
    "otel-spans",
    "The Python SDK's spans as JSON or JSON Lines",
    detects=_detects,
    read_file=exports.each_record(_read, "span", "spans"),
)
