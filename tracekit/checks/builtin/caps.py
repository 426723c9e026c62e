"""Runs that hit the turn limit, and very long runs that have no limit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl

from tracekit.checks import averages, rates
from tracekit.checks.agents import AgentData
from tracekit.checks.facts import Facts, Trend
from tracekit.checks.inputs import TOKENS
from tracekit.checks.registry import check
from tracekit.checks.results import Finding, NotEvaluated, Outcome
from tracekit.core.config import Positive, Settings
from tracekit.core.formatting import number, percent, plural

_SMALLEST_INFERRED_CAP = 3
_IS_CAPPED = pl.col("exit_reason") == "max_turns"


def _shows_caps(invocations: pl.DataFrame, settings: Settings) -> pl.Expr:
    hidden = invocations.filter("hides_cap", pl.col("turn_cap").is_null())["run_id"]
    return ~pl.col("run_id").is_in(hidden.implode())


_TREND = Trend(
    "runs that ran out of turns",
    select=lambda work, _: work.filter(_IS_CAPPED).select("run_id", tool="last_tool"),
    always=True,
)


@check(
    "turn-cap-tail",
    scope="agent",
    severity="error",
    mast="1.5",
    facts=Facts(trend=_TREND, role="turn-cap", needs=(_shows_caps,), at_fault=_IS_CAPPED),
)
def turn_cap_tail(
    agent: AgentData,
    *,
    share: rates.Share = 0.01,
    min_hits: Positive = 3,
    min_runs: int = rates.MIN_RUNS,
    tail_ratio: float = 4,
    tail_turns: int = 15,
) -> Iterator[Outcome]:
    """Runs hit the turn limit before finishing.

    At least `share` of runs, and `min_hits` of them, were stopped by the limit on turns (model calls).
    The limit comes from the spans or the settings, or is inferred when many unfinished runs stop at the
    highest turn count. With no limit, it is `info` if the longest 1% of runs take at least `tail_turns`
    turns and `tail_ratio` times the median.

    Why it matters: these runs never finished their task, and they are the most expensive ones.
    False alarms: an agent that is meant to work until its turns are spent.
    What to do: See what these runs repeat, and let the agent give up or ask for help. A higher limit
    rarely helps.
    """
    work = agent.invocations
    is_hit = work["exit_reason"] == "max_turns"
    has_cap = work["turn_cap"].count() > 0
    if agent.counted.is_empty() and not is_hit.any():
        yield rates.NO_TURNS
        return
    if work["hides_cap"].any() and not has_cap and not is_hit.any():
        fix = f"set max_turns under [agents.{agent.agent}] in tracekit.toml"
        yield NotEvaluated(
            "this framework does not record running out of turns, and the limit is unknown", fix
        )
        return
    if agent.runs.height < min_runs:
        yield rates.too_few(min_runs)
        return

    hits = work.filter(is_hit)
    is_per_run = bool((work["cap_scope"] == "run").any())
    turns = agent.runs["turns"].filter(agent.runs["turns"] > 0) if is_per_run else agent.counted["turns"]
    spread = {"p50": averages.median(turns)} | {
        f"p{p}": int(averages.percentile(turns, p / 100) or 0) for p in (95, 99)
    }
    unit = "run" if is_per_run else agent.unit
    caps = hits["turn_cap"].drop_nulls().unique().sort().to_list()
    basis = "stated" if hits["exit_stated"].all() else "inferred"
    if not has_cap and hits.is_empty() and not (hits := _pile_up(agent, min_hits)).is_empty():
        caps, basis = [hits["turns"][0]], "pile-up"
    capped = hits["run_id"].unique().sort()
    if capped.len() >= min_hits and rates.reaches(capped.len(), agent.runs.height, share):
        spent = work.filter(pl.col("run_id").is_in(capped.implode())) if is_per_run else hits
        yield _capped(agent, capped, spent, caps, basis, spread, unit)
    elif not has_cap and hits.is_empty() and spread["p99"] >= max(tail_turns, tail_ratio * spread["p50"]):
        longest = (
            agent.counted.select("turns", "run_id").sort("turns", "run_id", descending=[True, False]).head(3)
        )
        yield Finding(
            message=f"{_median(unit, spread)}, but the longest 1% take "
            f"{spread['p99']} or more (up to {longest['turns'][0]}), and no turn limit is recorded.",
            severity="info",
            evidence=spread
            | {
                "examples": longest["run_id"].to_list(),
                "title": "A few runs are very long, with no turn limit",
            },
            advice=f"Set a turn limit: {spread['p99']} turns are enough for 99% of {agent.unit}s.",
        )


def _median(unit: str, spread: dict[str, float]) -> str:
    return f"The median {unit} takes {number(spread['p50'])} turn{'s' * (spread['p50'] != 1)}"


def _pile_up(agent: AgentData, min_hits: int) -> pl.DataFrame:
    """Invocations cut off at the highest turn count, where far more stop than just below it."""
    counted = agent.counted
    highest = counted["turns"].max()
    assert isinstance(highest, int)
    # A tool that is never followed by a turn is how this agent ends, not where it was interrupted.
    rounds = pl.col("tool_path")
    followed = rounds.list.head(rounds.list.len().cast(pl.Int64) - pl.col("last_tool").is_not_null())
    seen = agent.collect(lambda part: part.counted.select(followed.explode().unique()))
    working_tools = seen.to_series().unique().str.split(" + ").explode().drop_nulls()
    is_cut_off = pl.col("last_tool").is_in(working_tools.implode()) & ~pl.col("exit_reason").is_in(
        ["error", "timeout"]
    )
    top = counted.filter(pl.col("turns") == highest, is_cut_off)
    below = counted.select("turns", "last_tool", "exit_reason").filter(pl.col("turns") < highest)
    is_unusual = below.height and 4 * below.filter(is_cut_off).height < below.height
    stands_out = top.height > below.filter(pl.col("turns") == highest - 1, is_cut_off).height * 3
    is_pile = highest >= _SMALLEST_INFERRED_CAP and top.height >= min_hits and is_unusual and stands_out
    return top if is_pile else top.clear()


def _capped(
    agent: AgentData,
    capped: pl.Series,
    spent: pl.DataFrame,
    caps: list[int],
    basis: str,
    spread: dict[str, float],
    unit: str,
) -> Finding:
    all_tokens = agent.invocations.select(TOKENS.sum()).item()
    tokens = spent.select(TOKENS.sum()).item() if spent["input_tokens"].is_not_null().any() else None
    key = ["run_id", "invocation"]
    steps = agent.collect(
        lambda part: part.steps.select(*key, "turn", "kind", "name").join(spent, on=key, how="semi")
    )
    calls = steps.filter(kind="tool")
    doing = calls["name"].value_counts().sort("count", "name", descending=[True, False]).head(3)
    cap = f"the limit of {plural(caps[0], 'turn')} (model calls)" if len(caps) == 1 else "a turn limit"
    parts = [
        f"{rates.stated(capped.len(), agent.runs.height, 'run')} stopped at {cap}"
        + (", inferred because so many end there." if basis == "pile-up" else "."),
        f"They used {percent(tokens / all_tokens)} of the agent's tokens." if tokens and all_tokens else "",
        f"{doing['count'][0]:,} of their {plural(calls.height, 'tool call')} went to {doing['name'][0]}."
        if calls.height
        else "",
        f"{_median(unit, spread)}." if spread["p99"] else "",
    ]
    evidence: dict[str, Any] = {
        "caps": caps,
        "cap_basis": basis,
        "token_share": tokens / all_tokens if tokens and all_tokens else None,
        "commonest_calls": dict(doing.iter_rows()),
        "examples": capped.head(5).to_list(),
    }
    return Finding(
        message=" ".join(filter(None, parts)),
        severity=rates.severity_at(agent.runs.height, "error"),
        evidence=rates.evidence(capped.len(), agent.runs.height) | spread | evidence,
        run_ids=capped,
        wasted_across=steps.filter(kind="model").select("run_id", "turn"),
        wasted_tokens=tokens,
        wasted_usd=float(spent["cost_usd"].sum()) if spent["cost_usd"].is_not_null().any() else None,
        wasted_ms=float(spent["duration_ms"].sum()) if spent["duration_ms"].is_not_null().any() else None,
    )
