"""One run as a tree of plain objects, for checks that are easier to say in Python than in Polars."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar

import msgspec
import polars as pl

from tracekit.checks.results import Finding
from tracekit.core.config import Agent, Budget, Contract, Settings
from tracekit.privacy.dropping import DROPPED

Row = dict[str, Any]
Terms = TypeVar("Terms", Budget, Contract)
_ROWS_AT_ONCE = 1024  # They fit the processor's cache.


@dataclass(eq=False)
class Invocation:
    """An invocation. `row` has the columns of `invocations`; steps have those of `Runs.calls`."""

    row: Row
    declared: Agent
    steps: list[Row] = field(default_factory=list)
    parent: Invocation | None = None  # who delegated to it, or to the agent that handed off to it
    children: list[Invocation] = field(default_factory=list)
    call: Row | None = None  # the tool call that started it

    @property
    def agent(self) -> str:
        return str(self.row["agent"])

    @property
    def started(self) -> datetime | None:
        return self.row["started_at"]  # type: ignore[no-any-return]

    @property
    def ended(self) -> datetime | None:
        return end_of(self.row)

    @functools.cached_property
    def calls(self) -> list[Row]:
        return [step for step in self.steps if step["kind"] == "tool"]

    @functools.cached_property
    def turns(self) -> list[Row]:
        return [step for step in self.steps if step["kind"] == "model"]

    @functools.cached_property
    def own_calls(self) -> list[Row]:
        """Its tool calls other than delegations."""
        delegations = {child.row["parent_step"] for child in self.children}
        return [call for call in self.calls if call["step"] not in delegations]

    @functools.cached_property
    def request(self) -> str | None:
        """What it was asked, if that can be read."""
        asked = [step["text"] for step in self.steps if step["kind"] == "user"][:3]
        asked += [self.call["arguments"]] if self.call else []
        return readable("\n".join(filter(None, asked)) or None)

    @property
    def answer(self) -> str | None:
        """Its last words, if they can be read."""
        return readable(self.turns[-1]["text"]) if self.turns else None

    @functools.cached_property
    def budget(self) -> Budget | None:
        return _terms(self.row["budget"], Budget) or self.declared.budget

    @functools.cached_property
    def contract(self) -> Contract | None:
        return _terms(self.row["contract"], Contract) or self.declared.contract

    def family(self) -> list[Invocation]:
        """Itself and everyone below it."""
        found = [self]
        for work in found:
            found += work.children
        return found

    def lineage(self) -> Iterator[Invocation]:
        """Itself and everyone above it."""
        work: Invocation | None = self
        while work:
            yield work
            work = work.parent

    def finding(self, message: str, at: Iterable[Row] = (), **more: Any) -> Finding:
        """A finding about this invocation, at these steps or else at its last."""
        steps = list(at) or self.steps[-1:]
        turns = sorted({step["turn"] for step in steps if step["turn"]})
        numbers = [step["step"] for step in steps]
        return Finding(
            message=message, agent=self.agent, run_id=self.row["run_id"], turns=turns, steps=numbers, **more
        )


@dataclass(eq=False)
class RunView:
    row: Row
    works: dict[int, Invocation] = field(default_factory=dict)
    steps: list[Row] = field(default_factory=list)

    @functools.cached_property
    def calls(self) -> list[Row]:
        return [step for step in self.steps if step["kind"] == "tool"]

    def work_of(self, step: Row) -> Invocation:
        return self.works[step["invocation"]]

    def wholly_spent_on(self, calls: Iterable[Row]) -> list[int]:
        """The turns that asked for nothing but these calls."""
        chosen = {call["step"]: call["turn"] for call in calls}
        return sorted(
            turn for turn in set(chosen.values()) if turn and self._steps_of_turn[turn] <= chosen.keys()
        )

    @functools.cached_property
    def _steps_of_turn(self) -> dict[int, set[int]]:
        found: dict[int, set[int]] = {}
        for call in self.calls:
            found.setdefault(call["turn"], set()).add(call["step"])
        return found


def rows_of(frame: pl.DataFrame) -> Iterator[Row]:
    """As `iter_rows(named=True)`, but twice as fast: it converts a column at a time, and skips empty ones."""
    blank = dict.fromkeys(frame.columns)
    for part in frame.iter_slices(_ROWS_AT_ONCE):
        rows = [blank.copy() for _ in range(part.height)]
        for name, column in part.to_dict().items():
            if column.null_count() < part.height:
                for row, value in zip(rows, column.to_list(), strict=True):
                    row[name] = value
        yield from rows


def readable(text: str | None) -> str | None:
    return None if text is None or DROPPED in text else text


def end_of(row: Row) -> datetime | None:
    if row["started_at"] is None or row["duration_ms"] is None:
        return None
    return row["started_at"] + timedelta(milliseconds=row["duration_ms"])  # type: ignore[no-any-return]


def turns_of(works: Iterable[Invocation]) -> list[int]:
    return sorted(turn["turn"] for work in works for turn in work.turns)


def _terms(text: str | None, kind: type[Terms]) -> Terms | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=kind, strict=False) if text else None
    return None


class ByRun:
    """A frame from which the rows of a few runs can be taken without a pass over the others."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame.rechunk()
        places = frame.select("run_id").with_row_index().group_by("run_id").agg("index")
        self._places: dict[str, list[int]] = dict(places.iter_rows())

    def rows(self, run_ids: list[str]) -> Iterator[Row]:
        places = [at for run_id in run_ids for at in self._places.get(run_id, ())]
        return rows_of(self._frame[pl.Series(places, dtype=pl.UInt32)])


def views(
    run_ids: list[str], runs: ByRun, invocations: ByRun, steps: ByRun, settings: Settings
) -> dict[str, RunView]:
    undeclared = Agent()
    found = {row["run_id"]: RunView(row) for row in runs.rows(run_ids)}
    for row in invocations.rows(run_ids):
        works = found[row["run_id"]].works
        work = works[row["invocation"]] = Invocation(row, settings.agents.get(row["agent"], undeclared))
        if above := works.get(row["parent"]):
            work.parent = above.parent if above.row["depth"] == row["depth"] else above
        if work.parent:
            work.parent.children.append(work)
    for row in steps.rows(run_ids):
        run = found[row["run_id"]]
        run.steps.append(row)
        run.works[row["invocation"]].steps.append(row)
    for run in found.values():
        for work in run.works.values():
            work.call = run.steps[work.row["parent_step"] - 1] if work.row["parent_step"] else None
    return found
