"""Decide whether to ship each variant, from its verdict, its errors and its cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from tracekit.compare import measures, stats, verdicts
from tracekit.compare.arms import CRASHES, Arm
from tracekit.compare.measures import Match
from tracekit.compare.results import COSTS, Comparison, Decision, Pair
from tracekit.core.formatting import clip, listed, percent, plural
from tracekit.core.stats import rounded_up


@dataclass(frozen=True)
class _Fault:
    name: str  # as in "NAME in 5% of runs"
    shown_by: pl.Expr  # for each run; null where it could not be checked
    matters_once: bool = True


def decide(pair: Pair, match: Match, metric: str | None) -> Decision:
    a = clip(pair.baseline, 60)
    more, less = (
        ("scores higher", "scores lower")
        if metric == "score"
        else ("does the task more often", "does the task less often")
    )
    if pair.verdict == "worse":
        return Decision("don't ship", f"it {less} than {a}.")
    result = {"better": f"it {more} than {a}", "equivalent": f"its results are as good as those of {a}"}
    opening = f"{result[pair.verdict]}, but " if pair.verdict in result else ""
    risen, new = _faults(match, _watched(match, has_outcomes=pair.verdict != "no outcomes"))
    if risen:
        return Decision("don't ship", f"{opening}it has {listed(risen, 3)}.")
    also = f" It also has {listed(new, 3)}, which {a} never has." if new else ""
    if pair.verdict == "no outcomes":
        reason = "without outcomes on both sides, nothing says which one does the task more often."
        return Decision("not yet known", reason + also)
    if pair.verdict == "inconclusive":
        runs = _more_runs(pair, match, metric or "success")
        where = "on new tasks" if pair.paired else "between the two"
        settle = f" About {plural(runs, 'more run')}, {where}, would settle it." if runs else ""
        return Decision("not yet known", f"the difference from {a} could be chance.{settle}{also}", runs)
    moved = verdicts.price_changes(pair)
    if pair.verdict == "equivalent" and (drawback := _drawback(pair, moved)):
        return Decision("don't ship", f"{opening}{drawback}.{also}")
    if new:
        reason = (
            f"{opening}it has {listed(new, 3)}, which {a} never has. That could be chance: read those runs."
        )
        return Decision("not yet known", reason)
    price = f", and takes {verdicts.price_words(moved)}" if moved else ""
    caveat = "" if pair.paired else " That holds only if both were given the same kind of work."
    return Decision("ship", f"{result[pair.verdict]}{price}.{caveat}")


def apply_gates(comparison: Comparison, gates: Sequence[str]) -> None:
    """A variant that trips a `--fail-on` for a cost is not to be shipped, whatever it gains."""
    for pair in comparison.comparisons:
        tripped = [gate for gate in gates if verdicts.is_higher(pair, gate)]
        if tripped and pair.decision.action != "don't ship":
            reason = f"it has a higher figure for {COSTS[tripped[0]]}, which --fail-on {tripped[0]} forbids."
            pair.decision = Decision("don't ship", reason)


def _drawback(pair: Pair, moved: dict[str, float]) -> str:
    """Why an equal result is not enough. Spending less makes up for being slower, but not the reverse."""
    if verdicts.is_higher(pair, "findings"):
        return "it draws more warnings and errors"
    return f"it takes {verdicts.price_words(moved)}" if next(iter(moved.values()), 1) > 1 else ""


def _watched(match: Match, has_outcomes: bool) -> list[_Fault]:
    """The variant's error-level findings. Without outcomes, bad endings are the only sign of failure."""
    checks = match.after.runs["errors"].explode().drop_nulls().unique().sort()
    faults = [
        _Fault(
            f"the error {check}",
            pl.when(pl.col("errors").list.contains(check))
            .then(True)
            .when(~pl.col("unchecked").list.contains(check).fill_null(False))
            .then(False),
        )
        for check in checks
    ]
    ending = pl.col("exit_reason")
    crashes = _Fault("a crash or a limit", pl.when(ending != "unknown").then(ending.is_in(CRASHES)), False)
    return faults if has_outcomes else [*faults, crashes]


def _faults(match: Match, faults: list[_Fault]) -> tuple[list[str], list[str]]:
    """In words: those that rose significantly, and those that are new but too rare to test."""
    tested = []
    for fault in faults:
        before, after = (
            replace(arm, runs=arm.runs.with_columns(success=fault.shown_by))
            for arm in (match.before, match.after)
        )
        # As `success`, it gets the test for shares.
        if found := measures.difference(Match(before, after, match.paired), "success"):
            tested.append((fault, found, after.runs.filter("success")["run_id"]))
    stats.adjust([found for _, found, _ in tested])
    risen, new = [], []
    for fault, found, run_ids in sorted(tested, key=lambda each: -each[1].difference):
        if found.is_shown and found.difference > 0:
            risen.append(
                f"{fault.name} in {percent(found.variant)} of runs, up from {percent(found.baseline)}"
            )
        elif fault.matters_once and found.variant and not found.baseline:
            new.append(f"{fault.name} in {plural(len(run_ids), 'run')} (e.g. {run_ids[0][:12]})")
    return risen, new


def _more_runs(pair: Pair, match: Match, metric: str) -> int | None:
    """Both sides' further runs, at today's trials per task, rounded up to two significant figures."""
    if not (needed := pair.tasks_needed):
        return None

    def more(arm: Arm) -> float:
        units = arm.runs.drop_nulls(metric)["unit"]
        have: int = getattr(pair, metric).units if pair.paired else units.n_unique()
        return max(needed - have, 0) * len(units) / units.n_unique()

    return rounded_up(more(match.before) + more(match.after))
