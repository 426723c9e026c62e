"""Load the sizes of steps, never their text, a bounded number of whole conversations at a time."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from tracekit.derive.tool_calls import MAX_STEP_TEXT
from tracekit.store.connection import Connection, frame, in_batches, register_ids
from tracekit.store.selection import Condition

BYTES_PER_TOKEN = 4
_STEPS_AT_ONCE = 150_000

_RUNS = """
    SELECT run_id, batch, has_content, turns + tool_calls + 1 AS steps, started_at,
        hash(agent, coalesce(conversation_id, run_id)) AS conversation,
        min(started_at) OVER (PARTITION BY conversation) AS began
    FROM runs WHERE turns > 0 AND {condition} ORDER BY began, conversation, started_at, run_id
"""
# Where a trace lists only the tools' names, the size of their definitions is unknown.
_IS_DEFINED = (
    """tools_offered IS NOT NULL AND regexp_matches(tool_definitions, '"(parameters|description)":')"""
)
_INVOCATIONS = f"""
    SELECT run_id, invocation, agent, depth, via, hash(tool_definitions) AS catalogue,
        CASE WHEN {_IS_DEFINED} THEN strlen(tool_definitions) END AS definitions
    FROM invocations WHERE {{rows}}
"""
_CATALOGUES = """
    SELECT hash(tool_definitions), tool_definitions::VARCHAR
    FROM (SELECT DISTINCT tool_definitions FROM invocations WHERE {rows} AND tools_offered IS NOT NULL)
"""


def _size(name: str) -> str:
    """A column's size in bytes, with what was cut from a long value."""
    cut = rf"try_cast(regexp_extract({name}, '\n\[truncated (\d+) characters, ', 1) AS BIGINT)"
    return f"strlen({name}) + CASE WHEN strlen({name}) > {MAX_STEP_TEXT} THEN coalesce({cut}, 0) ELSE 0 END"


_STEPS = f"""
    SELECT run_id, invocation, step, kind, name, status, started_at, duration_ms, input_tokens, output_tokens,
        cache_read_tokens, cache_write_tokens, reasoning_tokens, cost_usd, system_hash,
        system_bytes AS system, history_bytes AS history,
        {_size("text")} AS text, {_size("arguments")} AS arguments, {_size("result")} AS result
    FROM steps WHERE {{rows}}
"""


def conversations(connection: Connection, chosen: Condition) -> Iterator[pl.DataFrame]:
    """The chosen runs in order of time, in pieces that do not split a conversation."""
    runs = frame(connection, _RUNS.format(condition=chosen[0]), chosen[1]).with_row_index("order")
    runs = runs.with_columns(piece=pl.col("steps").cum_sum() // _STEPS_AT_ONCE)
    yield from runs.with_columns(pl.col("piece").min().over("conversation")).partition_by("piece")


def steps(connection: Connection, runs: pl.DataFrame) -> pl.DataFrame:
    """The steps of these runs, by `context` and in order, with their sizes as estimated tokens.

    A context is a list of messages that grows and is sent again. It goes on through later user messages, handoffs and
    the next run of a conversation. Each sub-agent has its own. Its `owner` is the agent that began it.
    """
    rows = _rows_of(connection, runs)
    invocations = (
        frame(connection, _INVOCATIONS.format(rows=rows))
        .join(runs.select("run_id", "order", "conversation", "has_content"), on="run_id")
        .sort("conversation", "depth", "order", "invocation")
    )
    goes_on = pl.col("via").is_in(["message", "handoff"]) | (pl.col("invocation") == 1)
    is_same = pl.all_horizontal(pl.col("conversation", "depth") == pl.col("conversation", "depth").shift())
    invocations = invocations.with_columns(context=(~(goes_on & is_same)).fill_null(True).cum_sum())
    invocations = invocations.with_columns(owner=pl.col("agent").first().over("context"))
    sizes = pl.col("system", "definitions", "history", "text", "arguments", "result")
    return (
        frame(connection, _STEPS.format(rows=rows))
        .join(invocations.drop("conversation", "depth", "via"), on=["run_id", "invocation"])
        .sort("context", "order", "step")
        .with_columns(pl.when("has_content").then(sizes / BYTES_PER_TOKEN).name.keep())
    )


def catalogues(connection: Connection, runs: pl.DataFrame) -> dict[int, str]:
    """The tool definitions that the steps' `catalogue` stands for, as JSON."""
    return dict(connection.execute(_CATALOGUES.format(rows=_rows_of(connection, runs))).fetchall())


def _rows_of(connection: Connection, runs: pl.DataFrame) -> str:
    register_ids(connection, "priced_runs", runs["run_id"])
    return f"{in_batches(runs['batch'].unique())} AND run_id IN (FROM priced_runs)"
