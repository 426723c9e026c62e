"""Every trait of every run, numbered."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from tracekit.explain import expectations, loading, patterns, traits
from tracekit.explain.loading import Piece, RunData
from tracekit.explain.pieces import Shelf, Stored, hashed, showing

_KEY = ("agent", *traits.KEY)
_BASIS = pl.Enum([expectations.STATED, expectations.PEERS])


@dataclass(frozen=True)
class Evidence:
    runs: pl.DataFrame  # as in `RunData`, with basis: where its expected calls came from, if it has any
    traits: pl.DataFrame  # trait (its number and position), hash, agent, and the columns of `Trait`
    shown: pl.Series  # for each trait, the rows of the runs that show it
    advice: dict[tuple[str, str], str]  # by agent and check
    _places: list[tuple[Piece, Stored]]  # row, hash, step, seen, expected

    def only(self, which: pl.Expr) -> Evidence:
        """The evidence on some of the runs."""
        runs = loading.only(self.runs, which)
        kept = pl.element().is_in(runs["agent"].is_not_null().arg_true().implode())
        return dataclasses.replace(self, runs=runs, shown=self.shown.list.filter(kept))

    def without(self, numbers: pl.Series) -> Evidence:
        """As if no run showed these traits."""
        kept = pl.when(~pl.col("trait").is_in(numbers.implode())).then(self.shown)
        return dataclasses.replace(self, shown=self.traits.select(kept.fill_null([])).to_series())

    def showing(self, numbers: pl.Series) -> Iterator[pl.DataFrame]:
        """The runs that show these traits, for a few traits at a time: trait, row."""
        return showing(self.shown, numbers)

    def rows(self, numbers: pl.Series) -> pl.Series:
        """The runs that show any of these traits, some perhaps twice."""
        return self.shown.gather(numbers).explode()

    def sightings(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Add to each trait and row where the run shows it: step, seen, expected."""
        pairs = pairs.with_columns(hash=self.traits["hash"].gather(pairs["trait"]))
        found = [
            places().join(own, on=["row", "hash"], how="semi")
            for at, (piece, places) in enumerate(self._places)
            if (own := piece.share(pairs)).height or not at
        ]
        return pairs.join(pl.concat(found), on=["row", "hash"], how="left", maintain_order="left").drop(
            "hash"
        )


def gather(data: RunData) -> Evidence:
    shelf, known = Shelf(len(data.pieces)), pl.Series(dtype=pl.UInt64)
    keys, members, compared, places = [], [], [], []
    for piece, (differences, bases), candidates in zip(
        data.pieces, expectations.traits(data), patterns.candidates(data), strict=True
    ):
        shown = pl.concat([traits.of_findings(data, piece), differences, candidates])
        agents = data.runs_of(piece, "agent")["agent"].gather(piece.rows.search_sorted(shown["row"]))
        shown = shown.with_columns(agents).with_columns(hash=hashed(*_KEY))
        groups = shown.select("hash", "row").with_row_index().group_by("hash").agg(pl.first("index"), "row")
        members.append(groups.drop("index"))
        new = groups.drop("row").filter(~pl.col("hash").is_in(known.implode()))
        known = pl.concat([known, new["hash"]])
        keys.append(shelf.put(shown.select("hash", *_KEY)[new["index"]]))
        compared.append(bases.cast({"value": _BASIS}))
        has_place = pl.any_horizontal(pl.col("step", "seen", "expected").is_not_null())
        places.append(
            (piece, shelf.put(shown.select("row", "hash", "step", "seen", "expected").filter(has_place)))
        )
    numbered = pl.concat(each() for each in keys).sort(_KEY).with_row_index("trait")
    bases = data.runs.select("row").join(pl.concat(compared), on="row", how="left", maintain_order="left")
    advice = data.findings.group_by(data.runs["agent"].gather(data.findings["row"]), "check").agg(
        pl.col("advice").mode().min()
    )
    return Evidence(
        data.runs.with_columns(basis=bases["value"]),
        numbered,
        _by_trait(members, numbered),
        {(agent, check): text for agent, check, text in advice.iter_rows()},
        places,
    )


def _by_trait(members: list[pl.DataFrame], numbered: pl.DataFrame) -> pl.Series:
    """Merge the pieces' lists of runs. They are used up, so that at most two copies are held."""
    lists = pl.concat(members, rechunk=True)
    members.clear()
    number = pl.col("hash").replace_strict(numbered["hash"], numbered["trait"], return_dtype=pl.UInt32)
    lists = lists.select("row", trait=number).sort("trait", maintain_order=True)
    return lists.group_by("trait", maintain_order=True).agg(pl.col("row").explode())["row"]
