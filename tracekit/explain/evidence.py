"""Every trait of every run, numbered."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import polars as pl

from tracekit.explain import expectations, patterns, traits
from tracekit.explain.loading import RunData


@dataclass(frozen=True)
class Evidence:
    runs: pl.DataFrame
    traits: pl.DataFrame  # trait (its number and position), agent, and the columns of `Trait`
    shown: pl.DataFrame  # row, trait, kind, step, seen, expected
    compared: pl.DataFrame  # row, value: the runs that have expected calls, and where those came from
    advice: dict[tuple[str, str], str]  # by agent and check

    def only(self, which: pl.Expr) -> Evidence:
        """The evidence on some of the runs."""
        runs = self.runs.filter(which)
        shown, compared = (
            rows.join(runs, on="row", how="semi", maintain_order="left")
            for rows in (self.shown, self.compared)
        )
        return dataclasses.replace(self, runs=runs, shown=shown, compared=compared)


def gather(data: RunData) -> Evidence:
    differences, compared = expectations.traits(data)
    shown = pl.concat([traits.of_findings(data), differences, patterns.candidates(data)])
    key = ["agent", *traits.KEY]
    # A hash stands for the five strings, which makes the grouping and the join several times quicker.
    shown = shown.with_columns(agent=data.runs["agent"].gather(shown["row"])).with_columns(
        hash=pl.struct(key).hash()
    )
    numbered = (
        shown.filter(pl.col("hash").is_first_distinct())
        .select("hash", *key)
        .sort(key)
        .with_row_index("trait")
    )
    number = pl.col("hash").replace_strict(numbered["hash"], numbered["trait"], return_dtype=pl.UInt32)
    advice = data.findings.group_by(data.runs["agent"].gather(data.findings["row"]), "check").agg(
        pl.col("advice").mode().min()
    )
    return Evidence(
        data.runs,
        numbered.drop("hash"),
        shown.select("row", number.alias("trait"), "kind", "step", "seen", "expected"),
        compared,
        {(agent, check): text for agent, check, text in advice.iter_rows()},
    )
