"""One incident shows in many ways. A new problem that is about the same runs as another gets no alert of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import polars as pl

from tracekit.alerts.history import History
from tracekit.alerts.problems import Problem, Problems, is_open, problem_id
from tracekit.checks import registry
from tracekit.core.formatting import listed, plural

_SAME = 0.8  # of the runs that a problem adds


def folded(found: Iterable[Problem], problems: Problems, history: History) -> Iterator[Problem]:
    """The problems of a look, where those that have just begun name the ones that they stand for."""
    current = dict(problems) | {each.id: each for each in found}
    begun = [each for id, each in current.items() if is_open(each) and not is_open(problems.get(id))]
    settled = {id: each for id, each in current.items() if each not in begun}
    parts: dict[str, list[Problem]] = {}
    for each in sorted(begun, key=lambda each: _order(each, history)):
        main = _main(
            each, [other for other in settled.values() if _may_stand_for(other, each, history)], history
        )
        if main is None:
            settled[each.id] = each
            continue
        parts.setdefault(main.id, []).append(each)
        if each.kind == "new-error":
            settled[each.id] = each.changed(
                status="closed",
                ended_at=history.end,
                figures={"runs": history.work.filter(agent=each.agent).height},
            )
        elif each.id in problems:  # A rise is weighed afresh at each look, as it may outgrow the other.
            settled[each.id] = problems[each.id]
    for id, each in settled.items():
        is_new = is_open(each) and not is_open(problems.get(id))
        yield _with_parts(each, parts[id], history) if is_new and id in parts else each


def _order(problem: Problem, history: History) -> tuple[bool, bool, bool, int]:
    """The most specific comes first."""
    is_rise, runs = problem.kind != "new-error", len(_runs(problem, history))
    return is_rise, not _is_error_finding(problem), problem.kind == "reason", -runs


def _is_error_finding(problem: Problem) -> bool:
    check = registry.all_checks().get(problem.filters.get("check", ""))
    return check is not None and check.severity == "error"


def _may_stand_for(other: Problem, problem: Problem, history: History) -> bool:
    if (
        other.agent != problem.agent
        or other.status == "known"
        or {other.kind, problem.kind} & {"silent", "rule"}
    ):
        return False
    if problem_id("worse", problem.agent, "failures") in (other.id, problem.id):
        return False  # How many runs fail is always worth saying, and never says why.
    if problem.kind == "new-error":
        return other.kind == "new-error" and not _is_error_finding(problem)
    is_per_run = _is_error_finding(problem) and registry.named(problem.filters["check"]).scope == "run"
    return other.filters == problem.filters if is_per_run else True


def _main(problem: Problem, others: list[Problem], history: History) -> Problem | None:
    if alike := [each for each in others if is_open(each) and _is_alike(each, problem)]:
        return alike[0]
    own = _runs(problem, history)
    shared = [(own & _runs(each, history), each) for each in others] if own else []
    added = len(own) * (1 - problem.figures.get("before", 0) / problem.figures.get("now", 1))
    if not shared or len(set[str]().union(*(runs for runs, _ in shared))) < _SAME * added:
        return None
    return max(shared, key=lambda each: (is_open(each[1]) and bool(each[0]), len(each[0])))[1]


def _is_alike(one: Problem, other: Problem) -> bool:
    """Errors of one tool, or crashes, that differ only in their text."""
    return one.kind == other.kind == "new-error" and one.filters == other.filters


def _runs(problem: Problem, history: History) -> set[str]:
    """Those that have shown it. A rise in a mean has none."""
    if problem.kind == "new-error":
        rows = history.errors.filter(id=problem.id).join(history.work, on=["agent", "run_id"])
    elif (signal := history.signals.get(problem.id)) and signal.is_share:
        rows = signal.rows.filter(pl.col("value") > 0)
    else:
        return set()
    during = pl.col("started_at").is_between(problem.began_at, pl.lit(problem.ended_at or history.end))
    return set(rows.filter(during.fill_null(True))["run_id"])


def _with_parts(problem: Problem, parts: list[Problem], history: History) -> Problem:
    sentences = [problem.details]
    if alike := [each for each in parts if _is_alike(each, problem)]:
        runs = len(set[str]().union(*(_runs(each, history) for each in (problem, *alike))))
        sentences.append(f"With {plural(len(alike), 'similar new error')}, that makes {plural(runs, 'run')}.")
    if titles := list(dict.fromkeys(each.title for each in parts if each not in alike)):
        sentences.append(f"In the same runs: {listed([f'“{title}”' for title in titles], 3)}.")
    return problem.changed(details=" ".join(sentences))
