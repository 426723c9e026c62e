"""The labels table: what users say about runs. It is anchored to traces and spans, and never rebuilt."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import polars as pl

from tracekit.derive.runs import span_key
from tracekit.store.connection import Connection, column, frame, register, register_ids

VALUE = "value"  # The kind of label that sets a run's column or tag.
FAILURE = "failure"  # A mode, a check id or "blame", with JSON: present, turns, agent.
VERDICT = "verdict"  # The judge's counterpart of a failure label.
MODEL_LABELLED = "model-labelled"  # The start of the key of a verdict that an assistant gave.
DISMISSAL = "dismissal"  # A finding's id, with the reason.
NOTE = "note"  # A reviewer's free text, under the key "note". No analysis reads it.

Change = tuple[str, str, str, str | None]  # run id, kind, key, and the value or None to remove it

# Each span that a run's rows name, with the order in which to prefer it as the run's anchor.
_SPANS_OF_RUNS = """
    SELECT run_id, span_id, (0, invocation) AS place FROM invocations WHERE span_id IS NOT NULL
    UNION ALL SELECT run_id, span_id, (1, step) FROM steps WHERE span_id IS NOT NULL
"""
_TRACES_OF_RUNS = "SELECT run_id, unnest(trace_ids) AS trace_id FROM runs WHERE run_id IN (FROM chosen)"


def set_on_traces(connection: Connection, trace_ids: Collection[str], values: Mapping[str, str]) -> set[str]:
    """Give each trace these values, and return the traces for which that is a change."""
    changed: set[str] = set()
    for key, value in values.items():
        register_ids(connection, "labelled", trace_ids)
        mine = "kind = $kind AND key = $key AND span_id IS NULL"
        names = {"kind": VALUE, "key": key}
        lacking = (
            f"FROM labelled WHERE id NOT IN (SELECT trace_id FROM labels WHERE {mine} AND value = $value)"
        )
        ids = column(connection, lacking, names | {"value": value})
        register_ids(connection, "labelled", ids)
        connection.execute(f"DELETE FROM labels WHERE {mine} AND trace_id IN (FROM labelled)", names)
        connection.execute(
            "INSERT INTO labels SELECT id, NULL, $kind, $key, $value, now() FROM labelled",
            names | {"value": value},
        )
        changed.update(ids)
    return changed


def of_traces(connection: Connection, trace_ids: Collection[str]) -> dict[str, dict[str, str]]:
    """Values by trace id, or by `span_key` where they are about one of a trace's several runs."""
    register_ids(connection, "labelled", trace_ids)
    sql = "SELECT trace_id, span_id, key, value FROM labels WHERE kind = ? AND trace_id IN (FROM labelled) ORDER BY labelled_at"
    found: dict[str, dict[str, str]] = {}
    for trace_id, span_id, key, value in connection.execute(sql, [VALUE]).fetchall():
        found.setdefault(span_key(trace_id, span_id) if span_id else trace_id, {})[key] = value
    return found


def change(connection: Connection, changes: list[Change], splits_traces: bool) -> pl.DataFrame:
    """Set and remove labels of runs. Returns those that were set or did exist: run_id, trace_id, kind, key.

    A label goes on each trace of its run, or on the run's first span where one trace holds several runs.
    """
    wanted = pl.DataFrame(changes, dict.fromkeys(("run_id", "kind", "key", "value"), pl.String), orient="row")
    register_ids(connection, "chosen", wanted["run_id"].unique())
    anchors = frame(connection, _TRACES_OF_RUNS).with_columns(span_id=pl.lit(None, pl.String))
    if splits_traces:
        sharing = "SELECT run_id FROM runs QUALIFY count(*) OVER (PARTITION BY trace_id) > 1"
        sql = f"""
            SELECT run_id, arg_min(span_id, place) AS span_id FROM ({_SPANS_OF_RUNS})
            WHERE run_id IN (FROM chosen) AND run_id IN ({sharing}) GROUP BY ALL
        """
        anchors = anchors.drop("span_id").join(frame(connection, sql), on="run_id", how="left")
    register(connection, "changes", wanted.join(anchors, on="run_id"))
    replaces = """
        labels.trace_id = c.trace_id AND labels.kind = c.kind AND labels.key = c.key
        AND (c.span_id IS NULL OR c.span_id = labels.span_id)
    """
    done = frame(
        connection,
        f"""
        SELECT run_id, trace_id, kind, key FROM changes c WHERE value IS NOT NULL
        UNION SELECT c.run_id, c.trace_id, c.kind, c.key FROM changes c JOIN labels ON {replaces}
        """,
    )
    connection.execute(f"DELETE FROM labels USING changes c WHERE {replaces}")
    connection.execute(
        "INSERT INTO labels SELECT trace_id, span_id, kind, key, value, now() FROM changes WHERE value IS NOT NULL"
    )
    return done


def on_runs(connection: Connection, kind: str, run_ids: Iterable[str]) -> pl.DataFrame:
    """The labels of one kind that these runs have, oldest first: run_id, key, value."""
    register_ids(connection, "chosen", run_ids)
    anchored = f"SELECT run_id, span_id FROM ({_SPANS_OF_RUNS}) WHERE span_id IN (SELECT span_id FROM labels)"
    sql = f"""
        SELECT run_id, key, value FROM labels JOIN ({_TRACES_OF_RUNS}) USING (trace_id)
        WHERE kind = ? AND (span_id IS NULL OR (run_id, span_id) IN ({anchored}))
        ORDER BY labelled_at, trace_id, span_id
    """
    return frame(connection, sql, [kind])


def set_dismissal(connection: Connection, finding_id: str, trace_id: str, reason: str | None) -> None:
    """A reason of None undoes it."""
    connection.execute("DELETE FROM labels WHERE kind = ? AND key = ?", [DISMISSAL, finding_id])
    if reason is not None:
        row = [trace_id, DISMISSAL, finding_id, reason]
        connection.execute("INSERT INTO labels VALUES (?, NULL, ?, ?, ?, now())", row)
