"""Which findings the user has dismissed."""

from __future__ import annotations

import itertools

import polars as pl

from tracekit.checks import registry
from tracekit.claims.log import PROBLEMS
from tracekit.core.jsontext import loads
from tracekit.diagnosis.execution import finding_id
from tracekit.store.connection import Connection, column, frame


def load(connection: Connection, findings: pl.DataFrame) -> list[str]:
    """The ids to leave out of `findings`."""
    ids = column(connection, "SELECT DISTINCT key FROM labels WHERE kind = 'dismissal'")
    claims = findings.filter(
        pl.col("check").is_in(registry.with_role("claims")), ~pl.col("finding_id").is_in(ids)
    )
    return [*ids, *_reclassified(connection, claims, set(ids))] if ids and claims.height else ids


def _reclassified(connection: Connection, claims: pl.DataFrame, ids: set[str]) -> list[str]:
    """A false claim's id includes its kind and its tool. It stays dismissed when newer rules name others."""
    sql = """
        SELECT run_id, trace_id, list_distinct(tool_sequence || coalesce(flatten(list(tools_offered)), [])) AS tools
        FROM runs JOIN (SELECT run_id, tools_offered FROM invocations) USING (run_id)
        WHERE trace_id IN (SELECT trace_id FROM labels WHERE kind = 'dismissal') GROUP BY run_id, trace_id, tool_sequence
    """
    found = []
    for row in claims.join(frame(connection, sql), on="run_id").iter_rows(named=True):
        evidence = loads(row["evidence"])
        where = (
            (row["trace_id"], evidence["span_id"])
            if evidence.get("span_id")
            else [row["run_id"], row["steps"][:1]]
        )
        readings = itertools.product(PROBLEMS, [None, *row["tools"]])
        others = (evidence | {"problem": problem, "tool": tool} for problem, tool in readings)
        if any(finding_id(row["check"], row["agent"], where, each) in ids for each in others):
            found.append(row["finding_id"])
    return found
