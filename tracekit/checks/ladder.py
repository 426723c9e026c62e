"""The autonomy ladder: the rung an agent stands on, and the rung that its behaviour calls for."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tracekit.checks.data import AgentRuns
from tracekit.checks.results import Finding
from tracekit.core.formatting import percent, plural

RUNGS = ("one call", "a fixed chain", "a router", "an agent with tools", "several agents")
CHAIN_SHARE = 0.95  # One sequence that covers this much is a chain, and needs no router.
_MIN_TOOLS = 2


@dataclass(frozen=True)
class Verdict:
    rung: int
    calls_for: int | None  # None where the evidence does not tell
    why: str


def _declared_rung(agent: AgentRuns) -> int | None:
    if agent.declared.rung is not None:
        return agent.declared.rung
    return next(iter(agent.invocations["declared_rung"].drop_nulls().mode().sort()), None)


def rung(agent: AgentRuns) -> int:
    if (declared := _declared_rung(agent)) is not None:
        return declared
    if agent.delegates:
        return 4
    work = agent.invocations
    with_tools = work.filter(pl.col("tool_calls") > 0)
    is_one_turn = agent.counted.height and agent.counted.filter(pl.col("turns") > 1).is_empty()
    if with_tools.is_empty():
        return 0 if is_one_turn else 1
    if 2 * (with_tools["model_chose"] == False).sum() > with_tools.height:  # noqa: E712
        return 1
    return 2 if is_one_turn else 3


def choices(agent: AgentRuns) -> int:
    """How many tools it had to choose from."""
    offered = agent.invocations["tools_offered"].drop_nulls().unique().explode().drop_nulls()
    return len({*offered, *agent.steps.filter(kind="tool")["name"].unique()})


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


def verdict(agent: AgentRuns, findings: list[Finding], evaluated: bool) -> Verdict:
    """`evaluated` says whether the checks of turn variance and tool sequences had what they need."""
    stands = rung(agent)
    is_plain = stands == 0 or (stands < 3 and _declared_rung(agent) is not None)
    if not is_plain and not agent.runs["records_tools"].any():
        return Verdict(stands, None, "its rung was not evaluated, as tool calls are not recorded")
    if stands < 3:
        why = ("it makes one model call", "its steps are already in code", "it picks a route in one call")[
            stands
        ]
        return Verdict(stands, stands, why)
    if not model_chooses_steps(agent):
        return Verdict(stands, stands, "it has hardly any tools to choose from")
    if not evaluated:
        return Verdict(stands, None, "whether it needs this rung was not evaluated")
    found = paths(agent)
    count, unit = agent.invocations.height, agent.unit
    top, top_three = found["count"][0] / count, int(found["count"].head(3).sum()) / count
    fired = {finding.check for finding in findings}
    if not fired & {"low-turn-variance", "dominant-tool-sequence"}:
        why = f"{plural(found.height, 'tool sequence')}, of which the top three cover {percent(top_three)} of {unit}s"
        return Verdict(stands, stands, why)
    if top >= CHAIN_SHARE:
        return Verdict(stands, 1, f"one tool sequence covers {percent(top)} of {unit}s")
    if "dominant-tool-sequence" in fired:
        return Verdict(
            stands, 2, f"{min(found.height, 3)} tool sequences cover {percent(top_three)} of {unit}s"
        )
    return Verdict(stands, 2, "it varies its tools, but not the number of steps")
