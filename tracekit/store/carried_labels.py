"""Carry rows of the labels table through an OTLP export, as two attributes of a trace's outermost span.

One holds the rows without their free text, and the other that text, so that it is redacted or dropped like
any content. A whole trace's outcome and tags are not here: they travel as `tracekit.label.*`.
"""

from __future__ import annotations

import logging
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
import polars as pl

from tracekit.core.jsontext import as_dict, as_list, dumps, parsed
from tracekit.privacy.policy import Privacy
from tracekit.spans import attrs
from tracekit.spans.span import Span
from tracekit.store import frames, label_privacy, labels
from tracekit.store.connection import Connection, frame, register, register_ids

ROWS = "tracekit.labels"
TEXTS = "tracekit.content.labels"  # For each row, its whole value, or null if the row has it.

log = logging.getLogger("tracekit")


class Row(msgspec.Struct, array_like=True):
    span_id: str | None
    kind: Literal["value", "failure", "verdict", "dismissal", "note"]
    key: str
    value: str | None  # None for a note, of which nothing is left without its text
    labelled_at: Annotated[datetime, msgspec.Meta(tz=True)]


def of_traces(connection: Connection, trace_ids: Collection[str]) -> dict[str, list[Row]]:
    register_ids(connection, "labelled", trace_ids)
    sql = """
        SELECT trace_id, span_id, kind, key, value, labelled_at FROM labels
        WHERE trace_id IN (FROM labelled) AND (kind != ? OR span_id IS NOT NULL) ORDER BY ALL
    """
    found: dict[str, list[Row]] = {}
    for trace_id, *fields in frame(connection, sql, [labels.VALUE]).iter_rows():
        found.setdefault(trace_id, []).append(Row(*fields))
    return found


def attach(spans: list[Span], rows: list[Row], privacy: Privacy) -> None:
    """Put a trace's labels on it. Their text follows the content mode, and is left out if the trace's was."""
    ids = {span.span_id for span in spans}
    carrier = min(spans, key=lambda span: (span.parent_id in ids, not span.name, span.span_id))
    bare = [msgspec.structs.replace(row, value=_without_text(row)) for row in rows]
    texts = [None if row == other else row.value for row, other in zip(rows, bare, strict=True)]
    carrier.attributes[ROWS] = dumps(bare)
    carrier.attributes.pop(TEXTS, None)
    if any(texts) and privacy.mode != "drop" and attrs.CONTENT_DROPPED not in carrier.attributes:
        carrier.attributes |= privacy.apply(Span("", "", attributes={TEXTS: dumps(texts)})).attributes


def _without_text(row: Row) -> str | None:
    if row.kind == labels.VERDICT:
        return label_privacy.verdict_facts(row.value or "")
    if row.kind == labels.VALUE and row.key == attrs.EXPECTED:
        return label_privacy.tool_names(row.value or "[]")
    return {labels.NOTE: None, labels.DISMISSAL: ""}.get(row.kind, row.value)


def take(spans: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, list[Row]]]:
    """The spans without the labels that they carry, and those labels by trace."""
    is_outermost = pl.col("parent_id").is_in(pl.col("span_id").implode()).fill_null(False).not_()
    carries = pl.col("attributes").str.contains(f'"{ROWS}":', literal=True)
    carriers = spans.filter(is_outermost).filter(carries)
    found: dict[str, list[Row]] = {}
    if carriers.is_empty():
        return spans, found

    def unload(span: Span) -> Span:
        try:
            rows = _read(span)
        except ValueError as error:
            log.warning("trace %s: the labels in %s were not restored: %s", span.trace_id, ROWS, error)
            return span
        found.setdefault(span.trace_id, []).extend(rows)
        span.attributes = {key: value for key, value in span.attributes.items() if key not in (ROWS, TEXTS)}
        return span

    changed = frames.changed(carriers, unload).select("trace_id", "span_id", "attributes")
    return spans.update(changed, on=["trace_id", "span_id"]), found


def _read(span: Span) -> list[Row]:
    try:
        rows = msgspec.convert(parsed(span.attributes.get(ROWS)), list[Row])
    except msgspec.ValidationError:  # Its message may quote the value.
        raise ValueError("they are not in the form that `tracekit export` writes") from None
    for row, text in zip(rows, as_list(span.attributes.get(TEXTS)), strict=False):
        row.value = text if isinstance(text, str) else row.value
    if not all(map(_is_sound, rows)):
        raise ValueError("one of them has a malformed value")
    return [row for row in rows if row.value is not None]


def _is_sound(row: Row) -> bool:
    if row.kind == labels.VALUE and row.key == attrs.EXPECTED:
        calls = parsed(row.value)
        return isinstance(calls, list) and all(isinstance(call, dict) and "tool" in call for call in calls)
    return row.kind not in (labels.FAILURE, labels.VERDICT) or bool(as_dict(row.value))


def restore(connection: Connection, carried: dict[str, list[Row]]) -> None:
    """Store the labels. Where the store has one about the same thing, the newer stays."""
    rows = [
        (trace_id, row.span_id, row.kind, row.key, row.value, row.labelled_at.astimezone(UTC))
        for trace_id, found in carried.items()
        for row in found
    ]
    if not rows:
        return
    schema: dict[str, Any] = dict.fromkeys(("trace_id", "span_id", "kind", "key", "value"), pl.String)
    schema["labelled_at"] = pl.Datetime("us", "UTC")
    register(connection, "carried", pl.DataFrame(rows, schema, orient="row"))
    same = f"""
        labels.trace_id = c.trace_id AND labels.span_id IS NOT DISTINCT FROM c.span_id
        AND labels.kind = c.kind AND labels.key = c.key AND {_judge("labels")} = {_judge("c")}
    """
    connection.execute(
        f"DELETE FROM labels USING carried c WHERE {same} AND labels.labelled_at < c.labelled_at"
    )
    connection.execute(
        f"INSERT INTO labels SELECT DISTINCT * FROM carried c WHERE NOT EXISTS (FROM labels WHERE {same})"
    )


def _judge(table: str) -> str:
    """SQL for the model that gave a verdict, since each model's is kept. Empty for other labels."""
    model = f"try_cast({table}.value AS JSON) ->> 'model'"
    return f"coalesce(CASE WHEN {table}.kind = '{labels.VERDICT}' THEN {model} END, '')"
