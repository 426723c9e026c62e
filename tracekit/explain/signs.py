"""Signs of trouble that any agent's runs can show, whatever its tools. The shipped model weighs these."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from tracekit.explain.evidence import Evidence
from tracekit.explain.expectations import OF_WRITES, STATED
from tracekit.explain.loading import Piece, RunData
from tracekit.explain.pieces import hashed, mask
from tracekit.explain.traits import BAD_EXITS
from tracekit.privacy.dropping import DROPPED
from tracekit.store.connection import frame, in_batches, register
from tracekit.store.database import Database


class Sign(NamedTuple):
    value: pl.Expr
    high: str  # what it says of a run where it is above zero
    low: str = ""  # and below


def _rank(value: pl.Expr) -> pl.Expr:
    """From -1 for the lowest among the agent's runs to 1 for the highest, so that agents can be compared."""
    return ((value.rank() - 0.5) / value.count()).over("agent") * 2 - 1


_CALLS = pl.col("tool_calls").clip(1)
SIGNS = {
    "finding": Sign(pl.col("has_finding"), "a warning or error"),
    "differs": Sign(pl.col("differs"), "writes that differ from the expected ones"),
    # Set after learning: learning from it would promise too much for tasks that have no outcome yet.
    "unlike-peers": Sign(pl.lit(False), "writes unlike successful runs of the task"),
    "bad-exit": Sign(pl.col("exit_reason").is_in(BAD_EXITS), "did not end normally"),
    "no-tool": Sign(
        (pl.col("records_tools") & (pl.col("tool_calls") == 0))
        * (pl.col("tool_calls") > 0).mean().over("agent"),
        "called no tool",
    ),
    "turns": Sign(_rank(pl.col("turns")), "many turns", "few turns"),
    "last-reply": Sign(_rank(pl.col("last_reply")), "a long last reply", "a short last reply"),
    "rare-tools": Sign(_rank(-pl.col("same_tools")), "an unusual set of tools", "a common set of tools"),
    "found-nothing": Sign(pl.col("empty_calls") / _CALLS, "lookups that found nothing"),
    "several-writes": Sign(pl.col("writes") > 1, "several writes"),
    "failed-calls": Sign(pl.col("tool_errors") / _CALLS, "failed tool calls"),
    "calls": Sign(_rank(pl.col("tool_calls")), "many tool calls", "few tool calls"),
    "writes": Sign(_rank(pl.col("writes")), "many writes", "few writes"),
}


def measure(database: Database, data: RunData, evidence: Evidence) -> pl.DataFrame:
    """One row for each run and one column for each sign, a number or a Boolean. Zero is unknown, or typical."""

    def shows(which: pl.Expr) -> pl.Series:
        return mask(data.runs.height, evidence.rows(evidence.traits.filter(which)["trait"]))

    counts = pl.concat(_counts(database, data, piece) for piece in data.pieces).sort("row").drop("row")
    runs = data.runs.hstack(counts).with_columns(
        same_tools=pl.len().over(hashed("agent") ^ pl.col("tools")).cast(pl.Int32),
        has_finding=shows(pl.col("kind") == "finding"),
        differs=shows(pl.col("kind").is_in(OF_WRITES) & (pl.col("value") == STATED)),
    )
    # One at a time: side by side, the ranks would take several times the memory.
    signs = (runs.with_columns(sign=sign.value)["sign"].alias(name) for name, sign in SIGNS.items())
    return pl.DataFrame(
        [(each.fill_nan(0) if each.dtype.is_float() else each).fill_null(strategy="zero") for each in signs]
    )


def _counts(database: Database, data: RunData, piece: Piece) -> pl.DataFrame:
    runs = data.runs_of(piece, "run_id", "batch", "has_content")
    calls = (
        piece.calls()
        .group_by("row")
        .agg(
            empty_calls=pl.col("empty").sum(),
            writes=(pl.col("is_write") & ~pl.col("failed")).sum(),
            tools=pl.col("tool").hash(1).unique().sum(),
        )
    )
    return (
        runs.select("row")
        .join(calls, on="row", how="left")
        .fill_null(0)
        .join(_last_replies(database, runs), on="row", how="left")
    )


def _last_replies(database: Database, runs: pl.DataFrame) -> pl.DataFrame:
    """The length of what each run's model said last."""
    readable = runs.filter("has_content")
    if readable.is_empty():
        return pl.DataFrame(schema={"row": pl.UInt32, "last_reply": pl.Int64})
    sql = f"""
        SELECT row, arg_max(coalesce(strlen(text), 0), step) AS last_reply
        FROM (FROM steps WHERE {in_batches(readable["batch"].unique())} AND kind = 'model')
        JOIN places USING (run_id) WHERE NOT starts_with(coalesce(text, ''), ?) GROUP BY ALL
    """
    with database.reading() as connection:
        register(connection, "places", readable.select("run_id", "row"))
        return frame(connection, sql, [DROPPED])
