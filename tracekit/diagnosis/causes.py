"""Join findings that have one cause, and count what they waste once."""

from __future__ import annotations

import polars as pl

from tracekit.checks.inputs import TOKENS
from tracekit.checks.registry import with_role

WASTE = ("wasted_tokens", "wasted_usd", "wasted_ms")
_TURN = ["run_id", "turn"]
_LAST_TURNS = 2  # A run that is cut off may lack the results that would show its last turns to be repeats.


def priced(turns: pl.DataFrame, steps: pl.DataFrame, invocations: pl.DataFrame) -> pl.DataFrame:
    """Add each turn's tokens, money and time."""
    return turns.join(costs(turns, steps, invocations), on=_TURN, how="left")


def costs(turns: pl.DataFrame, steps: pl.DataFrame, invocations: pl.DataFrame) -> pl.DataFrame:
    """Of those turns that are among the steps. A turn's time includes its tool calls', but not sub-agents'."""
    mine = steps.join(turns, on=_TURN, how="semi").join(
        invocations.select("run_id", step="parent_step"), on=["run_id", "step"], how="anti"
    )
    return mine.group_by(_TURN).agg(
        known_sum(TOKENS).alias("wasted_tokens"),
        known_sum(pl.col("cost_usd")).alias("wasted_usd"),
        known_sum(pl.col("duration_ms")).alias("wasted_ms"),
    )


def known_sum(values: pl.Expr) -> pl.Expr:
    """Null, not zero, where no value is known. Rounded, so that the order of the rows leaves no trace."""
    return pl.when(values.count() > 0).then(values.sum().round(10))


def wasted_turns(findings: pl.DataFrame) -> pl.DataFrame:
    return findings.select("finding_id", "run_id", turn="wasted_turns").explode("turn").drop_nulls("turn")


def with_waste(findings: pl.DataFrame, priced_turns: pl.DataFrame) -> pl.DataFrame:
    """Fill in the figures of the findings that are among the priced turns."""
    totals = priced_turns.group_by("finding_id").agg(known_sum(pl.col(name)).alias(name) for name in WASTE)
    return findings.update(totals, on="finding_id")


def total(findings: pl.DataFrame, priced_turns: pl.DataFrame) -> dict[str, float | None]:
    """What these findings waste together: each turn once, plus what some state without naming turns."""
    turns = priced_turns.join(findings, on="finding_id", how="semi").unique(_TURN)
    others = findings.join(priced_turns, on="finding_id", how="anti")
    both = pl.concat([turns.select(WASTE), others.select(WASTE)], how="vertical_relaxed")
    return both.select(known_sum(pl.col(name)).alias(name) for name in WASTE).row(0, named=True)


def joined(findings: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """Give overlapping loop findings one cause. Where the loop ran into the cap, that is the cause."""
    spans = findings.filter(pl.col("steps").list.len() > 0).select(
        "finding_id",
        "run_id",
        "check",
        "steps",
        first=pl.col("steps").list.min(),
        last=pl.col("steps").list.max(),
        last_turn=pl.col("turns").list.max(),
    )
    loops = spans.filter(pl.col("check").is_in(with_role("loop"))).sort("run_id", "first", "finding_id")
    is_apart = (pl.col("first") > pl.col("last").cum_max().shift().over("run_id")).fill_null(True)
    groups = loops.group_by("run_id", group=is_apart.cum_sum(), maintain_order=True).agg(
        "finding_id", pl.col("first").min(), pl.col("last", "last_turn").max()
    )
    # A cap finding that is only `info` would vanish behind the loops' warnings.
    capped = findings.filter(
        pl.col("check").is_in(with_role("turn-cap")),
        pl.col("evidence").str.json_path_match("$.caps").is_not_null(),
        pl.col("severity") != "info",
    )
    hits = (
        runs.select("run_id", "agent", "turns")
        .filter(runs["exit_reason"] == "max_turns")
        .join(capped.select("agent", cap_cause="cause_id"), on="agent")
    )
    groups = groups.join(hits.select("run_id", "cap_cause", "turns"), on="run_id", how="left").with_columns(
        cause_id=pl.when(pl.col("last_turn") >= pl.col("turns") - _LAST_TURNS)
        .then("cap_cause")
        .otherwise(pl.format("loop:{}", pl.col("finding_id").list.first()))
    )
    effects = (
        spans.filter(pl.col("check").is_in(with_role("loop-effect")))
        .select("finding_id", "run_id", at="steps")
        .explode("at")
        .join(groups.drop("finding_id"), on="run_id")
        .filter(pl.col("at").is_between(pl.col("first") - 1, pl.col("last") + 1))
        .sort("first")
        .unique("finding_id", keep="first")
    )
    causes = [rows.select("finding_id", "cause_id") for rows in (groups.explode("finding_id"), effects)]
    return findings.update(pl.concat(causes), on="finding_id")
