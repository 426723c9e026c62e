"""Helpers for the exports of tracing tools: API pages, data frames, CSV and non-OTLP ids."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

from tracekit.core.jsontext import as_dict, as_id, as_list, as_text, digest, first, parsed, plain
from tracekit.read.base import MALFORMED, BadRecord, Format, Reading, Record, uuid_hex
from tracekit.read.io import delimited
from tracekit.read.times import to_ns
from tracekit.spans.span import Event, Span

_SPAN_ID = re.compile(r"[0-9a-fA-F]{16}")
_MAX_LITERAL = 2**20
_ABOVE_HEADER = 5  # lines, for a title or the "sep=" line of a spreadsheet
_NULL = "\\N"  # as databases write it in CSV


def rows(value: Any, *keys: str) -> list[Any]:
    """The rows of a record: those listed under one of `keys`, those of a pandas frame, or itself."""
    if not isinstance(value, dict):
        raise BadRecord("expected a JSON object")
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    if listed := [value[key] for key in keys if isinstance(value.get(key), list)]:
        return [row for each in listed for row in each]
    if len(value) > 3 and all(isinstance(column, dict) for column in value.values()):
        index = next(iter(value.values()))
        return [{name: column.get(at) for name, column in value.items()} for at in index]
    return [value]


def first_row(value: Any, *keys: str) -> dict[str, Any]:
    """The first row of a record, for detecting its format. Empty if there is none."""
    found = rows(value, *keys) if isinstance(value, dict) else []
    return found[0] if found and isinstance(found[0], dict) else {}


def structured(value: Any) -> Any:
    """Parse text that holds an object or list, as JSON or a Python literal. Other values pass through."""
    value = parsed(value)
    if not isinstance(value, str) or not value.startswith(("{'", "[{'", "['")) or len(value) > _MAX_LITERAL:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return plain(ast.literal_eval(value))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def trace_id(value: Any, field: str) -> str:
    """A UUID or 32 hex digits as they are. A name that the application chose is hashed."""
    return uuid_hex(value) or digest(_required(value, field), size=16)


def span_id(value: Any, field: str) -> str:
    """16 hex digits as they are. Anything else is hashed: time-ordered UUIDs share their first half."""
    text = _required(value, field)
    return text.lower() if _SPAN_ID.fullmatch(text) else digest(uuid_hex(text) or text)


def _required(value: Any, field: str) -> str:
    if isinstance(value, dict | list) or not (text := as_id(value)):
        raise BadRecord(f"{field} is missing")
    return text


def time(row: dict[str, Any], field: str) -> int | None:
    """Read a timestamp field. An unreadable one is refused, since spans are ordered by time."""
    value = row.get(field)
    found = to_ns(value)
    if found is None and isinstance(value, str) and value.strip() not in ("", "0", "NaT"):
        raise BadRecord(f"{field} is not an ISO 8601 or Unix time; use the export as the tool wrote it")
    return found


def text(value: Any) -> str:
    return as_text(value) or ""


def events(raw: Any) -> list[Event]:
    return [
        Event(
            text(event.get("name")),
            to_ns(first(event, "timestamp", "time_unix_nano")) or 0,
            present(as_dict(event.get("attributes"))),
            position,
        )
        for position, event in enumerate(map(as_dict, as_list(structured(raw))))
    ]


def present(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def also_csv(json_format: Format) -> Format:
    """Extend a JSON format to read CSV too, recognised by its header row."""
    detects, read = json_format.detects, json_format.read_file
    assert detects and read

    def find_header(lines: list[str]) -> delimited.Header | None:
        headers = delimited.possible_headers(lines)
        return next((header for header in headers if detects(dict.fromkeys(header.cells, ""))), None)

    def detects_bytes(head: bytes) -> bool:
        return delimited.is_text(head) and bool(find_header(delimited.first_lines(head)[: _ABOVE_HEADER + 1]))

    def records(stream: IO[bytes], reading: Reading) -> Iterator[Record]:
        table = delimited.Delimited(stream, reading, find_header, verbatim=True)
        empty = dict.fromkeys(filter(None, table.names))
        for line, row in table:
            yield Record(line, value=empty | {name: cell for name, cell in row.items() if cell != _NULL})

    def read_bytes(stream: IO[bytes], reading: Reading) -> Iterable[Span]:
        return read(records(stream, reading), reading)

    return replace(json_format, detects_bytes=detects_bytes, read_bytes=read_bytes)


def each_record(
    read: Callable[[Any, Reading], Iterable[Span]], noun: str, *keys: str
) -> Callable[[Iterator[Record], Reading], Iterator[Span]]:
    """Make a `read_file` for independent rows. A bad row is reported and skipped."""

    def read_file(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
        for value in reading.values(records):
            try:
                yield from reading.each(rows(value, *keys), read, noun)
            except MALFORMED as error:
                reading.reject(reading.explain(error))

    return read_file
