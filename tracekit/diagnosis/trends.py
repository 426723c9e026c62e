"""For each check over many runs, the figure per run that shows whether its fault grew or shrank.

A gauge takes an agent's runs and the evidence of the check's findings, and gives `run_id` and `value`.
Less is better.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.checks import topology
from tracekit.checks.builtin import coordination
from tracekit.checks.inputs import AgentRuns

Evidence = list[dict[str, Any]]


@dataclass(frozen=True)
class Gauge:
    name: str
    read: Callable[[AgentRuns, Evidence], pl.DataFrame]
    is_share: bool = True


def _escalated(agent: AgentRuns, _: Evidence) -> pl.DataFrame:
    reached = pl.min_horizontal("items", pl.col("items_escalated").fill_null(0))
    work = agent.invocations.filter(pl.col("items") > 0)
    return work.group_by("run_id").agg(value=reached.sum() / pl.col("items").sum())


def _idle_tools(agent: AgentRuns, evidence: Evidence) -> pl.DataFrame:
    """The same tools are followed through every period, so that one rare call is no change."""
    tools = sorted({tool for each in evidence for tool in each["tools"]})
    offers = agent.invocations.select("run_id", name="tools_offered").drop_nulls()
    idle = offers.explode("name").filter(pl.col("name").is_in(tools)).unique()
    counts = idle.join(agent.steps, on=["run_id", "name"], how="anti").group_by("run_id").len()
    runs = offers.select("run_id").unique().join(counts, on="run_id", how="left")
    return runs.select("run_id", value=pl.col("len").fill_null(0) / len(tools))


def _largest_context(agent: AgentRuns, _: Evidence) -> pl.DataFrame:
    return agent.system_steps.group_by("run_id").agg(value=pl.col("input_tokens").max())


def _serial(agent: AgentRuns, _: Evidence) -> pl.DataFrame:
    return topology.serial_by_run(agent)


def _any_failure(agent: AgentRuns, _: Evidence) -> pl.DataFrame:
    return agent.led.filter(pl.col("tool_calls") > 0).select("run_id", value=pl.col("tool_errors") > 0)


def _misjudged(agent: AgentRuns, _: Evidence) -> pl.DataFrame:
    wrong = pl.col("last") == pl.col("success")
    return coordination.verdicts(agent).select("run_id", value=pl.coalesce(wrong, ~pl.col("ever")))


GAUGES = {
    "high-escalation": Gauge("the share of a run's items that reach the agent", _escalated),
    "unused-tools": Gauge("runs that were offered the unused tools", _idle_tools),
    "quadratic-context": Gauge("the largest context of a run", _largest_context, is_share=False),
    "serial-bottleneck": Gauge("the serial share of a run's work", _serial),
    "compounding-errors": Gauge("runs of its team with a failed call", _any_failure),
    "weak-verifier": Gauge("runs that it misjudged or waved through", _misjudged),
}
