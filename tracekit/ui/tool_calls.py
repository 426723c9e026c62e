"""Tool calls in SQL: their totals, their errors, and the filters that lead from each number to its runs."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl
from starlette.datastructures import QueryParams

from tracekit.core.errors import TracekitError, suggest
from tracekit.core.jsontext import as_float, digest
from tracekit.explain.patterns import signature
from tracekit.store.connection import Connection, frame, register
from tracekit.store.selection import Condition

NAMES = ("calls", "error", "slower")  # With `tool`, these choose among its calls.
KINDS = {"failed": "status = 'failed'", "empty": "empty"}
# A run's tools in order, with a tool that it called several times in a row counted once.
PATH = "list_filter(tool_sequence, lambda tool, place: place = 1 OR tool != tool_sequence[place - 1])"
_ERROR_ENDS = 250  # characters of a long error: its start, and its end, where a traceback names the exception
_ID_LENGTH = 12


@dataclass(frozen=True)
class CallFilter:
    tool: str | None
    kind: str | None  # one of KINDS
    error: str | None  # the id of an error signature
    slower: float | None  # at least so many milliseconds

    @classmethod
    def of(cls, query: QueryParams) -> CallFilter | None:
        kind, error, slower = (query.get(name) or None for name in NAMES)
        if kind and kind not in KINDS:
            raise TracekitError(f"{kind!r} is not a kind of call.", suggest(kind, KINDS))
        if slower and as_float(slower) is None:
            raise TracekitError(f"slower must be a number of milliseconds, not {slower!r}.")
        return (
            cls(query.get("tool") or None, kind, error, as_float(slower)) if kind or error or slower else None
        )

    def find(self, connection: Connection) -> str | None:
        """Make `calls` a table of each run's first such call: run_id and step. Returns the error's signature."""
        conditions: list[Condition] = [("kind = 'tool'", []), (KINDS.get(self.kind or "", "true"), [])]
        for sql, value in (("name = ?", self.tool), ("duration_ms >= ?", self.slower)):
            conditions += [(sql, [value])] * (value is not None)
        where = " AND ".join(sql for sql, _ in conditions)
        values = [value for _, own in conditions for value in own]
        if not self.error:
            sql = f"CREATE TEMP TABLE calls AS SELECT run_id, min(step) AS step FROM steps WHERE {where} GROUP BY ALL"
            connection.execute(sql, values)
            return None
        found = failures(connection, (where, values)).filter(id=self.error)
        register(connection, "calls", found.group_by("run_id").agg(pl.col("step").min()))
        return next(iter(found["signature"]), None)


def path_condition(tools: list[str], ends: bool) -> Condition:
    """Runs whose path starts with `tools`, and if `ends` goes no further."""
    if not tools:
        return ("len(tool_sequence) = 0" if ends else "true"), []
    return f"{PATH}[:{len(tools) + ends}] = ?::VARCHAR[]", [tools]


def totals(connection: Connection, steps: Condition) -> pl.DataFrame:
    """One row for each tool, the one with most failures first."""
    sql = f"""
        WITH own AS MATERIALIZED (
            SELECT name AS tool, run_id, status, empty, duration_ms FROM steps WHERE kind = 'tool' AND {steps[0]}
        ), per_run AS (
            SELECT tool, count(*) AS calls, count(*) FILTER (status != 'requested') AS answered,
                count(*) FILTER ({KINDS["failed"]}) AS failed, count(*) FILTER ({KINDS["empty"]}) AS empty,
                count(empty) AS readable
            FROM own GROUP BY tool, run_id
        ), counts AS (
            SELECT tool, sum(COLUMNS(* EXCLUDE (tool)))::BIGINT, count(*) AS runs,
                count(*) FILTER (failed > 0) AS failed_runs, count(*) FILTER (empty > 0) AS empty_runs
            FROM per_run GROUP BY tool
        ), times AS (
            SELECT tool, quantile_disc(duration_ms, [0.5, 0.95]) AS times, sum(duration_ms) AS total_ms
            FROM own GROUP BY tool
        )
        SELECT counts.*, times, total_ms FROM counts JOIN times ON counts.tool IS NOT DISTINCT FROM times.tool
        ORDER BY failed DESC, calls DESC, counts.tool
    """
    return frame(connection, sql, steps[1])


def failures(connection: Connection, steps: Condition) -> pl.DataFrame:
    """The failed calls: run_id, step, tool, the error's `signature` and its `id`, which an address can hold."""
    sql = f"""
        SELECT run_id, step, tool,
            if(length(text) > {2 * _ERROR_ENDS}, left(text, {_ERROR_ENDS}) || right(text, {_ERROR_ENDS}), text) AS text
        FROM (
            SELECT run_id, step, name AS tool, coalesce(error, result, '') AS text
            FROM steps WHERE kind = 'tool' AND {KINDS["failed"]} AND {steps[0]}
        )
    """
    calls = frame(connection, sql, steps[1])
    texts = calls.select("text").unique().with_columns(signature=signature(pl.col("text")))
    ids = {each: digest(each)[:_ID_LENGTH] for each in texts["signature"].unique()}
    named = texts.with_columns(id=pl.col("signature").replace_strict(ids, return_dtype=pl.String))
    return calls.join(named, on="text").drop("text")
