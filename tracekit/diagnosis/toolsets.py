"""Learn from the store which tools an agent has. Most logs list only those that one run called."""

from __future__ import annotations

from collections import Counter

import polars as pl

from tracekit.core.jsontext import digest
from tracekit.store.connection import Connection, column, frame, register_ids

_MOST_TOOLS = 300
# An agent relies on tools if it has this many runs, and this share of them call one.
_FEWEST_RUNS, _USUAL_SHARE = 20, 0.85
# Agents of whose runs hardly any holds a second user message or continues a conversation.
_UNATTENDED = """
    SELECT agent FROM runs WHERE agent IN (FROM agents) GROUP BY agent
    HAVING count(*) FILTER (run_id IN (SELECT run_id FROM invocations WHERE via = 'message'))
        + count(conversation_id) - count(DISTINCT conversation_id) < 0.02 * count(*)
"""


def with_known_tools(connection: Connection, runs: pl.DataFrame) -> pl.DataFrame:
    """Add `known_tools`, `relies_on_tools`, `is_unattended` (its users do not answer), and `toolset`, their digest."""
    return added(runs, learn(connection, runs["agent"]))


def learn(connection: Connection, agents: pl.Series) -> pl.DataFrame:
    """What to add to these agents' runs, by agent and first tool.

    Several programs may share an agent name such as "assistant". So a run is given only the tools that are
    used together with its own, directly or through other tools. A run that called none is given them all.
    Only such a run has the two flags set, so that the others are not checked again when they change.
    """
    register_ids(connection, "agents", agents.unique())
    sql = """
        SELECT agent, list_sort(list_distinct(tool_sequence)), count(*) FROM runs
        WHERE agent IN (FROM agents) GROUP BY ALL
    """
    used: dict[str, list[list[str]]] = {}
    total, with_tools = Counter[str](), Counter[str]()
    for agent, tools, count in frame(connection, sql).iter_rows():
        used.setdefault(agent, []).append(tools)
        total[agent] += count
        with_tools[agent] += count if tools else 0
    unattended = column(connection, _UNATTENDED)
    rows = []
    for agent, sets in used.items():
        groups = _connected(sets)
        is_usual = total[agent] >= _FEWEST_RUNS and with_tools[agent] >= _USUAL_SHARE * total[agent]
        for tools, firsts in [(set[str]().union(*groups), [None]), *((group, group) for group in groups)]:
            known = sorted(tools)[:_MOST_TOOLS]
            relies = is_usual and None in firsts
            is_unattended = relies and agent in unattended
            mark = digest(known, relies, is_unattended, size=4)
            rows += [(agent, first, known, relies, is_unattended, mark) for first in firsts]
    schema = pl.Schema(
        {
            "agent": pl.String(),
            "first": pl.String(),
            "known_tools": pl.List(pl.String()),
            "relies_on_tools": pl.Boolean(),
            "is_unattended": pl.Boolean(),
            "toolset": pl.String(),
        }
    )
    return pl.DataFrame(rows, schema, orient="row")


def added(runs: pl.DataFrame, learnt: pl.DataFrame) -> pl.DataFrame:
    return (
        runs.with_columns(first=pl.col("tool_sequence").list.first())
        .join(
            learnt,
            on=["agent", "first"],
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
        .with_columns(
            pl.col("known_tools").fill_null([]),
            pl.col("relies_on_tools", "is_unattended").fill_null(False),
            pl.col("toolset").fill_null(""),
        )
        .drop("first")
    )


def _connected(sets: list[list[str]]) -> list[set[str]]:
    groups: list[set[str]] = []
    for tools in filter(None, sets):
        joined = set(tools).union(*(group for group in groups if not group.isdisjoint(tools)))
        groups = [group for group in groups if group.isdisjoint(tools)] + [joined]
    return groups
