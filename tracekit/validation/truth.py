"""Load each run's failure labels and judge verdicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.core.jsontext import as_bool, as_count, as_dict, as_list
from tracekit.store import labels
from tracekit.store.connection import Connection


@dataclass(frozen=True)
class Answer:
    """Whether a failure is present in a run. `turns` is empty where that is all that is known."""

    present: bool
    turns: frozenset[int] = frozenset()
    agent: str | None = None


Answers = dict[str, Answer]  # by run id; a run that is not in it has no answer, which is not a no


def answers(connection: Connection, kind: str, runs: pl.DataFrame) -> dict[str, Answers]:
    """Answers by mode or check. The newest label wins; if regrouping merged labelled runs, a yes wins."""
    lengths = dict(runs.select("run_id", "turns").iter_rows())
    found: dict[str, Answers] = {}
    for run_id, key, value in labels.on_runs(connection, kind, runs["run_id"]).iter_rows():
        given = as_dict(value)
        answer, is_exact = _answer(given, run_id, lengths[run_id])
        if answer and (is_exact or run_id not in found.get(key, {})):
            found.setdefault(key, {})[run_id] = answer
    return found


def _answer(given: Mapping[str, Any], run_id: str, length: int | None) -> tuple[Answer | None, bool]:
    present, before = as_bool(given.get("present")), as_count(given.get("run_turns"))
    if present is None:
        return None, False
    if given.get("run_id", run_id) == run_id or before == length:
        turns = frozenset(filter(None, map(as_count, as_list(given.get("turns")) or [given.get("turn")])))
        return Answer(present, turns if present else frozenset(), given.get("agent")), True
    # Regrouped, so its turns have other numbers. A yes holds for a larger run, and a no for a smaller one.
    holds = present == ((length or 0) > (before or 0))
    return Answer(present, agent=given.get("agent")) if holds else None, False


def flags(values: Iterable[tuple[str, Any]], yes: bool = True) -> Answers:
    """Read answers from a boolean column or tag."""
    read = ((run_id, as_bool(value)) for run_id, value in values)
    return {run_id: Answer(flag == yes) for run_id, flag in read if flag is not None}


def blamed(by_key: Mapping[str, Answers]) -> Answers:
    """For each run, the earliest failure that names an agent."""
    named = [pair for each in by_key.values() for pair in each.items() if pair[1].present and pair[1].agent]
    named.sort(key=lambda pair: min(pair[1].turns, default=float("inf")), reverse=True)
    return dict(named)
