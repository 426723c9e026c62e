"""The invocations and steps of any number of runs, a bounded piece at a time."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import polars as pl

from tracekit.checks.inputs import AgentRuns, Outlines
from tracekit.core.config import Settings
from tracekit.store.spool import Spool

MOST_STEPS = 150_000  # in a piece, unless one conversation has more
STEPS = pl.col("turns").fill_null(0) + pl.col("tool_calls") + 1  # of a run
Fetch = Callable[[pl.DataFrame], pl.DataFrame]


class Rows(NamedTuple):
    """Each row names its run by `place`, its position among all the runs."""

    invocations: pl.DataFrame
    steps: pl.DataFrame


class Piece:
    """Some whole runs, in memory. `places` are their positions among all the runs."""

    def __init__(self, places: pl.Series, runs: pl.DataFrame, outlines: Outlines, settings: Settings) -> None:
        self.places, self.runs, self.outlines, self._settings = places, runs, outlines, settings
        self.invocations, self.steps = outlines.invocations, outlines.steps

    def agent(self, name: str, delegates: int) -> AgentRuns:
        """An agent's share of the finished runs."""
        own = (at(rows, places.get(name)) for rows, places in self._by_agent)
        return AgentRuns(name, next(own), next(own), next(own), delegates, self._settings, self.outlines)

    @functools.cached_property
    def _by_agent(self) -> list[tuple[pl.DataFrame, dict[str, pl.Series]]]:
        runs = self.runs.select("run_id", "finished").with_row_index().filter("finished")
        working = self.invocations.select("run_id", "agent", "via").with_row_index()
        working, steps = working.filter(pl.col("via") != "tool"), self.steps.select("run_id", "agent")
        steps = steps.with_row_index()
        if runs.height < self.runs.height:
            working, steps = (
                rows.join(runs, on="run_id", how="semi", maintain_order="left") for rows in (working, steps)
            )
        places = working.select("agent", "run_id").unique().join(runs, on="run_id").sort("index")
        return [
            (self.runs, _by_name(places)),
            (self.invocations, _by_name(working)),
            (self.steps, _by_name(steps)),
        ]


class Pieces:
    """Runs that fit in one piece stay in memory. More are spooled, by top-level agent and in whole conversations.

    `loaded` gives the rows of the runs in order, with the tool definitions found in them.
    """

    def __init__(
        self,
        runs: pl.DataFrame,
        loaded: Iterable[tuple[Rows, pl.DataFrame]],
        settings: Settings,
        texts: Fetch,
        contents: Fetch,
    ) -> None:
        self.runs, self.settings, self.texts, self.contents = runs, settings, texts, contents
        self.sizes = runs.select(STEPS).to_series()
        self._numbers = _numbers(runs)
        self._spool = Spool() if self._numbers.n_unique() > 1 else None
        self.delegates: Counter[str] = Counter()  # by agent: its finished runs that passed work to another
        kept, catalogues, workers = [], [], []
        for rows, catalogue in loaded:
            catalogues.append(catalogue)
            workers.append(self._note_workers(rows.invocations))
            if self._spool:
                self._set_aside(self._spool, rows)
            else:
                kept.append(rows)
        self.catalogues = pl.concat(catalogues).unique()
        work = pl.concat(workers)
        self.present = _by_name(work)  # by agent: the runs in which it has any invocation
        self.places = _by_name(
            work.filter("works")
        )  # those that finished, and where it was not only in a tool
        if kept:
            self.whole = self._piece(pl.int_range(runs.height, dtype=pl.UInt32, eager=True), _joined(kept))

    @functools.cached_property
    def whole(self) -> Piece:
        """All the runs at once, however many they are."""
        return self.at(pl.int_range(self.runs.height, dtype=pl.UInt32, eager=True))

    @property
    def is_one(self) -> bool:
        return self._spool is None

    def __iter__(self) -> Iterator[Piece]:
        return self._each([0] if self.is_one else self._numbers.unique())

    def collect(self, of_piece: Callable[[Piece], pl.DataFrame]) -> pl.DataFrame:
        """The rows that a function makes of each piece."""
        return pl.concat(map(of_piece, self))

    def holding_agent(self, name: str) -> Iterator[Piece]:
        """The pieces in which an agent has any invocation."""
        return self._each(self._numbers.gather(self.present.get(name, [])).unique())

    def _each(self, numbers: Iterable[int]) -> Iterator[Piece]:
        for number in sorted(numbers):
            yield (
                self.whole
                if self.is_one
                else self._piece((self._numbers == number).arg_true(), self._read(number))
            )

    def at(self, places: pl.Series) -> Piece:
        """A piece that holds these runs. It may hold others too."""
        if self.is_one:
            return self.whole
        places = places.unique().sort()
        numbers, is_wanted = self._numbers.gather(places).unique(), pl.col("place").is_in(places.implode())
        parts = [
            Rows(*(table.filter(is_wanted) for table in self._read(number)))
            for number in (numbers if numbers.len() else self._numbers.head(1))
        ]
        return self._piece(
            places, Rows(*(rows.sort("place", maintain_order=True) for rows in _joined(parts)))
        )

    def of_runs(self, run_ids: Iterable[str]) -> Piece:
        """A piece that holds the runs with these ids. It may hold others too."""
        wanted = pl.Series(list(run_ids), dtype=pl.String).implode()
        return self.whole if self.is_one else self.at(self.runs["run_id"].is_in(wanted).arg_true())

    def _note_workers(self, invocations: pl.DataFrame) -> pl.DataFrame:
        work = invocations.select("place", "invocation", "parent", "agent").with_columns(
            works=self.runs["finished"].gather(invocations["place"]) & (invocations["via"] != "tool")
        )
        working = work.filter("works")
        parents = working.join(working.select("place", invocation="parent"), ["place", "invocation"], "semi")
        self.delegates.update(dict(parents.group_by("agent").agg(pl.col("place").n_unique()).iter_rows()))
        return work.group_by("agent", index="place", maintain_order=True).agg(pl.col("works").any())

    def _set_aside(self, spool: Spool, rows: Rows) -> None:
        for table, frame in enumerate(rows):
            if (table, None) not in spool:  # for a piece that has no such rows
                spool.add((table, None), frame.clear())
            numbered = frame.with_columns(piece=self._numbers.gather(frame["place"]))
            for (number,), part in numbered.partition_by("piece", as_dict=True, include_key=False).items():
                spool.add((table, number), part)

    def _read(self, number: int) -> Rows:
        spool = self._spool
        assert spool
        return Rows(*(spool.read((table, number if (table, number) in spool else None)) for table in (0, 1)))

    def _piece(self, places: pl.Series, rows: Rows) -> Piece:
        invocations, steps = (with_run_ids(table, self.runs) for table in rows)
        outlines = Outlines(invocations, steps, self.catalogues, self.texts, self.contents)
        return Piece(places, at(self.runs, places), outlines, self.settings)


def with_run_ids(rows: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """Replace `place` with a `run_id` that shares its text with `runs`, which halves the memory of steps."""
    return rows.drop("place").insert_column(0, runs["run_id"].gather(rows["place"]))


def at(rows: pl.DataFrame, places: pl.Series | None) -> pl.DataFrame:
    """The rows at these ascending positions, without a copy if that is all of them."""
    return rows.clear() if places is None else rows if places.len() == rows.height else rows[places]


def compact(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep only one copy of the value of a column that never varies. In most logs, half the columns do not."""
    if rows.height < 2:
        return rows
    plain = [name for name, kind in rows.schema.items() if not kind.is_nested()]
    column = pl.col(plain)
    is_constant = rows.select(column.eq_missing(column.first()).all())
    return rows.with_columns(
        pl.lit(rows[0, name], rows.schema[name]).alias(name) for name in plain if is_constant[0, name]
    )


def _numbers(runs: pl.DataFrame) -> pl.Series:
    """The number of each run's piece."""
    if runs.select(STEPS.sum()).item() <= MOST_STEPS:
        return pl.zeros(runs.height, pl.UInt32, eager=True)
    place = pl.col("place")
    first = pl.when(pl.col("conversation_id").is_null()).then(place)
    ordered = (
        runs.select("agent", "conversation_id", steps=STEPS)
        .with_row_index("place")
        .select(
            "place",
            "steps",
            first=first.otherwise(place.min().over("agent", "conversation_id")),
            lead=pl.col("agent").rank("dense"),
        )
        .sort("lead", "first")
    )
    numbered = ordered.with_columns(piece=(pl.col("steps").cum_sum() // MOST_STEPS).cast(pl.UInt32))
    return numbered.select(pl.col("piece").min().over("first").sort_by("place")).to_series()


def _joined(parts: list[Rows]) -> Rows:
    return Rows(*(pl.concat(tables) for tables in zip(*parts, strict=True)))


def _by_name(places: pl.DataFrame) -> dict[str, pl.Series]:
    """Each agent's row numbers, in one pass: there may be thousands of agents."""
    groups = places.group_by("agent").agg("index")
    return dict(zip(groups["agent"], groups["index"], strict=True))
