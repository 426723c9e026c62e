"""The rows of a restricted query, and the schema to write one with."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.core.formatting import plural
from tracekit.mcp.masking import Masker
from tracekit.mcp.pages import Reply
from tracekit.mcp.reader import Call
from tracekit.store import queries

_CELL_TOKENS = 200
_MOST_BYTES = 20 * 2**20
_TABLES = {
    "runs": "One row per run; counts include sub-agents. success is null without an outcome. tags, attributes "
    "and expected are JSON: tags ->> 'team'.",
    "invocations": "One agent's work on one request; key run_id, invocation. Counts leave out sub-agents.",
    "steps": "What happened, in order; key run_id, step. kind: user, model, tool or history. name: the model or "
    "tool. status: requested, succeeded or failed.",
    "findings": "Only those about single runs that `tracekit diagnose` has saved, so it may be empty or behind. "
    'The diagnose tool has them all. Write "check" in quotes.',
    "labels": "By trace_id. kind: value, failure, note or dismissal (by people), or verdict (by a model).",
    "spans": "The raw record, by trace_id. It is large: filter it. attributes, events and resource are JSON.",
}


def schema(call: Call) -> Reply:
    lines = ["DuckDB SQL. Null means unknown, never zero. Times are UTC. Columns without a type are VARCHAR."]
    with call.reader.database.reading() as connection:
        for table, about in _TABLES.items():
            columns = [
                name
                if kind == "VARCHAR"
                else f"{name} {kind.replace('TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ')}"
                for name, kind, *_ in connection.execute(f"DESCRIBE {table}").fetchall()
                if name != "batch"
            ]
            lines.append(f"\n{table}: {about}\n  {', '.join(columns)}")
    lines.append("\nSaved queries, for sql(saved=NAME):")
    for name, sql in queries.saved().items():
        lines.append(f"- {name}: {''.join(queries.description(sql).partition('?')[:2])}")
    return Reply((), lines)


def reply(call: Call, query: str, saved: str, limit: int, full: bool) -> Reply:
    result = call.reader.session.restricted_sql(query or None, saved=saved or None, max_rows=limit)
    if result.rows.estimated_size() > _MOST_BYTES:
        raise TracekitError(
            f"the result is larger than {_MOST_BYTES >> 20} MB.",
            "select fewer rows or columns, or parts of long texts with substr().",
        )
    notes = []
    if result.truncated:
        notes.append(
            f"Only the first {plural(limit, 'row')}. Raise limit, or add ORDER BY and OFFSET {limit}."
        )
    return Reply(
        _rows(call.masker, result.rows, None if full else _CELL_TOKENS),
        notes,
        "" if full else "Add full=true to get it whole.",
    )


def _rows(masker: Masker, rows: pl.DataFrame, most: int | None) -> Iterator[str]:
    names = rows.columns
    yield f"{plural(rows.height, 'row')} of [{','.join(masker.json('', name, most) for name in names)}]"
    for row in rows.iter_rows():
        yield f"[{','.join(masker.json(name, value, most) for name, value in zip(names, row, strict=True))}]"
