"""What the weekly report says about one agent."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl

from tracekit.checks.agents import AgentData
from tracekit.checks.averages import NEAREST_RANK
from tracekit.checks.inputs import AgentRuns
from tracekit.compare.caps import GOOD_RUNS
from tracekit.core.formatting import clip, collapsed, duration, listed, money, path, percent, plural
from tracekit.diagnosis import ladder, tallies
from tracekit.diagnosis.result import RANK
from tracekit.report import whatifs
from tracekit.report.document import Block, Heading, Table, Text, known
from tracekit.report.weekly import Weekly, quotes

_ROWS = 6
_TREE_LINES = 20
_BASES = {"measured": "validated", "indicative": "not validated", "judge only": "from the judge"}


def verdict(row: dict[str, Any]) -> str:
    return ladder.describe(row["rung"], row["why"])


def tables(weekly: Weekly, agent: AgentData) -> Iterator[Block]:
    parts = {
        "Tool sequences": _sequences(agent),
        "Tools, most failures first": _tools(agent),
        "False claims of action": _false_claims(weekly, agent),
        "Kinds of failure (by MAST, a published taxonomy of agent failures)": _families(weekly, agent),
        "Delegation": _tree(agent),
        "Suggested budget": _budget(weekly, agent),
    }
    for title, made in parts.items():
        if blocks := list(made):
            yield from (Heading(title, 4), *blocks)


def _sums_by_path(part: AgentRuns) -> pl.DataFrame:
    ended, outcome = tallies.ENDED_NORMALLY, pl.col("success")
    work = part.invocations.join(part.runs.select("run_id", "success"), on="run_id")
    return work.group_by("tool_path").agg(
        pl.len(),
        normal=ended.sum(),
        endings=ended.count(),
        runs=pl.col("run_id").n_unique(),
        successes=pl.col("run_id").filter(outcome).n_unique(),
        outcomes=pl.col("run_id").filter(outcome.is_not_null()).n_unique(),
        cost=pl.col("cost_usd").sum(),
        priced=pl.col("cost_usd").count(),
    )


def _sequences(agent: AgentData) -> Iterator[Block]:
    work, unit = agent.invocations, agent.unit
    if not work["tool_calls"].sum():
        return
    paths = agent.collect(_sums_by_path).group_by("tool_path").sum()
    paths = paths.with_columns(
        cost=pl.when(pl.col("priced") > 0).then(pl.col("cost") / pl.col("priced"))
    ).drop("priced")
    rows = [
        (
            path(collapsed(tools)),
            f"{count:,} ({percent(count / work.height)})",
            tallies.share(normal, endings, count),
            tallies.share(successes, outcomes, runs),
            known(cost, money),
        )
        for tools, count, normal, endings, runs, successes, outcomes, cost in paths.sort(
            "len", "tool_path", descending=[True, False]
        )
        .head(_ROWS - 1)
        .rows()
    ]
    if unit == "request":
        silent = agent.runs.height - work["run_id"].filter(work["tool_calls"] > 0).n_unique()
        yield Text(
            "This table counts requests: each time the agent is given a message or a task. "
            f"It had {work.height:,} in {plural(agent.runs.height, 'run')}, and called no tool at all in "
            f"{percent(silent / agent.runs.height)} of those runs.",
            "quiet",
        )
    did = (
        "Did the task"
        if unit == "run" and agent.led.height == agent.runs.height
        else "Runs with it that did the task"
    )
    yield Table(
        (
            f"Sequence ({paths.height:,} in all)",
            f"{unit.capitalize()}s",
            "Ended normally",
            did,
            f"Cost per {unit}",
        ),
        rows,
    )


def _tools(agent: AgentData) -> Iterator[Block]:
    status = pl.col("status")
    calls = agent.collect(
        lambda part: (
            part.steps.filter(kind="tool")
            .group_by("name")
            .agg(
                "duration_ms",
                calls=pl.len(),
                failed=(status == "failed").filter(status != "requested"),
                empty=pl.when(status == "failed").then(False).otherwise("empty"),
            )
        )
    )
    tools = calls.group_by("name").agg(
        pl.col("calls").sum(),
        pl.col("failed", "empty").explode().mean(),
        p95=pl.col("duration_ms").explode().quantile(0.95, NEAREST_RANK),
    )
    worst = (
        tools.sort(
            (pl.col("failed") * pl.col("calls")).round(6), "calls", "name", descending=True, nulls_last=True
        )
        .head(_ROWS)
        .rows()
    )
    if worst:
        yield Table(
            ("Tool", "Calls", "Calls that failed", "Calls that found nothing", "95% finish within"),
            [
                (clip(name, 50), f"{n:,}", known(bad, percent), known(empty, percent), known(p95, duration))
                for name, n, bad, empty, p95 in worst
            ],
        )


def _false_claims(weekly: Weekly, agent: AgentData) -> Iterator[Block]:
    phantom, supported = (
        weekly.diagnosis.claims.filter(agent=agent.agent).select("phantom", "supported").sum().row(0)
    )
    if phantom:
        yield Text(
            f"{phantom:,} of {plural(phantom + supported, 'claim')} to have done something "
            f"{'was' if phantom == 1 else 'were'} false, according to the tool log."
        )
    for found in quotes(weekly.diagnosis).filter(agent=agent.agent).iter_rows(named=True):
        yield Text(
            [f"{clip(weekly.screen.finding(found), 300)} ", weekly.examples.link(found["finding_id"])],
            "quote",
        )


def _families(weekly: Weekly, agent: AgentData) -> Iterator[Block]:
    modes, rows = weekly.diagnosis.modes.filter(agent=agent.agent), []
    families = weekly.diagnosis.families.filter(agent=agent.agent)
    team = agent.collect(lambda part: part.system_invocations.select("agent").unique())
    overall = weekly.diagnosis.findings.filter(
        RANK > 0,
        pl.col("run_id").is_null(),
        pl.col("agent").is_in(team["agent"].implode()),
    )
    modes = modes.with_columns(is_overall=pl.col("mode").is_in(overall["mast"].implode()))
    for family in families.iter_rows(named=True):
        own = modes.filter(pl.col("mode").str.starts_with(family["family"]))
        seen = [
            f"{m['name']} (mode {m['mode']}, {_BASES[m['basis']]}{'' if m['runs'] else ', over many runs'})"
            for m in own.filter((pl.col("runs") > 0) | pl.col("is_overall")).iter_rows(named=True)
        ]
        rate = (
            "–"
            if family["rate"] is None
            else f"{percent(family['rate'])} ({percent(family['low'])[:-1]}–{percent(family['high'])})"
        )
        looked = (
            f"None found; {own['runs'].count()} of {own.height} failure modes could be checked"
            if own["runs"].count()
            else "Not checked"
        )
        rows.append((family["name"], rate, f"Found {listed(seen)}. {family['remedy']}" if seen else looked))
    if rows:
        yield Table(("Kind", "Runs (95% interval)", "What was found"), rows)


def _edges(part: AgentRuns) -> pl.DataFrame:
    work = part.system_invocations
    parents = work.select("run_id", parent="invocation", caller="agent")
    edges = work.filter(pl.col("via").is_in(["delegation", "handoff"])).join(parents, on=["run_id", "parent"])
    return edges.group_by("caller", "agent", "via").agg(
        pl.len(), done=tallies.ENDED_NORMALLY.sum(), endings=tallies.ENDED_NORMALLY.count()
    )


def _tree(agent: AgentData) -> Iterator[Block]:
    """Who passes work to whom, over all the runs with this top-level agent."""
    if not agent.delegates or agent.led.is_empty():
        return
    edges = agent.collect(_edges).group_by("caller", "agent", "via").sum()
    lines, opened = [clip(agent.agent, 40)], {agent.agent}

    def walk(caller: str, depth: int) -> None:
        for _, name, via, count, done, endings in (
            edges.filter(caller=caller).sort("len", "agent", descending=True).rows()
        ):
            if len(lines) < _TREE_LINES:
                lines.append(
                    f"{'   ' * depth}└ {clip(name, 40)}: {plural(count, via)}, "
                    + tallies.ended_normally(done, endings, count)
                )
                if name not in opened:
                    opened.add(name)
                    walk(name, depth + 1)

    walk(agent.agent, 0)
    yield Text("\n".join(lines), "code")


def _budget(weekly: Weekly, agent: AgentData) -> Iterator[Block]:
    for each in weekly.budgets:
        if each.agent == agent.agent:
            yield Text(whatifs.settings(each)[:1000], "code")
            yield Text(
                f"For tracekit.toml: enough for 99% of the runs {GOOD_RUNS[each.success_means]}, plus 20% except for retries. "
                "To try other limits: tracekit whatif caps.",
                "quiet",
            )
