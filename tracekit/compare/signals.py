"""The measures that a report follows from period to period: one value per run, where lower is better."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from tracekit.checks import registry
from tracekit.checks.inputs import TOKENS
from tracekit.compare import shifts, stats
from tracekit.core.jsontext import loads
from tracekit.diagnosis import loading
from tracekit.diagnosis.result import RANK, Analysis

MEANS = ("cost", "tokens", "latency")
OUTCOMES = ("failures", "errors", *MEANS)
_SIMILAR = 0.8  # the smaller share of runs with an outcome, as a part of the larger


@dataclass(frozen=True)
class Signal:
    agent: str | None
    name: str  # a check's id, or one of OUTCOMES
    rows: pl.DataFrame  # run_id, value, cluster, is_now, and perhaps a tool
    is_minor: bool = False  # it follows findings that are only `info`
    is_reason: bool = False  # its name is the id of a reason for failure

    @property
    def is_share(self) -> bool:
        return is_share(self.name)


def is_share(name: str) -> bool:
    check = registry.all_checks().get(name)
    return check.trend.unit is None if check else name not in MEANS


def unlike_periods(runs: pl.DataFrame) -> list[tuple[str, int]]:
    """The agents and earlier periods (`part`) in which a clearly different share of the runs has an outcome.

    People label the runs that look wrong, so a failure rate depends on how many runs were labelled.
    """
    counts = runs.group_by("agent", "part", "is_now").agg(known=pl.col("success").count(), runs=pl.len())
    counts = counts.filter(pl.col("known") > 0)
    pairs = counts.filter(~pl.col("is_now")).join(counts.filter("is_now"), on="agent").sort("agent", "part")
    return [
        (agent, part)
        for agent, part, a, n, b, m in pairs.select(
            "agent", "part", "known", "runs", "known_right", "runs_right"
        ).rows()
        if min(a / n, b / m) < _SIMILAR * max(a / n, b / m) and shifts.fisher(a, n, b, m) < stats.ALPHA
    ]


def comparable_outcomes(runs: pl.DataFrame) -> pl.DataFrame:
    """The runs, without the outcomes of `unlike_periods`."""
    unlike = pl.DataFrame(unlike_periods(runs), runs.select("agent", "part").schema, orient="row")
    marked = runs.join(
        unlike.with_columns(is_unlike=True), on=["agent", "part"], how="left", maintain_order="left"
    )
    return marked.with_columns(success=pl.when(pl.col("is_unlike").is_null()).then("success")).drop(
        "is_unlike"
    )


def stacked(periods: Sequence[Analysis]) -> pl.DataFrame:
    """The runs of all periods, with `part`, `is_now` and `cluster`. The current period comes last."""
    runs = pl.concat(each.runs.with_columns(part=at) for at, each in enumerate(periods))
    cluster = pl.coalesce("conversation_id", "task_id", "run_id")
    return runs.with_columns(is_now=pl.col("part") == len(periods) - 1, cluster=cluster)


def of_outcomes(runs: pl.DataFrame) -> Iterator[Signal]:
    values = {
        "failures": ~pl.col("success"),
        "errors": pl.col("exit_reason").is_in(["error", "timeout"]),
        "cost": pl.when(~pl.col("cost_partial")).then("cost_usd"),
        "tokens": pl.when(~pl.col("tokens_partial") & (pl.col("cost_usd").count() * 2 < pl.len())).then(
            TOKENS
        ),
        "latency": pl.col("duration_ms"),
    }
    groups: list[tuple[str | None, pl.DataFrame]] = [
        (key[0], led) for key, led in runs.group_by("agent", maintain_order=True)
    ]
    for agent, led in groups + [(None, runs)] * (len(groups) > 1):
        for name, value in values.items():
            rows = led.select("run_id", "cluster", "is_now", value=value.cast(pl.Float64)).drop_nulls("value")
            if rows["value"].sum():
                yield Signal(agent, name, rows)


def of_checks(runs: pl.DataFrame, findings: pl.DataFrame, periods: list[Analysis]) -> Iterator[Signal]:
    """The share of an agent's runs that show each fault, among those in which it could be seen."""
    work = pl.concat([d.outlines.invocations for d in periods])
    steps = pl.concat([d.outlines.steps for d in periods], rechunk=False)
    unchecked = pl.concat([d.unchecked for d in periods])
    known = registry.all_checks()
    for (agent,), own in work.group_by("agent", maintain_order=True):
        base = runs.select("run_id", "cluster", "is_now").join(own, on="run_id", how="semi")
        found = findings.filter(agent=agent)
        hits = {
            key: rows.select("run_id")
            for key, rows in found.drop_nulls("run_id").group_by("check", RANK == 0, maintain_order=True)
        }
        own_steps = steps.filter(agent=agent)
        for id, each in known.items():
            if each.trend.select and (each.trend.always or id in found["check"]):
                is_minor = not each.trend.always and found.filter(RANK > 0, check=id).is_empty()
                hits[id, is_minor] = each.trend.select(own, own_steps)
        for (check, is_minor), rows in sorted(hits.items()):
            if rows.height and check in known:
                marked = rows.unique("run_id", keep="last", maintain_order=True).with_columns(value=1.0)
                is_blind = pl.col("run_id").is_in(unchecked.filter(check=check)["run_id"].implode())
                seen = base.join(marked, on="run_id", how="left").filter(~is_blind | (pl.col("value") > 0))
                yield Signal(agent, check, seen.with_columns(pl.col("value").fill_null(0)), is_minor)


def of_measures(runs: pl.DataFrame, findings: pl.DataFrame, periods: list[Analysis]) -> Iterator[Signal]:
    """The per-run value behind each agent-level finding of any period, except `info` measurements."""
    is_measurement = (RANK == 0) & pl.col("evidence").str.contains('"measurement":true', literal=True)
    measures = {id: c.trend.measure for id, c in registry.all_checks().items() if c.trend.measure}
    found = findings.filter(pl.col("check").is_in(list(measures)), ~is_measurement)
    if found.is_empty():
        return
    agents = [agent for d in periods for agent in loading.by_agent(d.runs, d.outlines, d.settings)]
    for (name, check), own in found.group_by("agent", "check", maintain_order=True):
        evidence = [loads(text) for text in own["evidence"]]
        values = pl.concat(
            measures[check](agent, evidence).cast({"value": pl.Float64})
            for agent in agents
            if agent.agent == name
        )
        rows = runs.select("run_id", "cluster", "is_now").join(values.drop_nulls(), on="run_id")
        yield Signal(name, check, rows, own.filter(RANK > 0).is_empty())
