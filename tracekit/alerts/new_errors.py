"""Kinds of error that an agent did not have before: a check's finding, a bad ending or a tool's error."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from tracekit.alerts.history import History
from tracekit.alerts.problems import DAY, WEEK, Problem, Problems, is_open, problem_id, when
from tracekit.checks import registry
from tracekit.core.formatting import clip, ending, plural
from tracekit.report import change_words
from tracekit.report.screening import Screen

_FEWEST = 3  # conversations with a kind of error, unless it is a check's first
_LATEST = WEEK + DAY  # An error that began before this is no news.
_BY_CHANCE = 1e-4
_BY_CHANCE_AGAIN = 1e-6  # for an error that occurred before without an alert, as rare ones do
_LITTLE_HISTORY = 100  # runs
_CLEAN_RUNS, _CLEAN_GAPS = (
    20,
    5,
)  # To clear takes that many runs, and that many times the usual gap between two errors.


@dataclass(frozen=True)
class _Episode:
    """One kind of error's latest runs, back to a gap of a week or to the time that it last cleared."""

    rows: pl.DataFrame  # each with its `place` among the agent's runs
    clean_before: int
    runs: int  # of the agent, from the first error on
    is_return: bool

    @property
    def clean_since(self) -> int:
        return int(self.runs - 1 - (self.rows["place"][-1] - self.rows["place"][0]))

    def is_burst(self, by_chance: float) -> bool:
        """Whether the errors lie so close together that they can hardly have been as common before."""
        places = self.rows.unique("cluster", keep="first", maintain_order=True)["place"]
        spans = (places - places[0]).cast(pl.Float64)
        chances = (spans / (spans + self.clean_before)) ** pl.int_range(len(spans), eager=True)
        return bool((chances[_FEWEST - 1 :] < by_chance).any())


def look(history: History, problems: Problems, is_first_look: bool, screen: Screen) -> Iterator[Problem]:
    work = history.work.with_columns(place=pl.int_range(pl.len()).over("agent"), runs=pl.len().over("agent"))
    errors = history.errors.sort("step").unique(["id", "run_id"], keep="first")
    errors = errors.join(work, on=["agent", "run_id"]).sort("place", "id")
    # Most kinds are old or rare, and can be passed over without a closer look.
    time = pl.col("started_at")
    starts_anew = (time.diff() >= WEEK).fill_null(True) & (time >= history.end - _LATEST).fill_null(True)
    errors = errors.with_columns(may_be_new=((starts_anew.cum_sum() > 0).sum() >= _FEWEST).over("id"))
    # A first look reports the last day. Later ones reach further back, for logs that arrive in batches.
    recent = history.end - (DAY if is_first_look else _LATEST)
    firsts, seen = set(), set()
    for (id, agent, source, subject), rows in errors.group_by(
        "id", "agent", "source", "subject", maintain_order=True
    ):
        seen.add(id)
        earlier, is_first = problems.get(id), False
        if source == "check" and (mark := problem_id("new-error", agent, subject)) not in firsts:
            firsts.add(mark)
            if is_first := mark not in problems:
                yield Problem(
                    id=mark,
                    kind="new-error",
                    agent=agent,
                    status="known",
                    title=subject,
                    began_at=history.end,
                )
        if not (earlier or is_first or rows["may_be_new"][0]):
            continue
        episode = _episode(rows, earlier)
        if earlier and is_open(earlier):
            yield _followed(earlier, episode, history)
        elif episode:
            began = episode.rows["started_at"][0] or history.now
            by_chance = _BY_CHANCE_AGAIN if episode.is_return and not earlier else _BY_CHANCE
            is_crash = source == "ending" and not episode.is_return and episode.clean_before < _LITTLE_HISTORY
            is_serious = (is_first and not episode.is_return) or (
                is_crash and episode.rows["cluster"].n_unique() >= _FEWEST
            )
            if (is_serious and began >= recent) or (
                began >= history.end - _LATEST and episode.is_burst(by_chance)
            ):
                found = _problem(id, episode, began, screen).after(earlier)
                if not is_first_look or began >= recent or is_open(_followed(found, episode, history)):
                    yield found
    for each in problems.values():
        if each.kind == "new-error" and is_open(each) and each.id not in seen:
            yield _followed(each, None, history)


def _episode(rows: pl.DataFrame, earlier: Problem | None) -> _Episode | None:
    time, start = pl.col("started_at"), 0
    if earlier and earlier.ended_at:
        is_old = (time <= earlier.ended_at).fill_null(pl.col("place") < earlier.figures.get("runs", 0))
        start = rows.select(is_old.sum()).item()
    start = max([start, *rows.select(time.diff() >= WEEK).to_series().arg_true()])
    if start >= rows.height:
        return None
    first, before = rows["place"][start], rows["place"][start - 1] if start else -1
    return _Episode(rows[start:], first - before - 1, rows["runs"][0] - first, bool(start or earlier))


def _followed(problem: Problem, episode: _Episode | None, history: History) -> Problem:
    if episode is None:
        return problem.cleared(history.end, "Its findings were dismissed, or its runs are gone.")
    count, clean = episode.rows.height, episode.clean_since
    usual_gap = (episode.runs - clean) / max(count - 1, 1)
    last = episode.rows["started_at"][-1]
    quiet = history.end - last if last else history.now - problem.began_at
    # Fewer errors say nothing of how often they come, so they get a whole day.
    if quiet < max(problem.quiet_time, DAY * (count < _FEWEST)) or clean < max(
        _CLEAN_RUNS, _CLEAN_GAPS * usual_gap
    ):
        return problem.closed_if_old(history.end)
    details = f"It was in {plural(count, 'run')}, and in none of the {clean:,} since{f' {when(last)}' if last else ''}."
    return problem.cleared(history.end, details).changed(figures={"runs": episode.rows["runs"][0]})


def _problem(id: str, episode: _Episode, began: datetime, screen: Screen) -> Problem:
    example = episode.rows.row(-1, named=True)
    title, advice, filters = _words(example, screen)
    since = f" since {when(began)}" if episode.rows["started_at"][0] else ""
    before = f", after none in the {plural(episode.clean_before, 'run')} before" * bool(episode.clean_before)
    details = f"In {episode.rows.height:,} of {plural(episode.runs, 'run')}{since}{before}."
    return Problem(
        id=id,
        kind="new-error",
        agent=example["agent"],
        title=title,
        details=f"It is back. {details}" if episode.is_return else details,
        advice=advice,
        example_run=example["run_id"],
        example_step=example["step"],
        quote=example["text"],
        filters=filters,
        began_at=began,
        is_dated=bool(since),
    )


def _words(error: dict[str, Any], screen: Screen) -> tuple[str, str, dict[str, str]]:
    """A title, advice, and the explorer's filters. An error's text is content, so none of them has it."""
    subject = error["subject"]
    if error["source"] == "check":
        tool = f" ({clip(screen.name(error['detail']), 60)})" if error["detail"] else ""
        return registry.named(subject).title + tool, change_words.advice(subject), {"check": subject}
    if error["source"] == "ending":
        title = f"Runs {ending(subject)}" + " of a new kind" * (subject == "error")
        advice = "Read the last steps of the example, and look for what was deployed when this began."
        return title, advice, {"where": f"exit_reason={subject}"}
    advice = "Read the error in the example: the tool, or what the agent sends it, has changed."
    return f"{clip(screen.name(subject), 60)} fails with a new error", advice, {"tool": subject}
