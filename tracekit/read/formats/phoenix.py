"""Arize Phoenix: spans from its API or its data frames, as JSON, JSON Lines, Parquet or CSV."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_dict, as_list, dumps, first
from tracekit.read import exports, step_attributes
from tracekit.read.base import Format, Reading, has
from tracekit.read.ids import any_id, any_parent_id
from tracekit.read.otlp_json import status_code
from tracekit.read.times import to_ns
from tracekit.spans import attrs, verdicts
from tracekit.spans.span import Event, Span

_LISTS = ("data", "spans")
_COLUMN = "attributes."
_RESULT_COLUMN = re.compile(r"(?:trace_eval|eval|annotation)\.(.+)\.(label|score)")
# Attributes whose value is one JSON document. Phoenix nests every other name at its dots.
_DOCUMENTS = (
    "metadata",
    "put.value",
    "put.messages",
    ".arguments",
    ".parameters",
    "_parameters",
    ".json_schema",
    attrs.CALL_RESULT,
    attrs.TOOL_DEFINITIONS,
    attrs.SYSTEM_INSTRUCTIONS,
)


def _detects(value: Any) -> bool:
    row = exports.first_row(value, *_LISTS)
    return "context.trace_id" in row or (has(row.get("context"), "trace_id") and "span_kind" in row)


def _read(row: dict[str, Any], reading: Reading) -> Iterator[Span]:
    context = as_dict(row.get("context"))
    values: dict[str, Any] = {}
    for key, value in as_dict(exports.structured(row.get("attributes"))).items():
        _flatten(key, value, values)
    for key, value in row.items():
        if key.startswith(_COLUMN):
            is_printed = isinstance(value, str) and value.startswith(("{'", "[{'", "['"))
            is_nested = is_printed and not key.endswith("put.value")
            _flatten(key.removeprefix(_COLUMN), exports.structured(value) if is_nested else value, values)
    kind = exports.text(row.get("span_kind") or values.get(step_attributes.KIND)).upper()
    values.pop(step_attributes.KIND, None)
    if kind not in ("", "UNKNOWN"):
        values[step_attributes.KIND] = kind
    span_id = context.get("span_id") or first(row, "context.span_id", "span_id")
    yield Span(
        any_id(context.get("trace_id") or row.get("context.trace_id"), 32, "context.trace_id"),
        any_id(span_id, 16, "context.span_id"),
        any_parent_id(row.get("parent_id"), "parent_id"),
        exports.text(row.get("name")),
        exports.time(row, "start_time"),
        exports.time(row, "end_time"),
        status_code(row.get("status_code")),
        exports.text(row.get("status_message")),
        _identity(values) | values,
        exports.events(row.get("events")) + list(_verdicts(row)),
        source=reading.name,
    )


def _verdicts(row: dict[str, Any]) -> Iterator[Event]:
    """The span's annotations that are verdicts, as GenAI events. They are listed in the row, or joined to it."""
    listed = [as_dict(each) for each in as_list(exports.structured(row.get("annotations")))]
    results = [each | as_dict(each.get("result")) for each in listed]
    if "annotation_name" in row:
        joined = {key: row.get(f"result.{key}") for key in ("label", "score")}
        results.append(joined | {"name": row["annotation_name"], "updated_at": row.get("updated_at")})
    columns: dict[str, dict[str, Any]] = {}
    for key, value in row.items():
        if match := _RESULT_COLUMN.fullmatch(key):
            columns.setdefault(match[1], {"name": match[1]})[match[2]] = value
    for result in (*results, *columns.values()):
        name = result.get("name")
        found = verdicts.of_score(name, result.get("label")) or verdicts.of_score(name, result.get("score"))
        if found:
            fields = {verdicts.EVENT_NAME: name, verdicts.EVENT_LABEL: result.get("label")}
            fields[verdicts.EVENT_SCORE] = result.get("score")
            yield Event(verdicts.EVENT, to_ns(result.get("updated_at")) or 0, exports.present(fields))


def _identity(values: dict[str, Any]) -> dict[str, Any]:
    found = step_attributes.identity(as_dict(values.get("metadata")) | values)
    if "session.id" in values:
        found.pop(attrs.CONVERSATION_ID, None)
    return found


def _flatten(key: str, value: Any, into: dict[str, Any]) -> None:
    """Restore the dotted attribute names that the span was sent with."""
    if isinstance(value, dict | list) and key.endswith(_DOCUMENTS):
        into[key] = dumps(exports.present(value) if key == "metadata" and isinstance(value, dict) else value)
    elif isinstance(value, dict):
        for name, item in value.items():
            _flatten(f"{key}.{name}", item, into)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for position, item in enumerate(value):
            _flatten(f"{key}.{position}", item, into)
    elif value is not None:
        into[key] = value


FORMAT = exports.also_csv(
    Format(
        "phoenix",
        "Phoenix spans as JSON, JSON Lines, Parquet or CSV",
        detects=_detects,
        read_file=exports.each_record(_read, "span", *_LISTS),
    )
)
