"""Learn from the store which tools an agent has. Most logs list only those that one run called."""

from __future__ import annotations

import polars as pl

from tracekit.core.jsontext import digest
from tracekit.store.connection import Connection, frame, register_ids

_MOST_TOOLS = 300


def with_known_tools(connection: Connection, runs: pl.DataFrame) -> pl.DataFrame:
    """Add `known_tools`, and `toolset`, a digest of them.

    Several programs may share an agent name such as "assistant". So a run is given only the tools that are
    used together with its own, directly or through other tools. A run that called none is given them all.
    """
    register_ids(connection, "agents", runs["agent"].unique())
    sql = "SELECT DISTINCT agent, list_sort(list_distinct(tool_sequence)) FROM runs WHERE agent IN (FROM agents)"
    used: dict[str, list[list[str]]] = {}
    for agent, tools in frame(connection, sql).iter_rows():
        used.setdefault(agent, []).append(tools)
    rows = []
    for agent, sets in used.items():
        groups = _connected(sets)
        for tools, firsts in [(set[str]().union(*groups), [None]), *((group, group) for group in groups)]:
            known = sorted(tools)[:_MOST_TOOLS]
            mark = digest(known, size=4)
            rows += [(agent, first, known, mark) for first in firsts]
    schema = pl.Schema(
        {
            "agent": pl.String(),
            "first": pl.String(),
            "known_tools": pl.List(pl.String()),
            "toolset": pl.String(),
        }
    )
    return (
        runs.with_columns(first=pl.col("tool_sequence").list.first())
        .join(
            pl.DataFrame(rows, schema, orient="row"),
            on=["agent", "first"],
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
        .with_columns(pl.col("known_tools").fill_null([]), pl.col("toolset").fill_null(""))
        .drop("first")
    )


def _connected(sets: list[list[str]]) -> list[set[str]]:
    groups: list[set[str]] = []
    for tools in filter(None, sets):
        joined = set(tools).union(*(group for group in groups if not group.isdisjoint(tools)))
        groups = [group for group in groups if group.isdisjoint(tools)] + [joined]
    return groups
