"""What the exports of tracing tools share: pages, data frames, CSV, and ids that are not OTLP's."""

from __future__ import annotations

import ast
import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

from tracekit.core.jsontext import as_dict, as_id, as_list, as_text, digest, first, parsed, plain
from tracekit.read.base import MALFORMED, BadRecord, Format, Reading, Record, uuid_hex
from tracekit.read.io import streams
from tracekit.read.io.json_records import MAX_RECORD_BYTES
from tracekit.read.times import to_ns
from tracekit.spans.span import Event, Span

_SPAN_ID = re.compile(r"[0-9a-fA-F]{16}")
_MAX_LITERAL = 2**20
_ABOVE_HEADER = 5  # lines, for a title or the "sep=" line of a spreadsheet
_SEPARATORS = ",;\t"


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
    """What detection looks at."""
    found = rows(value, *keys) if isinstance(value, dict) else []
    return found[0] if found and isinstance(found[0], dict) else {}


def structured(value: Any) -> Any:
    """The object or list that a text spells, in JSON or as Python prints it; any other value as it is."""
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
    """Without its times a span loses its place in the run, so a spelling that is not understood is refused."""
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


def head_text(head: bytes) -> str:
    return head.decode(streams.wide_encoding(head) or "utf-8-sig", "replace")


def text_lines(stream: IO[bytes]) -> io.TextIOWrapper:
    _, stream, _ = streams.as_utf8(*streams.peek(stream))
    return io.TextIOWrapper(stream, "utf-8", "tracekit-legacy", newline="")


def also_csv(json_format: Format) -> Format:
    """A format that also takes its records as the rows of a CSV file, known by the header."""
    detects, read = json_format.detects, json_format.read_file
    assert detects and read

    def is_header(line: str) -> bool:
        names = (name.strip('" \r\n') for name in line.split(max(_SEPARATORS, key=line.count)))
        return detects(dict.fromkeys(names, ""))

    def detects_bytes(head: bytes) -> bool:
        text = head_text(head[:8192])
        if text.lstrip().startswith(("{", "[")):
            return False
        return any(map(is_header, text.splitlines()[: _ABOVE_HEADER + 1]))

    def read_bytes(stream: IO[bytes], reading: Reading) -> Iterable[Span]:
        return read(_csv_records(stream, reading, is_header), reading)

    return replace(json_format, detects_bytes=detects_bytes, read_bytes=read_bytes)


def each_record(
    read: Callable[[Any, Reading], Iterable[Span]], noun: str, *keys: str
) -> Callable[[Iterator[Record], Reading], Iterator[Span]]:
    """A reader of files whose rows stand alone, so that a bad row costs only itself."""

    def read_file(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
        for value in reading.values(records):
            try:
                yield from reading.each(rows(value, *keys), read, noun)
            except MALFORMED as error:
                reading.reject(reading.explain(error))

    return read_file


def _csv_records(stream: IO[bytes], reading: Reading, is_header: Callable[[str], bool]) -> Iterator[Record]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    lines = text_lines(stream)
    top = [lines.readline()]
    while not is_header(top[-1]) and len(top) <= _ABOVE_HEADER:
        top.append(lines.readline())
    if not is_header(top[-1]):
        reading.reject(
            "no row near the top names the columns of this export; use the file as the tool wrote it"
        )
        return
    header = top[-1]
    separator = max(_SEPARATORS, key=header.count)
    table = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    try:
        names = [
            name.strip() for name in next(csv.reader([header], delimiter=separator, skipinitialspace=True))
        ]
        for cells in table:
            reading.line = table.line_num + len(top)
            if not any(map(str.strip, cells)):
                continue
            if len(cells) < len(names) or any(cells[len(names) :]):
                reading.reject(f"the row has {len(cells)} cells and the header has {len(names)}")
                continue
            values = (None if cell in ("", "\\N") else cell for cell in cells)
            yield Record(reading.line, value=dict(zip(names, values, strict=False)))
    except csv.Error as error:
        reading.line = table.line_num + len(top)
        reading.reject(f"not valid CSV ({error}); nothing after this point was read")
