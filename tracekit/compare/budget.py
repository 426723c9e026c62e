"""Does a variant still win when the baseline may spend as much?"""

from __future__ import annotations

import itertools
import math
import random
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from tracekit.compare import stats
from tracekit.compare.measures import Match
from tracekit.compare.results import EqualBudget
from tracekit.compare.stats import Difference
from tracekit.core.formatting import percent, plural
from tracekit.privacy.dropping import DROPPED

_LONGEST_ANSWER = 100
_MOST_DRAWS = 200
_MOST_TRIES = 100
# Per task: its id, then the successes and trials of the baseline and of the variant.
Trials = Sequence[tuple[str, int, int, int, int]]
Spends = Mapping[str, tuple[float, float]]  # task -> what a run of the baseline and of the variant spends


def evaluate(match: Match) -> EqualBudget:
    """Compare the variant with a baseline that spends as much. `conclude` adds the verdict later."""
    trials = match.trials()
    if not trials:
        return EqualBudget("not evaluated", "the runs need a task_id and a success value")
    main = [arm.runs["model"].drop_nulls().mode().sort().first() for arm in (match.before, match.after)]
    bases = ["tokens", "cost"] if match.before.models == match.after.models else ["cost", "tokens"]
    for basis in bases if main[0] == main[1] else ["cost"]:
        a, b = match.means(basis)
        if a[basis].sum() and b[basis].sum():
            found = weigh(
                trials, dict(zip(a["unit"], zip(a[basis], b[basis], strict=True), strict=True)), basis
            )
            found.majority_vote = _against_vote(match, found.k or 0)
            return found
    if main[0] == main[1]:
        return EqualBudget("not evaluated", "both need token counts")
    return EqualBudget("not evaluated", "the models differ, so both need token counts and prices")


def weigh(trials: Trials, spends: Spends, basis: str) -> EqualBudget:
    """Compare a variant that spends k times as much with k tries of the baseline."""
    a, b = (statistics.fmean(side) for side in zip(*spends.values(), strict=True))
    k = round(b / a, 6)  # Or a rounding error could ask for one more trial.
    tries = tries_bought(trials, k)
    excess = {task: (y - k * x) / a for task, (x, y) in spends.items()}
    return EqualBudget(
        "not shown",
        k=k,
        basis=basis,
        is_bound=any(n < k for _, _, n, _, _ in trials),
        pass_at_k=against_retries(trials, k),
        tries=tries,
        stopping_early=_against_loop(trials, tries, excess),
    )


def against_retries(trials: Trials, k: float) -> Difference:
    """Compare the variant with the best of k tries of the baseline, or with one try if k is below 1."""
    retried = [stats.pass_at(c, n, max(k, 1)) for _, c, n, _, _ in trials]
    if statistics.fmean(retried) > 1:
        retried = [1.0] * len(retried)
    return stats.paired(retried, [d / m for _, _, _, d, m in trials], 1.0)


def tries_bought(trials: Trials, k: float) -> float:
    """The limit on tries at which the baseline spends k times as much, if it only retries what failed.

    A variant that is such a loop spends less than its limit, so against pass@k alone it would seem to win.
    """
    left, tries = max(k - 1, 0), 1
    while left and tries < _MOST_TRIES:
        failing = 1 - statistics.fmean(stats.pass_at(c, n, tries) for _, c, n, _, _ in trials)
        if failing <= 0:
            break
        if left <= failing:
            return tries + left / failing
        left, tries = left - failing, tries + 1
    return max(tries, k)


def _against_loop(trials: Trials, tries: float, excess: Mapping[str, float]) -> Difference:
    """The limit on tries is an estimate too, so each task carries its share of that error (the delta method).

    `excess` is by how many tries a task's spend lies above k times the baseline's.
    """
    whole = math.ceil(tries) - 1
    retried = [stats.pass_at(c, n, tries) for _, c, n, _, _ in trials]
    before, after = (
        statistics.fmean(stats.pass_at(c, n, j) for _, c, n, _, _ in trials) for j in (whole, whole + 1)
    )
    if not 1 < tries < _MOST_TRIES or statistics.fmean(retried) >= 1:
        return against_retries(trials, tries)
    worth = (after - before) / (1 - before)  # what the last try adds, for each try paid for
    spare = [
        excess.get(task, 0.0)
        - sum(min(tries - j, 1) * (1 - stats.pass_at(c, n, j)) for j in range(1, whole + 1))
        for task, c, n, _, _ in trials
    ]
    usual = statistics.fmean(spare)
    retried = [rate + worth * (each - usual) for rate, each in zip(retried, spare, strict=True)]
    return stats.paired(retried, [d / m for _, _, _, d, m in trials], 1.0)


def conclude(budgets: Sequence[EqualBudget]) -> None:
    """Give the verdicts of all the variants, which are corrected for their number."""
    stats.adjust([each.pass_at_k for each in budgets])
    stats.adjust([each.stopping_early for each in budgets])
    for each in budgets:
        _conclude(each)


def _conclude(budget: EqualBudget) -> None:
    found, early, k, tries = budget.pass_at_k, budget.stopping_early, budget.k, budget.tries
    if found is None or early is None or k is None or tries is None:
        return
    beats_k, beats_early = (each.is_shown and each.difference > 0 for each in (found, early))
    budget.verdict = "wins" if beats_k and beats_early else "not shown"
    if round(k, 2) == 1:
        budget.why = (
            "both use the same number of tokens" if budget.basis == "tokens" else "both cost the same"
        )
        return
    if k < 1:
        budget.why = f"the variant spends less than the baseline: {k:.2f} times the {budget.basis}"
        return
    budget.why = (
        f"the variant spends {k:.2f} times the {budget.basis} and does the task {percent(found.variant)} of the time. "
        "If the baseline spent that on retries and always kept its best try, it would "
        f"reach {'at most ' * budget.is_bound}{percent(found.baseline)}"
    )
    if vote := budget.majority_vote:
        budget.why += f", and {percent(vote.baseline)} by majority vote"
    if beats_k and not beats_early:
        budget.why += (
            f". But by retrying only what failed, it could afford {tries:.1f} tries "
            f"and reach up to {percent(early.baseline)}"
        )
    if budget.is_bound:
        budget.why += (
            f". Run {plural(math.ceil(k), 'trial')} of the baseline on each task for a closer estimate"
        )


def _against_vote(match: Match, k: float) -> Difference | None:
    """Answers are comparable if all are short, and equal answers to a task have equal outcomes."""
    answer = pl.col("answer").str.to_lowercase().str.strip_chars(" \n\t.")
    runs = match.before.runs.drop_nulls("success").select("task_id", "success", answer)
    free_text = (pl.col("answer").str.len_chars() > _LONGEST_ANSWER) | pl.col("answer").str.contains(
        DROPPED, literal=True
    )
    is_unsettled = pl.col("success").n_unique().over("task_id", "answer") > 1
    if k <= 1 or not runs["answer"].count() or runs.select((free_text | is_unsettled).any()).item():
        return None
    tries = {task: rows.select("answer", "success").rows() for (task,), rows in runs.group_by("task_id")}
    pairs = [(tries[task], d / m) for task, _, _, d, m in match.trials()]
    if any(len(each) < k for each, _ in pairs):
        return None
    part = k - int(k)
    retried = [(1 - part) * vote(each, int(k)) + part * vote(each, math.ceil(k)) for each, _ in pairs]
    return stats.paired(retried, [rate for _, rate in pairs], 1.0)


def vote(tries: Sequence[tuple[str | None, bool]], k: int) -> float:
    """The chance that the commonest answer among k of these tries is right. Ties are drawn by lot."""
    chance, right = random.Random(0), dict(tries)
    answers = [answer for answer, _ in tries]
    if math.comb(len(answers), k) <= _MOST_DRAWS:
        draws = [list(each) for each in itertools.combinations(answers, k)]
    else:
        draws = [chance.sample(answers, k) for _ in range(_MOST_DRAWS)]
    wins = []
    for draw in draws:
        counts = Counter(answer for answer in draw if answer is not None)
        leaders = [right[answer] for answer, count in counts.items() if count == max(counts.values())]
        wins.append(statistics.fmean(leaders) if leaders else 0.0)
    return statistics.fmean(wins)
