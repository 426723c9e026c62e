"""One row per run. Its turns and tokens stay totals: nothing is spread over turns that were not recorded."""

from __future__ import annotations

from collections.abc import Iterator

from tracekit.core.jsontext import digest
from tracekit.read.base import Reading, uuid_hex
from tracekit.read.tables import root_span
from tracekit.read.tables.values import Entry, Values
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs
from tracekit.spans.messages import Message, Result
from tracekit.spans.span import Span


def read(table: Values, reading: Reading) -> Iterator[Span]:
    first_with: dict[str, str] = {}  # UUID -> the hash of the first row that had it
    for number, entry in enumerate(table, 1):
        if entry.values is None:
            continue
        if number == table.buffer.count and _is_unlabelled_total(entry, table):
            reading.reject(
                "the last row has only numbers and no id, so it was skipped as a totals row; give it an id or delete it"
            )
            continue
        same = root_span.identity(entry.values, entry.others)
        own_id = uuid_hex(entry.values.get("id"))
        if own_id and first_with.setdefault(own_id, digest(same)) != digest(same):
            own_id = None  # It names a task, not a run.
        tags = {name: value for name, value in entry.others.items() if name in table.tags}
        yield from _spans(reading.trace_id(own_id, same), entry, tags, table, reading)


def _is_unlabelled_total(entry: Entry, table: Values) -> bool:
    column = table.buffer.columns.get(table.layout.columns.get("id", ""))
    values = entry.values or {}
    others_have_ids = column is not None and column.filled == table.buffer.count - 1 > 0
    return others_have_ids and "time" not in values and all(type(v) in (int, float) for v in values.values())


def _spans(trace_id: str, entry: Entry, tags: dict[str, str], table: Values, reading: Reading) -> list[Span]:
    values = entry.values or {}
    transcript = Transcript(trace_id, reading.name, values.get("agent"), key="summary")
    transcript.root.scope = attrs.SUMMARY_SCOPE
    for name in values.get("tool_sequence", ()):
        transcript.result(Result(None, name=name))
    if prompt := root_span.text(values.get("prompt")):
        transcript.add(Message("user", prompt))
    if answer := root_span.text(values.get("answer")):
        transcript.turn(Message("assistant", answer), model=values.get("model"))
    start, end = root_span.interval(values)
    # Where a count says that tools ran, an empty sequence is one that was not recorded.
    has_sequence = "tool_sequence" in table.layout.columns and bool(
        values.get("tool_sequence") or not values.get("tool_calls")
    )
    stated = {
        attrs.SUMMARY: True,
        attrs.TURNS: values.get("turns"),
        attrs.TOOL_CALLS: values.get("tool_calls"),
        attrs.TOOL_ERRORS: values.get("tool_errors"),
        attrs.DURATION_MS: None if start and end else values.get("duration"),
        attrs.RECORDS_TOOLS: values.get("records_tools", has_sequence) or None,
        attrs.TOKENS_PARTIAL: values.get("tokens_partial") or None,
        attrs.COST_PARTIAL: values.get("cost_partial") or None,
    }
    stated |= table.evaluation.attributes([entry.cells])
    if table.layout.is_export:
        stated[attrs.SOURCE_ID] = values.get("source_id")
    spans = transcript.spans(root_span.attributes(values, tags) | stated, values.get("error"))
    transcript.root.start_ns, transcript.root.end_ns = start, end
    return spans
