"""The measures that a report follows from period to period: one value per run, where lower is better."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.checks import pieces, registry
from tracekit.checks.agents import by_agent
from tracekit.checks.inputs import TOKENS
from tracekit.compare import shifts, stats
from tracekit.core.jsontext import loads
from tracekit.diagnosis.result import RANK, Analysis

MEANS = ("cost", "tokens", "latency")
OUTCOMES = ("failures", "errors", *MEANS)
# The columns of invocations that a built-in `Trend.select` is given. Categories take a quarter of the memory.
_TRENDING = (
    pl.col("run_id", "turns"),
    pl.col("agent", "exit_reason", "last_tool").cast(pl.Categorical),
    pl.col("tool_path").list.join("\0").cast(pl.Categorical),
)
_COUNTED_AT_ONCE = 100_000  # runs. Grouping takes 400 bytes for each.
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
    key, known = ("agent", "part", "is_now"), pl.col("success").count().alias("known")
    slices = runs.select(*key, "success").iter_slices(_COUNTED_AT_ONCE) if runs.height else [runs]
    counts = pl.concat(rows.group_by(key).agg(known, runs=pl.len()) for rows in slices).group_by(key).sum()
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
    unlike = [(pl.col("agent") == agent) & (pl.col("part") == part) for agent, part in unlike_periods(runs)]
    return runs.with_columns(success=pl.when(~pl.any_horizontal(unlike)).then("success")) if unlike else runs


def stacked(periods: Sequence[Analysis]) -> pl.DataFrame:
    """The runs of all periods, with `part`, `is_now` and `cluster`. The current period comes last."""
    cluster = pl.coalesce("conversation_id", "task_id", "run_id")
    runs = pl.concat(each.runs.with_columns(part=at, cluster=cluster) for at, each in enumerate(periods))
    # Made after the concat, so that it has the same chunks as the rest. If not, each later step copies all columns.
    return runs.with_columns(is_now=pl.col("part") == len(periods) - 1)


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
    groups = runs.select("agent").with_row_index().group_by("agent", maintain_order=True).agg("index")
    places: dict[str | None, pl.Series | None] = dict(zip(groups["agent"], groups["index"], strict=True))
    read = {"run_id", "cluster", "is_now"}.union(*(value.meta.root_names() for value in values.values()))
    for agent, own in (places | ({None: None} if len(places) > 1 else {})).items():
        led = runs if own is None else pieces.at(runs.select(sorted(read)), own)
        for name, value in values.items():
            rows = led.select("run_id", "cluster", "is_now", value=value.cast(pl.Float64)).drop_nulls("value")
            if rows["value"].sum():
                yield Signal(agent, name, rows)


def of_checks(runs: pl.DataFrame, findings: pl.DataFrame, periods: list[Analysis]) -> Iterator[Signal]:
    """The share of an agent's runs that show each fault, among those in which it could be seen."""
    known = registry.all_checks()
    work, steps = _for_trends(
        periods, all(each.is_built_in or not each.trend.select for each in known.values())
    )
    missed = functools.cache(lambda check: pl.concat(d.missed_by(check) for d in periods).implode())
    for (agent,), places in work.select("agent").with_row_index().group_by("agent", maintain_order=True):
        own = pieces.at(work, places["index"])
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
                is_blind = pl.col("run_id").is_in(missed(check))
                seen = base.join(marked, on="run_id", how="left").filter(~is_blind | (pl.col("value") > 0))
                yield Signal(agent, check, seen.with_columns(pl.col("value").fill_null(0)), is_minor)


def _for_trends(periods: list[Analysis], is_built_in: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The invocations and steps of all periods: as much of them as the checks' `Trend.select` reads."""
    parts = [
        (piece.invocations.select(_TRENDING), piece.steps.filter(kind="tool", status="failed"))
        if is_built_in
        else (piece.invocations, piece.steps)
        for d in periods
        for piece in d.outlines
    ]
    return pl.concat(work for work, _ in parts), pl.concat(steps for _, steps in parts)


def of_measures(runs: pl.DataFrame, findings: pl.DataFrame, periods: list[Analysis]) -> Iterator[Signal]:
    """The per-run value behind each agent-level finding of any period, except `info` measurements."""
    is_measurement = (RANK == 0) & pl.col("evidence").str.contains('"measurement":true', literal=True)
    measures = {id: c.trend.measure for id, c in registry.all_checks().items() if c.trend.measure}
    found = findings.filter(pl.col("check").is_in(list(measures)), ~is_measurement)
    groups = found.partition_by("agent", "check", as_dict=True)
    evidence: dict[str, dict[str, list[Any]]] = {}
    for (name, check), own in groups.items():
        evidence.setdefault(name, {})[check] = [loads(text) for text in own["evidence"]]
    values: dict[tuple[str, str], list[pl.DataFrame]] = {key: [] for key in groups}
    for agent in (agent for d in periods if evidence for agent in by_agent(d.outlines, evidence)):
        for check, said in evidence[agent.agent].items():
            for part in agent.parts() if registry.named(check).is_built_in else [agent.whole]:
                measured = measures[check](part, said).cast({"value": pl.Float64}).drop_nulls()
                values[agent.agent, check].append(measured)
    for (name, check), own in groups.items():
        rows = runs.select("run_id", "cluster", "is_now").join(
            pl.concat(values.pop((name, check))), on="run_id"
        )
        yield Signal(name, check, rows, own.filter(RANK > 0).is_empty())
