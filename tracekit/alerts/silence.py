"""Agents that have stopped sending runs. Nights and weekends are learnt from the agent's own history."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta

import polars as pl

from tracekit.alerts.history import History
from tracekit.alerts.problems import HOUR, LONGEST_OPEN, WEEK, Problem, Problems, is_open, problem_id, when
from tracekit.core.formatting import duration, plural

_FEWEST_STARTS = 20  # Runs that start within one minute count as one start.
_LONGER = 3  # times the longest pause so far
_MISSED_STARTS = 15  # in the same hours of each earlier week
_LONG_WEEKEND = timedelta(days=4)
_LATER = 1.5  # times the longest delay with which runs have been stored


def look(history: History, problems: Problems) -> Iterator[Problem]:
    for (agent,), own in history.starts.sort("started_at").group_by("agent", maintain_order=True):
        id, times = problem_id("silent", agent), own["started_at"]
        earlier = problems.get(id)
        if earlier and is_open(earlier):
            yield _followed(earlier, times, history.now)
            continue
        last, figures = times[-1], earlier.figures if earlier else {}
        quiet, delay = history.now - last, _allowed_delay(figures, history.now)
        if not HOUR <= quiet <= LONGEST_OPEN or not (usual := _usual(times, history.now)):
            continue
        if earlier and quiet < _LATER * delay:
            if quiet > delay / 2:
                yield earlier.changed(figures=figures | {"delayed_at": history.now.timestamp()})
        else:
            yield Problem(
                id=id,
                kind="silent",
                agent=agent,
                title=f"No runs for {_length(quiet)}",
                details=f"The last one started on {when(last)}. {usual}",
                advice="Check that the agent is running, and that its exporter, the receiver or the ingest job is.",
                example_run=next(iter(history.runs.filter(agent=agent, started_at=last)["run_id"]), None),
                began_at=last,
                figures={"noticed": history.now.timestamp()},
            )
    for each in problems.values():
        if each.kind == "silent" and is_open(each) and each.agent not in history.starts["agent"]:
            yield each.closed_if_old(history.now)


def _allowed_delay(figures: dict[str, float], now: datetime) -> timedelta:
    """How late this agent's runs are stored. That is forgotten unless it keeps happening."""
    delay = timedelta(seconds=figures.get("delay", 0))
    since = timedelta(seconds=now.timestamp() - figures.get("delayed_at", 0))
    return delay if since <= max(delay, _LONG_WEEKEND) else timedelta(0)


def _usual(times: pl.Series, now: datetime) -> str | None:
    """What the agent usually does in such a time, if its silence is unlike that."""
    starts, last = times.dt.truncate("1m").unique().sort(), times[-1]
    if len(starts) < _FEWEST_STARTS:
        return None
    weeks = [(last - back * WEEK, now - back * WEEK) for back in range(1, (last - times[0]) // WEEK + 1)]
    if len(weeks) > 1 and min(starts.is_between(*week, "right").sum() for week in weeks) >= _MISSED_STARTS:
        fewest = min(int(times.is_between(*week, "right").sum()) for week in weeks)
        return f"In the same hours of each of the {len(weeks)} weeks before, it had at least {plural(fewest, 'run')}."
    longest = times.diff().max()
    if isinstance(longest, timedelta) and now - last > _LONGER * longest:
        return f"Its longest pause in the {plural(len(times), 'run')} before was {_length(longest)}."
    return None


def _followed(problem: Problem, times: pl.Series, now: datetime) -> Problem:
    since = times.filter(times > problem.began_at)
    if since.is_empty():
        return problem.closed_if_old(now)
    pause = since[0] - problem.began_at
    if since[0].timestamp() + HOUR.total_seconds() / 2 > problem.figures["noticed"]:
        return problem.cleared(now, f"It is running again, after a pause of {_length(pause)}.")
    # The runs took place, and were stored late, as by a nightly ingest. Expect that from now on.
    delay = now - problem.began_at
    details = f"It was running, but its runs were stored up to {_length(delay)} late. That is allowed for while it recurs."
    return problem.cleared(now, details).changed(
        figures={"delay": delay.total_seconds(), "delayed_at": now.timestamp()}
    )


def _length(time: timedelta) -> str:
    return plural(time.days, "day") if time.days > 2 else duration(time.total_seconds() * 1000)
