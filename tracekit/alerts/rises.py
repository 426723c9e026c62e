"""Measures that got worse: failed runs, errors, a check's findings, cost, time, and reasons for failure.

Hourly looks make a great many tests, and real traffic has good and bad days. So a rise must be far beyond chance,
and also above what the same hours gave on earlier days.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from tracekit.alerts.history import History
from tracekit.alerts.problems import DAY, HOUR, WEEK, Problem, Problems, is_open, problem_id
from tracekit.compare import changes, shifts, signals
from tracekit.compare.changes import Change
from tracekit.compare.shifts import Shift
from tracekit.compare.signals import Signal
from tracekit.core.formatting import percent, plural
from tracekit.report import change_words, failures
from tracekit.report.screening import Screen

_WINDOWS = {HOUR: "hour", 6 * HOUR: "6 hours", DAY: "24 hours", WEEK: "7 days"}
# The p-value that each window needs. A longer one changes less from look to look, so it has fewer tries.
_BY_CHANCE = {HOUR: 1e-6, 6 * HOUR: 3e-6, DAY: 1e-5, WEEK: 5e-5}
_FEWEST_RUNS, _FEWEST_BEFORE = 10, 30
_ENOUGH_A_DAY = 100  # runs. An agent with fewer is also looked at over a week.
_SPREADS = 3
_STILL_HIGH = 1 / 3  # of the rise


class _Series:
    """A signal's values in order of time, for quick means over any span."""

    def __init__(self, signal: Signal) -> None:
        self.rows = signal.rows
        self._times = self.rows["started_at"].to_numpy().astype("datetime64[us]").astype(np.int64) / 1e6
        self._values = self.rows["value"].to_numpy()

    def upto(self, time: datetime) -> int:
        """How many runs had started by then."""
        return int(np.searchsorted(self._times, time.timestamp(), "right"))

    def time(self, place: int) -> datetime:
        return datetime.fromtimestamp(self._times[place], UTC)

    def mean(self, first: int, end: int) -> float:
        return float(self._values[first:end].mean())

    def ceiling(self, start: datetime, end: datetime, runs: int) -> float:
        """The highest mean of so many runs that is usual for these hours. One earlier bad day does not count."""
        step = max(end - start, DAY)
        spans = (
            self._values[self.upto(start - back * step) : self.upto(end - back * step)]
            for back in range(1, (end - self.time(0)) // step + 1)
        )
        earlier = sorted(
            ((each.mean(), each) for each in spans if len(each) >= runs / 3), key=lambda each: each[0]
        )
        if not earlier:
            return 0
        means, (high, values) = np.array([mean for mean, _ in earlier]), earlier[-2:][0]
        between_days = 1.4826 * np.median(np.abs(means - np.median(means)))
        return float(max(high + _SPREADS * max(between_days, values.std() / runs**0.5), 1.1 * high))


@dataclass(frozen=True)
class _Rise:
    signal: Signal  # its rows are those of the window and of the runs that it is compared with
    shift: Shift
    window: timedelta
    began: datetime


def look(history: History, problems: Problems, screen: Screen) -> Iterator[Problem]:
    """`problems` includes the new errors of this look."""
    measured, failing = set[str](), set[str | None]()
    for signal in history.signals:  # Reasons come last.
        id = problem_id("reason" if signal.is_reason else "worse", signal.agent, signal.name)
        measured.add(id)
        earlier, series = problems.get(id), _Series(signal)
        if earlier and is_open(earlier):
            found: Problem | None = _followed(earlier, signal, series, history)
        elif _is_told(signal, problems) or _is_harmless(signal, history, failing):
            continue
        else:
            rise = _rise(signal, series, earlier, history)
            found = _problem(id, rise, history, screen) if rise else None
            found = found and found.after(earlier)
        if found:
            if signal.name == "failures" and is_open(found):
                failing.add(signal.agent)
            yield found
    for each in problems.values():
        if each.kind in ("worse", "reason") and is_open(each) and each.id not in measured:
            if "check" in each.filters:
                yield each.cleared(history.end, "Its findings were dismissed, or its runs are gone.")
            else:
                yield each.closed_if_old(history.end)


def _filters(signal: Signal) -> dict[str, str]:
    if signal.is_reason or signal.name == "failures":
        return {"outcome": "failed"}
    if signal.name == "errors":
        return {"where": "exit_reason=error"}
    if signal.name in signals.MEANS:
        return {"sort": {"cost": "cost_usd", "tokens": "input_tokens", "latency": "duration_ms"}[signal.name]}
    return {"check": signal.name}


def _is_told(signal: Signal, problems: Problems) -> bool:
    """Whether an open new error is about the same findings, endings or failed calls."""
    own = _filters(signal)
    return any(
        each.filters == own or ("tool" in each.filters and "tool" in signal.rows.columns)
        for each in problems.values()
        if each.kind == "new-error" and each.agent == signal.agent and is_open(each)
    )


def _is_harmless(signal: Signal, history: History, failing: set[str | None]) -> bool:
    """A pattern can spread with no harm done, as when a tool is renamed, so it needs a rise in failures too."""
    return signal.is_reason and bool(history.reasons[signal.name].caveat) and signal.agent not in failing


def _rise(signal: Signal, series: _Series, earlier: Problem | None, history: History) -> _Rise | None:
    """The rise in the shortest window that shows one."""
    end, count = history.end, series.rows.height
    for window in _WINDOWS:
        if window > DAY and count - series.upto(end - DAY) >= _ENOUGH_A_DAY:
            break
        start = max(end - window, earlier.ended_at) if earlier and earlier.ended_at else end - window
        first = series.upto(start)
        if count - first < _FEWEST_RUNS or first < _FEWEST_BEFORE:
            continue
        now = series.mean(first, count)
        if now <= series.mean(0, first) or now <= series.ceiling(end - window, end, count - first):
            continue
        time = pl.col("started_at")
        rows = series.rows.with_columns(is_now=time > start)
        if earlier and earlier.status == "cleared":
            rows = rows.filter(~time.is_between(earlier.began_at, pl.lit(earlier.ended_at)))
        shift = shifts.measure(rows, signal.is_share)
        if (
            not shift
            or shift.p is None
            or shift.p >= _BY_CHANCE[window]
            or not shift.is_large
            or shift.now <= shift.before
        ):
            continue
        if (signal.is_reason or signal.name == "failures") and _is_labelled_differently(
            signal, start, history
        ):
            continue
        return _Rise(dataclasses.replace(signal, rows=rows), shift, window, series.time(first))
    return None


def _is_labelled_differently(signal: Signal, start: datetime, history: History) -> bool:
    """Whether fewer of the window's runs have an outcome: failures are often the first to get one."""
    is_now = pl.col("started_at") > start
    runs = history.runs.filter(agent=signal.agent).with_columns(is_now=is_now, part=is_now.cast(pl.Int32))
    return bool(signals.unlike_periods(runs.drop_nulls("is_now")))


def _problem(id: str, rise: _Rise, history: History, screen: Screen) -> Problem | None:
    """None if the agent behaves as before, and only gets more of a harder kind of traffic."""
    signal, shift = rise.signal, rise.shift
    change = Change(
        signal.agent,
        signal.name,
        "worse",
        shift.before,
        shift.now,
        shift.runs_before,
        shift.runs_now,
        shift.p,
    )
    changes.locate(change, signal, shift, history.runs)
    if change.mix:
        return None
    change.began = None
    change.concentrated_in = {
        screen.name(key): screen.name(value) for key, value in change.concentrated_in.items()
    }
    step = quote = None
    if reason := history.reasons.get(signal.name):
        title, advice = reason.title, reason.advice
        moved = f"{failures.moved(change, 'Runs that failed in this way')}."
        moved += " This is an association, not a proven cause." * bool(reason.caveat)
    else:
        title, advice = change_words.moved(change), change_words.advice(signal.name)
        moved = ""
        shown = history.analysis.diagnosis.findings.filter(run_id=change.example_run_id, check=signal.name)
        if shown.height:
            step, quote = shown.select(pl.col("steps").list.first(), "message").row(0)
    runs = f"{plural(shift.runs_now, 'run')} in the last {_WINDOWS[rise.window]}"
    if signal.is_share:
        counts = f"{shift.now * shift.runs_now:,.0f} of {runs}, against {percent(shift.before)} of the"
    else:
        counts = f"The mean of {runs}, against that of the"
    return Problem(
        id=id,
        kind="reason" if reason else "worse",
        agent=signal.agent,
        title=title[:1].upper() + title[1:],
        details=" ".join(
            filter(None, (moved, f"{counts} {shift.runs_before:,} before.", change_words.where(change)))
        ),
        advice=advice,
        example_run=change.example_run_id,
        example_step=step,
        quote=quote,
        filters=_filters(signal),
        began_at=rise.began,
        figures={"before": shift.before, "now": shift.now, "runs": shift.runs_now},
    )


def _followed(problem: Problem, signal: Signal, series: _Series, history: History) -> Problem:
    """It clears once as many runs as showed the rise are most of the way back to the level before it."""
    before, high, count = problem.figures["before"], problem.figures["now"], series.rows.height
    first = min(series.upto(history.end - problem.quiet_time), count - int(problem.figures["runs"]))
    if first < 0 or (now := series.mean(first, count)) > before + _STILL_HIGH * (high - before):
        return problem.closed_if_old(history.end)
    change = Change(signal.agent, signal.name, "better", high, now, 0, 0, None)
    was, level = (change_words.figure(change, value) for value in (before, now))
    return problem.cleared(
        history.end, f"Back to {level} in the last {count - first:,} runs; it was {was} before."
    )
