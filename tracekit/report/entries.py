"""The problems of a period, joined with how they changed, and ranked."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from tracekit.checks.rates import MIN_RUNS
from tracekit.checks.results import SEVERITIES
from tracekit.compare.changes import Change
from tracekit.compare.signals import OUTCOMES, is_share
from tracekit.core.formatting import clip
from tracekit.diagnosis.result import Diagnosis, Problem
from tracekit.report import change_words
from tracekit.report.screening import Screen

FOR_EXAMPLE = "For example: "
_MESSAGES_SHOWN = 3


class Entry(msgspec.Struct, kw_only=True):
    """A problem, or a regression that no check explains."""

    agent: str | None
    title: str
    severity: str
    checks: list[str]
    status: str | None  # None where either side has too few runs
    first_seen: str | None
    runs: int
    message: str
    advice: str
    changes: list[Change] = []  # its own first, then those of the same agent's outcomes
    example_run_id: str | None
    wasted_tokens: float | None = None
    wasted_usd: float | None = None

    @property
    def is_regression(self) -> bool:
        return any(change.is_regression for change in self.changes)


def build(
    periods: list[Diagnosis], changes: list[Change], seen: Mapping[tuple[str, str], str], screen: Screen
) -> list[Entry]:
    """Regressions first, then errors by the runs they harmed, then the rest by what they wasted."""
    entries = []
    for problem in periods[-1].problems():
        if not problem.is_measurement:
            key = (problem.agent, problem.checks[0])
            change = _change_of(problem, [each for each in changes if (each.agent, each.signal) == key])
            entries.append(
                _of_problem(problem, change, _status(problem, change, periods), seen.get(key), screen)
            )
    entries.sort(key=_rank)
    told = {(entry.agent, check) for entry in entries for check in entry.checks}
    # A check says more than an outcome, so outcomes join a check's entry where there is one.
    for change in sorted(changes, key=lambda each: each.signal in OUTCOMES):
        if change.is_regression and (change.agent, change.signal) not in told:
            host = next((e for e in entries if e.agent == change.agent and e.is_regression), None)
            if host and change.signal in OUTCOMES:
                host.changes.append(change)
            else:
                entries.append(_of_change(change))
    return sorted(entries, key=_rank)


def _rank(entry: Entry) -> tuple[object, ...]:
    severity = SEVERITIES.index(entry.severity)
    harmed = entry.runs if entry.severity == "error" else 0
    return (
        not entry.is_regression,
        -severity,
        -harmed,
        -(entry.wasted_usd or 0),
        -(entry.wasted_tokens or 0),
        -entry.runs,
    )


def _change_of(problem: Problem, changes: list[Change]) -> Change | None:
    """A check of single runs has a measure for its warnings and one for its `info`. Others have one in all."""
    is_minor = problem.severity == "info"
    return next((each for each in changes if each.is_minor == is_minor or not problem.is_example), None)


def _status(problem: Problem, change: Change | None, periods: list[Diagnosis]) -> str | None:
    if change:
        return ("traffic mix" if change.mix else change.status) if change.has_enough_runs else None
    # A user's check over many runs gives no figure per run, so nothing can show a change or its absence.
    *before, now = (each.agents.filter(agent=problem.agent)["runs"].sum() for each in periods)
    is_comparable = not problem.is_example and min(sum(before), now) >= MIN_RUNS
    return "not tested" if is_comparable else None


def _of_problem(
    problem: Problem, change: Change | None, status: str | None, first_seen: str | None, screen: Screen
) -> Entry:
    return Entry(
        agent=problem.agent,
        title=problem.title,
        severity=problem.severity,
        checks=problem.checks,
        status=status,
        first_seen=first_seen,
        runs=problem.runs,
        message=_message(problem, screen),
        advice=problem.advice,
        changes=[change] if change and change.status != "unchanged" else [],
        example_run_id=problem.example_run_id,
        wasted_tokens=problem.wasted_tokens,
        wasted_usd=problem.wasted_usd,
    )


def _message(problem: Problem, screen: Screen) -> str:
    messages = [
        clip(screen.message(text, check, problem.is_example), 500)
        for text, (check, _) in zip(problem.messages[:_MESSAGES_SHOWN], problem.sources, strict=False)
    ]
    parts = [*dict.fromkeys(messages), screen.name(problem.rest(_MESSAGES_SHOWN))]
    return FOR_EXAMPLE * problem.is_example + " ".join(filter(None, parts))


def _of_change(change: Change) -> Entry:
    extra = (change.now - change.before) * change.runs_now
    return Entry(
        agent=change.agent,
        title=f"A rise in {change_words.name(change)}",
        severity="error" if change.signal in ("failures", "errors") else "warning",
        checks=[],
        status=change.status,
        first_seen=None,
        runs=round(change.now * change.runs_now) if is_share(change.signal) else change.runs_now,
        message="",
        advice=change_words.advice(change.signal),
        changes=[change],
        example_run_id=change.example_run_id,
        wasted_usd=extra if change.signal == "cost" else None,
        wasted_tokens=extra if change.signal == "tokens" else None,
    )
