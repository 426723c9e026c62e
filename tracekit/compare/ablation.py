"""Compare variants with a baseline."""

from __future__ import annotations

import statistics
from typing import Literal

import polars as pl

from tracekit.compare import budget, decisions, error_changes, measures, reason_changes, stats, verdicts
from tracekit.compare.arms import Arm
from tracekit.compare.measures import Match
from tracekit.compare.results import COSTS, Comparison, Pair, Variant
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import plural
from tracekit.core.stats import wilson
from tracekit.explain.wording import Quoting

Metric = Literal["success", "score"]
_METRICS: tuple[Metric, ...] = ("success", "score")
_FEW_TASKS = 10


def compare(
    arms: list[Arm], by: str, metric: str | None, margin: float | None, role: str | None, quoting: Quoting
) -> Comparison:
    chosen = _metric(arms, metric)
    if margin is None:
        scores = [score for arm in arms for score in arm.runs["score"].drop_nulls()]
        margin = 0.05 * (max(max(scores) - min(scores), 1.0) if chosen == "score" else 1.0)
    matches = [Match.of(arms[0], arm) for arm in arms[1:]]
    pairs = [
        _pair(arms[0], arm, match, chosen, quoting) for match, arm in zip(matches, arms[1:], strict=True)
    ]
    stats.adjust([pair.success for pair in pairs])
    stats.adjust([pair.score for pair in pairs])
    budget.conclude([pair.equal_budget for pair in pairs])
    for name in COSTS:
        stats.adjust([pair.measures.get(name) for pair in pairs])
        stats.adjust([pair.repeated_measures.get(name) for pair in pairs])
    for pair, match in zip(pairs, matches, strict=True):
        verdicts.conclude(pair, match, chosen, margin, role)
    rises = [
        error_changes.rises(match, pair.verdict != "no outcomes")
        for pair, match in zip(pairs, matches, strict=True)
    ]
    reasons = reason_changes.compare(matches, rises, quoting)
    for pair, match, risen, changes in zip(pairs, matches, rises, reasons, strict=True):
        pair.failure_reasons = changes
        pair.decision = decisions.decide(pair, match, chosen, risen)
    return Comparison(by, chosen, margin, {arm.name: _variant(arm) for arm in arms}, pairs)


def _metric(arms: list[Arm], asked: str | None) -> Metric | None:
    usable = [
        name
        for name in _METRICS
        if arms[0].runs[name].count() and any(a.runs[name].count() for a in arms[1:])
    ]
    if asked is None:
        return next(iter(usable), None)
    for name in usable:
        if name == asked:
            return name
    raise TracekitError(
        f"these variants have no {asked!r} to compare.",
        "the metric is success or score; `tracekit label` attaches them.",
    )


def _pair(before: Arm, after: Arm, match: Match, metric: Metric | None, quoting: Quoting) -> Pair:
    found = {
        name: measures.cost_per_success(match)
        if name == "cost_per_success"
        else measures.difference(match, name)
        for name in COSTS
    }
    return Pair(
        baseline=match.before.name,
        variant=match.after.name,
        paired=match.paired,
        tasks=len(match.before.tasks) if match.paired else 0,
        success=measures.difference(match, "success"),
        score=measures.difference(match, "score"),
        pass_hat_k=measures.pass_hats(match),
        measures={name: each for name, each in found.items() if each},
        repeated_measures={name: each for name in COSTS if (each := measures.over_trials(match, name))},
        equal_budget=budget.evaluate(match),
        flipped=measures.flips(match, metric, quoting) if metric else [],
        exit_reasons=measures.shifts(match, "exit_reason", quoting),
        tool_paths=measures.shifts(match, "tool_sequence", quoting),
        errors=error_changes.compare(before, after, quoting),
        always_passed=measures.always_passed(before, after, quoting),
        baseline_runs=measures.sample(before, match.before),
        variant_runs=measures.sample(after, match.after),
        warnings=_warnings(before, after, match, metric),
    )


def _variant(arm: Arm) -> Variant:
    success, score, tokens, cost, turns = arm.runs.select(
        pl.col("success", "score", "tokens", "cost", "turns").mean()
    ).row(0)
    curves = [stats.pass_hats(c, n) for _, c, n in arm.trials.rows()]
    hats = {
        str(k): statistics.fmean(curve[k - 1] for curve in curves if len(curve) >= k)
        for k in range(1, measures.usual_trials(list(map(len, curves))) + 1)
    }
    units = arm.runs.drop_nulls("success")["unit"].n_unique()  # Trials of one task are not independent.
    interval = None if success is None else wilson(success * units, units)
    return Variant(arm.runs.height, len(arm.tasks), success, interval, score, hats, tokens, cost, turns)


def _warnings(before: Arm, after: Arm, match: Match, metric: Metric | None) -> list[str]:
    found = []
    if not match.paired:
        why = "They share no task" if before.tasks and after.tasks else "Task ids are missing"
        found.append(
            f"{why}, so the runs cannot be matched by task: a different mix of work could explain any difference."
        )
    else:
        if len(match.before.tasks) < _FEW_TASKS:
            found.append(f"Only {plural(len(match.before.tasks), 'task')}: the intervals are rough.")
        counts = [
            sorted(set(arm.runs["task_id"].value_counts()["count"])) for arm in (match.before, match.after)
        ]
        if len({*counts[0], *counts[1]}) > 1:
            a, b = (f"{each[0]}" if len(each) == 1 else f"{each[0]} to {each[-1]}" for each in counts)
            found.append(
                f"Unequal trials per task: {a} for {before.name}, {b} for {after.name}. Each task counts once."
            )
    sides = (match.before.runs, match.after.runs)
    has_usage, has_prices = (any(side[name].count() for side in sides) for name in ("tokens", "cost"))
    for arm, kept in ((before, match.before), (after, match.after)):
        if left := arm.runs.height - kept.runs.height:
            tasks = plural(len(arm.tasks - kept.tasks), "unmatched task")
            found.append(f"Left out of {arm.name}: {plural(left, 'run')}, on {tasks} or without a task id.")
        of = f"of {plural(kept.runs.height, 'run')} of {arm.name}"
        if metric and (missing := kept.runs[metric].null_count()):
            found.append(f"No outcome for {missing:,} {of}: left out of {metric}.")
        if has_usage and (missing := kept.runs["tokens"].null_count()):
            found.append(f"No full token usage for {missing:,} {of}: left out of tokens.")
        elif has_prices and (missing := kept.runs["cost"].null_count()):
            found.append(f"No price for {missing:,} {of}: left out of cost. Set [prices] in the settings.")
    if not has_usage:
        found.append(
            f"No run has full token usage, so tokens {'and cost ' * (not has_prices)}are not compared."
        )
    elif not has_prices:
        found.append("No run has a price, so cost is not compared. Set [prices] in the settings.")
    return found
