"""Measures that got worse: failed runs, errors, a check's findings, cost, time, and reasons for failure.

Hourly looks make a great many tests, and real traffic has good and bad days. So a rise must be far beyond chance,
and also above what the same hours gave on earlier days.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import numpy.typing as npt
import polars as pl

from tracekit.alerts.history import History
from tracekit.alerts.problems import DAY, HOUR, WEEK, Problem, Problems, is_open, when
from tracekit.compare import changes, shifts, signals
from tracekit.compare.changes import Change
from tracekit.compare.shifts import Shift
from tracekit.compare.signals import Signal
from tracekit.core.formatting import percent, plural
from tracekit.report import change_words, failures
from tracekit.report.screening import Screen

# For each window: the p-value that a rise needs, and how many times its usual level a cost or a time must reach.
# A longer window changes less from look to look, so it has fewer tries, and it evens out good and bad days.
_WINDOWS = {HOUR: (1e-6, 2), 6 * HOUR: (1e-6, 2), DAY: (2e-6, 1.6), WEEK: (2e-5, 1.3)}
_FEWEST_RUNS, _FEWEST_BEFORE = 10, 30
_ENOUGH_A_DAY = 100  # runs. An agent with fewer is also looked at over a week.
_SPREADS, _WORKING_DAYS = 4, 5
_STILL_HIGH = 1 / 3  # of the rise
_NEAR, _NEAR_POINTS = 0.25, 0.01  # above the level before: in parts of it, and for a share in points
_Values = npt.NDArray[np.float64]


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

    def standard_error(self, first: int) -> float:
        """Of the mean of the runs from `first` on."""
        return float(self._values[first:].std() / (len(self._values) - first) ** 0.5)

    def ceiling(self, start: datetime, end: datetime, runs: int) -> float:
        """The highest mean of so many runs that is usual for these hours. One earlier bad day does not count."""
        if not (earlier := self._earlier(start, end, runs / 3)):
            return 0
        high = earlier[-2:][0]
        if end - start > DAY:  # A few weeks cannot show how much weeks vary, but their days can.
            varies = _spread(self._earlier(start - DAY, start, runs / 21)) / _WORKING_DAYS**0.5
        else:
            varies = _spread(earlier)
        return float(max(high.mean() + _SPREADS * max(varies, high.std() / runs**0.5), 1.1 * high.mean()))

    def _earlier(self, start: datetime, end: datetime, fewest: float) -> list[_Values]:
        """The values in the same hours of each earlier day or week, the lowest mean first."""
        step = max(end - start, DAY)
        spans = (
            self._values[self.upto(start - back * step) : self.upto(end - back * step)]
            for back in range(1, (end - self.time(0)) // step + 1)
        )
        return sorted(
            (each for each in spans if len(each) >= fewest), key=lambda each: each.sum() / len(each)
        )


def _spread(spans: list[_Values]) -> float:
    """The standard deviation of the means without the highest, or its robust estimate from all if that is larger."""
    if len(spans) < 3:
        return 0
    means = np.array([each.sum() / len(each) for each in spans])
    return float(max(means[:-1].std(ddof=1), 1.4826 * np.median(np.abs(means - np.median(means)))))


@dataclass(frozen=True)
class _Rise:
    signal: Signal  # its rows are the runs since it began, and those that they are compared with
    shift: Shift
    began: datetime
    runs: int  # in the window that showed it


def look(history: History, problems: Problems, screen: Screen) -> Iterator[Problem]:
    failing = set[str | None]()
    for id, signal in history.signals.items():  # Reasons come last.
        earlier, series, found = problems.get(id), _Series(signal), None
        if earlier and is_open(earlier):
            found = _followed(earlier, signal, series, history)
        elif not _is_harmless(signal, history, failing) and (rise := _rise(signal, series, earlier, history)):
            found = _problem(id, rise, history, screen)
            found = found and found.after(earlier)
        if found:
            if signal.name == "failures" and is_open(found):
                failing.add(signal.agent)
            yield found
    for each in problems.values():
        if each.kind in ("worse", "reason") and is_open(each) and each.id not in history.signals:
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


def _is_harmless(signal: Signal, history: History, failing: set[str | None]) -> bool:
    """A pattern can spread with no harm done, as when a tool is renamed, so it needs a rise in failures too."""
    return signal.is_reason and bool(history.reasons[signal.name].caveat) and signal.agent not in failing


def _rise(signal: Signal, series: _Series, earlier: Problem | None, history: History) -> _Rise | None:
    """The rise in the shortest window that shows one. An `earlier` rise counts on neither side."""
    end, count, time = history.end, series.rows.height, pl.col("started_at")
    ended = earlier.ended_at if earlier else None
    for window, (by_chance, least_ratio) in _WINDOWS.items():
        if window > DAY and count - series.upto(end - DAY) >= _ENOUGH_A_DAY:
            break
        start = max(end - window, ended or end - window)
        first = series.upto(start)
        if count - first < _FEWEST_RUNS or first < _FEWEST_BEFORE:
            continue
        now = series.mean(first, count)
        before = series.mean(0, first)
        if now <= (before if signal.is_share else least_ratio * before + 2 * series.standard_error(first)):
            continue
        if now <= series.ceiling(end - window, end, count - first):
            continue
        rows = series.rows
        if earlier and earlier.status == "cleared":
            rows = rows.filter(~time.is_between(earlier.began_at, pl.lit(ended)))
        shift = shifts.measure(rows.with_columns(is_now=time > start), signal.is_share)
        if not (
            shift
            and shift.p is not None
            and shift.p < by_chance
            and shift.is_large
            and shift.now > shift.before
        ):
            continue
        if (signal.is_reason or signal.name == "failures") and _is_labelled_differently(
            signal, start, history
        ):
            continue
        began = _beginning(rows, max(end - WEEK, ended or end - WEEK), series.time(first))
        rows = rows.with_columns(is_now=time >= began)
        since = shifts.measure(rows, signal.is_share) or shift
        return _Rise(dataclasses.replace(signal, rows=rows), since, began, count - first)
    return None


def _beginning(rows: pl.DataFrame, after: datetime, latest: datetime) -> datetime:
    """The time that best splits the runs into an old level and a new one. It may lie before the window."""
    value, time = pl.col("value"), pl.col("started_at")
    before = pl.int_range(pl.len()).cast(pl.Float64)
    rest, rest_sum = pl.len() - before, value.cum_sum(reverse=True)
    score = (rest_sum / rest - (value.sum() - rest_sum) / before) * (before * rest).sqrt()
    splits = rows.with_columns(score=score).filter(before >= _FEWEST_BEFORE, time > after, time <= latest)
    return next(iter(splits.top_k(1, by="score")["started_at"]), latest)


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
    runs = f"{plural(shift.runs_now, 'run')} since {when(rise.began)}"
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
        figures={"before": shift.before, "now": shift.now, "runs": max(rise.runs, _FEWEST_BEFORE)},
    )


def _followed(problem: Problem, signal: Signal, series: _Series, history: History) -> Problem:
    """It clears once as many runs as showed the rise are back near the level before it."""
    before, high, count = problem.figures["before"], problem.figures["now"], series.rows.height
    first = min(series.upto(history.end - problem.quiet_time), count - int(problem.figures["runs"]))
    near = _NEAR * before
    if signal.is_share:
        near = max(near, _NEAR_POINTS, 2 * (before * (1 - before) / (count - first)) ** 0.5)
    if first < 0 or (now := series.mean(first, count)) > before + min(near, _STILL_HIGH * (high - before)):
        return problem.closed_if_old(history.end)
    change = Change(signal.agent, signal.name, "better", high, now, 0, 0, None)
    was, level = (change_words.figure(change, value) for value in (before, now))
    return problem.cleared(
        history.end, f"Back to {level} in the last {count - first:,} runs; it was {was} before."
    )
