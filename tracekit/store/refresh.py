"""Re-derive the traces whose spans, labels or rules have changed."""

from __future__ import annotations

from collections.abc import Collection

import msgspec
import polars as pl

from tracekit import derive
from tracekit.derive import grouping
from tracekit.derive.rules import Rules
from tracekit.derive.runs import derive as derive_runs
from tracekit.spans.span import Span
from tracekit.store import frames, labels, migrations, shards, staging
from tracekit.store.connection import (
    Connection,
    column,
    frame,
    in_batches,
    insert,
    next_batch,
    register,
    register_ids,
)

_SPANS_PER_ROUND = 20_000
_RUN_TABLES = ("runs", "invocations", "steps")
CHECK_TABLES = ("findings", "check_notes", "checked")
# In `checked`: the run's content was pruned, so its findings can never be made again.
FROZEN = "frozen"
_NOT_FROZEN = f"run_id NOT IN (SELECT run_id FROM checked WHERE check_keys = '{FROZEN}')"


def rules_of(connection: Connection) -> Rules:
    stored = migrations.get(connection, "rules")
    return msgspec.json.decode(stored, type=Rules) if stored else Rules()


def is_current(connection: Connection, rules: Rules) -> bool:
    """Whether the derived tables were made under these rules, by this tracekit or a newer one."""
    return (
        int(migrations.get(connection, "derived_by") or 0) >= derive.VERSION and rules_of(connection) == rules
    )


def mark_all_stale(connection: Connection, rules: Rules) -> None:
    """Adopt `rules` and make every trace stale. Call inside a transaction."""
    if rules.group_by != rules_of(connection).group_by:
        for table in (*_RUN_TABLES, *CHECK_TABLES):
            connection.execute(
                f"DELETE FROM store.{table} WHERE {_NOT_FROZEN if table in CHECK_TABLES else 'true'}"
            )
    migrations.put(connection, "rules", msgspec.json.encode(rules).decode())
    migrations.put(connection, "derived_by", str(derive.VERSION))
    connection.execute("DELETE FROM stale_traces")
    everywhere = "SELECT trace_id, batch FROM store.spans UNION ALL SELECT trace_id, batch FROM sharded"
    connection.execute(
        f"INSERT INTO stale_traces SELECT trace_id FROM ({everywhere}) GROUP BY ALL ORDER BY min(batch)"
    )


def mark_stale(connection: Connection, trace_ids: Collection[str]) -> None:
    if trace_ids:
        register_ids(connection, "stale", sorted(trace_ids))
        connection.execute("INSERT INTO stale_traces FROM stale WHERE id NOT IN (FROM stale_traces)")


def stale_count(connection: Connection) -> int:
    return int(column(connection, "SELECT count(*) FROM stale_traces")[0])


def one_round(connection: Connection) -> int:
    """Derive some stale traces, and return how many. Call inside a transaction."""
    sizes = connection.execute(
        f"""
        WITH next AS (FROM stale_traces LIMIT 10000)
        SELECT trace_id, coalesce(sum(spans), 0) FROM next LEFT JOIN ({shards.places("next")}) USING (trace_id)
        GROUP BY ALL ORDER BY min(batch), trace_id
        """
    ).fetchall()
    trace_ids, spans = [], 0
    for trace_id, size in sizes:
        trace_ids.append(trace_id)
        if (spans := spans + size) >= _SPANS_PER_ROUND:
            break
    if trace_ids:
        derive_traces(connection, trace_ids)
    return len(trace_ids)


def derive_traces(connection: Connection, trace_ids: Collection[str]) -> None:
    """Derive these traces again, and no others that are stale. Call inside a transaction."""
    rules = rules_of(connection)
    traces = load_spans(connection, trace_ids)
    if rules.joins_traces:
        traces |= load_spans(connection, _related_traces(connection, traces, rules))
    done = {*trace_ids, *traces}
    register_ids(connection, "done", done)
    old = connection.execute("SELECT run_id, batch FROM runs WHERE trace_id IN (FROM done)").fetchall()
    connection.execute("DELETE FROM stale_traces WHERE trace_id IN (FROM done)")
    derived = staging.tables(derive_runs(traces, rules, labels.of_traces(connection, traces)))
    delete_runs(connection, old)
    batch = next_batch(connection)
    for table, rows in derived.items():
        insert(connection, f"store.{table}", rows, batch)
    forget_checks_of_conversations(connection, derived["runs"], set())


def _related_traces(connection: Connection, traces: dict[str, list[Span]], rules: Rules) -> set[str]:
    """The other traces of the runs that these traces join, or leave."""
    register_ids(
        connection, "joined", {grouping.run_id_of(key, spans, rules) for key, spans in traces.items()}
    )
    register_ids(connection, "moved", traces)
    members = "SELECT run_id, unnest(trace_ids) AS id FROM runs"
    sql = f"""
        SELECT id FROM ({members})
        WHERE run_id IN (FROM joined) OR run_id IN (SELECT run_id FROM ({members}) WHERE id IN (FROM moved))
    """
    return set(column(connection, sql)) - traces.keys()


def load_spans(connection: Connection, trace_ids: Collection[str]) -> dict[str, list[Span]]:
    register_ids(connection, "wanted", trace_ids)
    batches = column(connection, f"SELECT DISTINCT batch FROM ({shards.places('wanted')})")
    columns = ", ".join(frames.SPAN_COLUMNS)
    rows = frame(
        connection, f"SELECT {columns} FROM spans WHERE {in_batches(batches)} AND trace_id IN (FROM wanted)"
    )
    traces: dict[str, list[Span]] = {}
    for row in rows.iter_rows():
        traces.setdefault(row[0], []).append(frames.to_span(row))
    return traces


def delete_runs(connection: Connection, runs: Collection[tuple[str, int]]) -> None:
    """Remove runs, given with their batches, and what the checks made of them."""
    if not runs:
        return
    register_ids(connection, "gone", [run_id for run_id, _ in runs])
    batches = in_batches(batch for _, batch in runs)
    for table in _RUN_TABLES:
        connection.execute(f"DELETE FROM store.{table} WHERE {batches} AND run_id IN (FROM gone)")
    for table in CHECK_TABLES:
        connection.execute(f"DELETE FROM {table} WHERE run_id IN (FROM gone) AND {_NOT_FROZEN}")


def forget_checks_of_conversations(
    connection: Connection, runs: pl.DataFrame, except_traces: set[str]
) -> None:
    """A run that arrives late may support what a later run of its conversation said."""
    earliest = (
        runs.filter(pl.col("conversation_id").is_not_null(), ~pl.col("trace_id").is_in(list(except_traces)))
        .group_by("conversation_id")
        .agg(since=pl.col("started_at").min())
    )
    if earliest.height:
        register(connection, "earliest", earliest)
        connection.execute(
            f"""
            DELETE FROM checked WHERE {_NOT_FROZEN} AND run_id IN (
                SELECT run_id FROM runs JOIN earliest USING (conversation_id)
                WHERE coalesce(started_at >= since, true)
            )
            """
        )
