"""How much an agent decides for itself: its rung on the autonomy ladder, and its tool sequences."""

from __future__ import annotations

import polars as pl

from tracekit.checks.agents import AgentData, once

RUNGS = ("one call", "a fixed chain", "a router", "an agent with tools", "several agents")
CHAIN_SHARE = 0.95  # One sequence that covers this much is a chain, and needs no router.
_MIN_TOOLS = 2


def declared_rung(agent: AgentData) -> int | None:
    if agent.declared.rung is not None:
        return agent.declared.rung
    declared = agent.invocations["declared_rung"]
    return int(declared.drop_nulls().mode().sort()[0]) if declared.count() else None


def rung(agent: AgentData) -> int:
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


def choices(agent: AgentData) -> int:
    """How many tools it had to choose from."""
    offered = (
        agent.offers["tools_offered"].explode().drop_nulls() if agent.invocations["has_offer"].any() else ()
    )
    return len({*offered, *agent.step_names.filter(kind="tool")["name"]})


@once
def model_chooses_steps(agent: AgentData) -> bool:
    """Advice to step down applies only where there is autonomy to give up."""
    return rung(agent) >= 3 and choices(agent) >= _MIN_TOOLS and agent.invocations["tool_calls"].sum() > 0


def paths(agent: AgentData, column: pl.Expr | None = None) -> pl.DataFrame:
    """Each tool sequence with its count and an example run, commonest first."""
    found = _counted_paths(agent)
    if column is not None:
        found = _merged(found.with_columns(tool_path=column))
    return found.rename({"tool_path": "path"}).sort(
        "count", "run_id", pl.col("path").list.join(" "), descending=[True, False, False]
    )


@once
def _counted_paths(agent: AgentData) -> pl.DataFrame:
    one = pl.lit(1, pl.UInt32)
    return _merged(
        agent.collect(lambda part: _merged(part.invocations.select("tool_path", "run_id", count=one)))
    )


def _merged(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by("tool_path").agg(pl.col("count").sum(), pl.col("run_id").min())
