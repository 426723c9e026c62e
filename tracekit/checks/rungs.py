"""How much an agent decides for itself: its rung on the autonomy ladder, and its tool sequences."""

from __future__ import annotations

import polars as pl

from tracekit.checks.inputs import AgentRuns

RUNGS = ("one call", "a fixed chain", "a router", "an agent with tools", "several agents")
CHAIN_SHARE = 0.95  # One sequence that covers this much is a chain, and needs no router.
_MIN_TOOLS = 2


def declared_rung(agent: AgentRuns) -> int | None:
    if agent.declared.rung is not None:
        return agent.declared.rung
    declared = agent.invocations["declared_rung"]
    return int(declared.drop_nulls().mode().sort()[0]) if declared.count() else None


def rung(agent: AgentRuns) -> int:
    if (declared := declared_rung(agent)) is not None:
        return declared
    if agent.delegates:
        return 4
    work = agent.invocations
    uses_tools = work["tool_calls"] > 0
    is_one_turn = work["turns"].count() and not (work["turns"] > 1).any()
    if not uses_tools.any():
        return 0 if is_one_turn else 1
    if 2 * (uses_tools & ~work["model_chose"]).sum() > uses_tools.sum():
        return 1
    return 2 if is_one_turn else 3


def choices(agent: AgentRuns) -> int:
    """How many tools it had to choose from."""
    lists, steps = agent.invocations["tools_offered"], agent.steps
    offered = lists.drop_nulls().unique().explode().drop_nulls() if lists.count() else ()
    return len({*offered, *steps["name"].filter(steps["kind"] == "tool").unique()})


def model_chooses_steps(agent: AgentRuns) -> bool:
    """Advice to step down applies only where there is autonomy to give up."""
    return rung(agent) >= 3 and choices(agent) >= _MIN_TOOLS and agent.invocations["tool_calls"].sum() > 0


def paths(agent: AgentRuns, column: pl.Expr | None = None) -> pl.DataFrame:
    """Each tool sequence with its count and an example run, commonest first."""
    return (
        agent.invocations.group_by(path=pl.col("tool_path") if column is None else column)
        .agg(count=pl.len(), run_id=pl.col("run_id").min())
        .sort("count", "run_id", pl.col("path").list.join(" "), descending=[True, False, False])
    )
