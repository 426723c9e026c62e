"""OTLP log records that carry a span's messages, as events of that span."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from tracekit.core.jsontext import parsed
from tracekit.read.base import BadRecord, Reading
from tracekit.read.ids import hex_id
from tracekit.spans.span import Event, Span, valid_time


class Entry(NamedTuple):
    trace_id: str | bytes
    span_id: str | bytes
    event_name: str
    time_ns: int
    attributes: dict[str, Any]
    body: Any


def as_spans(entries: Iterable[Entry], reading: Reading) -> list[Span]:
    """One fragment for each span that GenAI records belong to. Ordinary application logs are passed over."""
    fragments: dict[tuple[str, str], Span] = {}
    ties: Counter[tuple[str, int]] = Counter()
    for entry in entries:
        name = entry.event_name or str(entry.attributes.get("event.name", ""))
        if not name.startswith("gen_ai.") or not entry.trace_id or not entry.span_id:
            continue
        try:
            key = hex_id(entry.trace_id, 32, "traceId"), hex_id(entry.span_id, 16, "spanId")
        except BadRecord as error:
            reading.reject(f"a log record's {error}")
            continue
        body = parsed(entry.body)
        fields = body if isinstance(body, dict) else {} if body is None else {"content": body}
        time_ns = valid_time(entry.time_ns) or 0
        fragment = fragments.setdefault(key, Span(*key, source=reading.name))
        fragment.events.append(Event(name, time_ns, entry.attributes | fields, ties[key[1], time_ns]))
        ties[key[1], time_ns] += 1
    return list(fragments.values())
