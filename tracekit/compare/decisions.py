"""Decide whether to ship each variant, from its verdict, its errors and its cost."""

from __future__ import annotations

from tracekit.compare import verdicts
from tracekit.compare.arms import Arm
from tracekit.compare.error_changes import Rise
from tracekit.compare.measures import Match
from tracekit.compare.results import Decision, NewError, Pair
from tracekit.core.formatting import clip, listed, percent, plural
from tracekit.core.stats import rounded_up


def decide(pair: Pair, match: Match, metric: str | None, rises: list[Rise]) -> Decision:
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
    if rises:
        return Decision("don't ship", f"{opening}it has {listed([_rise(each) for each in rises], 3)}.")
    new = [_new(each) for each in pair.errors.new if not each.baseline_unchecked.is_most]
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


def _drawback(pair: Pair, moved: dict[str, float]) -> str:
    """Why an equal result is not enough. Spending less makes up for being slower, but not the reverse."""
    if verdicts.is_higher(pair, "findings"):
        return "it draws more warnings and errors"
    return f"it takes {verdicts.price_words(moved)}" if next(iter(moved.values()), 1) > 1 else ""


def _rise(rise: Rise) -> str:
    name = f"the error {rise.check}" if rise.check else "a crash or a limit"
    return (
        f"{name} in {percent(rise.difference.variant)} of runs, up from {percent(rise.difference.baseline)}"
    )


def _new(error: NewError) -> str:
    runs = f" in {plural(error.runs.runs, 'run')}" * bool(error.example_runs)
    example = "".join(f", e.g. {run[:12]}" for run in error.example_runs[:1])
    return f"the error {error.check}{runs} ({error.where}{example})"


def _more_runs(pair: Pair, match: Match, metric: str) -> int | None:
    """Both sides' further runs, at today's trials per task, rounded up to two significant figures."""
    if not (needed := pair.tasks_needed):
        return None

    def more(arm: Arm) -> float:
        units = arm.runs.drop_nulls(metric)["unit"]
        have: int = getattr(pair, metric).units if pair.paired else units.n_unique()
        return max(needed - have, 0) * len(units) / units.n_unique()

    return rounded_up(more(match.before) + more(match.after))
