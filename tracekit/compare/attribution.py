"""Attribute a change to the mix of traffic, to one slice of it, or to the day it began.

Rows have a `value`, a `cluster`, `is_now`, a `day`, and a column for each way to slice them.
"""

from __future__ import annotations

from datetime import date, timedelta

import polars as pl

from tracekit.compare import shifts
from tracekit.compare.shifts import Shift

_MOST_OF_IT = 0.7
_MOST_SLICES = 50
_CLEAR = 0.001  # Many slices are tried.


def _slices(rows: pl.DataFrame, key: str, shift: Shift) -> pl.DataFrame:
    now, value = pl.col("is_now"), pl.col("value")
    return (
        rows.group_by(slice=key)
        .agg(
            weight=now.sum() / shift.runs_now,
            weight_before=(~now).sum() / shift.runs_before,
            now=value.filter(now).mean(),
            before=value.filter(~now).mean().fill_null(shift.before),
        )
        .sort("slice")
    )


def usable(rows: pl.DataFrame, keys: list[str]) -> list[str]:
    return [key for key in keys if 1 < rows[key].n_unique() <= _MOST_SLICES]


def mix(rows: pl.DataFrame, keys: list[str], shift: Shift, is_share: bool) -> tuple[str, str | None] | None:
    """The slice whose growth or decline explains the change, if the slices themselves behave as before."""
    gap = shift.now - shift.before
    for key in usable(rows, keys):
        level = pl.col("before")
        if key == "agent" and not is_share:  # A new agent's work has its own price and pace.
            level = pl.when(weight_before=0).then("now").otherwise(level)
        moved = (pl.col("weight") - pl.col("weight_before")) * (level - shift.before) / gap
        slices = _slices(rows, key, shift).with_columns(moved=moved)
        if float(slices["moved"].sum()) < _MOST_OF_IT:
            continue
        within = (shifts.measure(each, is_share) for each in rows.partition_by(key))
        if not any(
            each
            and each.is_large
            and each.p is not None
            and each.p < _CLEAR
            and (each.now - each.before) * gap > 0
            for each in within
        ):
            return key, slices.filter(pl.col("weight") > pl.col("weight_before")).sort("moved")["slice"][-1]
    return None


def concentrations(
    rows: pl.DataFrame, keys: list[str], shift: Shift, is_share: bool
) -> list[tuple[str, str]]:
    """Slices that hold most of the change and clearly differ from the rest, or that have just taken over."""
    found = []
    for key in usable(rows, keys):
        part = pl.col("weight") * (pl.col("now") - pl.col("before")) / (shift.now - shift.before)
        for row in (
            _slices(rows, key, shift).drop_nulls("slice").filter(part >= _MOST_OF_IT).iter_rows(named=True)
        ):
            apart = shifts.measure(
                rows.filter("is_now").with_columns(is_now=pl.col(key).eq_missing(row["slice"])), is_share
            )
            is_new = row["weight_before"] < 0.05 and row["weight"] > 0.5
            if is_new or (apart and apart.p is not None and apart.p < _CLEAR):
                found.append((key, row["slice"]))
    return found


def first_day(rows: pl.DataFrame, shift: Shift) -> date | None:
    """The day that best splits the runs into an old level and a new one, from a week before the period on."""
    days = (
        rows.drop_nulls("day")
        .group_by("day")
        .agg(pl.col("value").sum(), pl.col("is_now").any(), n=pl.len())
        .sort("day")
    )
    value, n = (pl.col(name).cum_sum(reverse=True) for name in ("value", "n"))
    rest = pl.col("n").sum() - n
    score = (value / n - (pl.col("value").sum() - value) / rest) * (n.cast(pl.Float64) * rest).sqrt()
    candidates = days.with_columns(score=score * (1 if shift.now > shift.before else -1)).filter(
        rest > 0, pl.col("day") >= pl.col("day").filter("is_now").min() - timedelta(days=7)
    )
    return candidates.sort("score")["day"][-1] if candidates.height else None
