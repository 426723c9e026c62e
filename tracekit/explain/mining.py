"""Find the traits that go with failure, and keep those that hold on tasks that they were not found on.

The tasks are split in two. Each half proposes a few patterns and the other tests them, so that the thousands
of traits that were tried do not count against the test.
"""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import polars as pl

from tracekit.explain import patterns
from tracekit.explain.traits import favours_failure

FEWEST_OF_EACH = 10  # failed and successful runs, for patterns to be sought
# The chance of a false pattern that each half may take, shared out among its proposals, best first.
_RISK = 0.025
_RISK_OF_FIXED = 0.01
_SHARES = (0.5, 0.2, 0.1, 0.1, 0.1)
_CONSIDERED = 40
_PROPOSED_FROM = 1.5  # standard errors
_FEWEST_UNITS = 3
_LEAST_SHARE = 0.03  # of the failed runs
_LEAST_ODDS = 2


class Check(NamedTuple):
    """How a pattern did on the runs that it was not found on."""

    failed: int
    runs: int
    other_failed: int
    other_runs: int
    how: Literal["fixed", "mined", "mined without findings"]

    @classmethod
    def of(cls, test: dict[str, Any], how: Any) -> Check:
        failed, runs = test["failed"], test["runs"]
        return cls(failed, runs, test["all_failed"] - failed, test["all_runs"] - runs, how)


def confirmed(shown: pl.DataFrame, runs: pl.DataFrame) -> dict[int, Check]:
    """`shown` has the columns row, trait and kind; `runs` has row, agent, unit, fold and success."""
    known = runs.select(
        "row", "agent", "unit", half=pl.col("fold") % 2, failed=~pl.col("success")
    ).drop_nulls()
    known = _with_enough(known).with_columns(pl.col("unit").rank("dense"))
    if known.is_empty():
        return {}
    fixed, mined = (shown.filter(pl.col("kind").is_in(kinds)) for kinds in (patterns.FIXED, patterns.MINED))
    found = _fixed(fixed, known) | _mined(mined, known, "mined")
    # Failures that a check explains can crowd out a pattern behind the others, so those are searched alone too.
    flagged = known.join(shown.filter(pl.col("kind").is_in(["finding", "exit"])), on="row", how="semi")
    rest = known.join(flagged, on="agent", how="semi").join(flagged, on="row", how="anti")
    return _mined(mined, _with_enough(rest), "mined without findings") | found


def _with_enough(known: pl.DataFrame) -> pl.DataFrame:
    failed = pl.col("failed")
    return known.filter((pl.min_horizontal(failed.sum(), (~failed).sum()) >= FEWEST_OF_EACH).over("agent"))


def _fixed(shown: pl.DataFrame, known: pl.DataFrame) -> dict[int, Check]:
    """These few were chosen before the runs were seen, so all the runs can test them."""
    in_both = _scores(shown, known).filter(pl.col("excess") > 0).filter(pl.len().over("trait") == 2)
    tests = _scores(shown, known.with_columns(half=0)).join(in_both, on="trait", how="semi")
    passed = tests.filter("is_large", pl.col("z") >= NormalDist().inv_cdf(1 - _RISK_OF_FIXED))
    return {test["trait"]: Check.of(test, "fixed") for test in passed.iter_rows(named=True)}


def _mined(shown: pl.DataFrame, known: pl.DataFrame, how: str) -> dict[int, Check]:
    scores = _scores(shown, known)
    simplicity = pl.col("kind").replace_strict(
        patterns.MINED, range(len(patterns.MINED)), return_dtype=pl.Int8
    )
    best = (
        scores.filter("is_large", pl.col("z") >= _PROPOSED_FROM)
        .join(shown.unique("trait").select("trait", simplicity=simplicity), on="trait")
        .sort(pl.col("promise").round(6), "simplicity", "trait", descending=[True, False, False])
        .filter(pl.int_range(pl.len()).over("agent", "half") < _CONSIDERED)
    )
    tests = {
        (row["trait"], row["half"]): row
        for row in scores.join(best, on="trait", how="semi").iter_rows(named=True)
    }
    members = (
        shown.join(best, on="trait", how="semi").join(known, on="row").group_by("trait", "half").agg("row")
    )
    best = best.join(members, on=["trait", "half"], maintain_order="left")
    failures = set(known.filter("failed")["row"])
    found: dict[int, Check] = {}
    for (_, half), proposals in best.sort("half", maintain_order=True).group_by(
        "agent", "half", maintain_order=True
    ):
        risk = 0.0
        for share, trait in zip(_SHARES, _distinct(proposals, failures), strict=False):
            risk += _RISK * share
            test = tests.get((trait, 1 - half))
            if test and test["is_large"] and test["z"] >= NormalDist().inv_cdf(1 - risk):
                found.setdefault(trait, Check.of(test, how))
            else:
                risk = 0.0  # A pattern that holds passes its share on to the next.
    return found


def _scores(shown: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """For each trait in each half, its excess of failures in standard errors.

    Runs of one task fail together, so the error is that of sums over tasks, but never less than that of independent runs.
    That is cautious about strong patterns, which suits a test (`z`). To order proposals, `promise` takes the error from
    how alike the outcomes of one task are in general.
    """
    failed, excess, size, total = pl.col("failed"), pl.col("excess"), pl.col("runs"), pl.col("all_runs")
    known = known.with_columns(excess=failed - failed.mean().over("agent", "half"))
    units = (
        known.group_by("agent", "half", "unit")
        .agg(
            failed.sum(),
            pl.len(),
            row=pl.col("row"),
            failures=failed,
            excesses=excess,
            unit_excess=excess.sum(),
        )
        .with_row_index("group")
    )
    halves = units.group_by("agent", "half").agg(
        all_failed=failed.sum().cast(pl.Int64),
        all_runs=pl.col("len").sum().cast(pl.Int64),
        all_pairs=(pl.col("len").cast(pl.Float64) ** 2).sum(),
        all_squares=(pl.col("unit_excess") ** 2).sum(),
    )
    rows = units.select("group", "row", failed="failures", excess="excesses").explode(
        "row", "failed", "excess"
    )
    sums = (
        shown.select("row", "trait")
        .join(rows, on="row")
        .group_by("trait", "group")
        .agg(failed.sum(), excess.sum(), runs=pl.len())
        .join(units.select("group", "agent", "half", "len", "unit_excess"), on="group")
        .group_by("trait", "half")
        .agg(
            pl.col("agent").first(),
            pl.col("failed", "runs").sum().cast(pl.Int64),
            excess.sum(),
            units=pl.len(),
            pairs=(size.cast(pl.Float64) ** 2).sum(),
            overlaps=(size.cast(pl.Float64) * pl.col("len")).sum(),
            squares=(excess**2).sum(),
            products=(excess * pl.col("unit_excess")).sum(),
        )
        .join(halves, on=["agent", "half"])
    )
    share, all_failed = size / total, pl.col("all_failed")
    rate = all_failed / total
    by_task = pl.col("squares") - 2 * share * pl.col("products") + share**2 * pl.col("all_squares")
    by_run = total * share * (1 - share) * rate * (1 - rate)
    alike = (pl.col("all_squares") / (rate * (1 - rate)) - total) / (pl.col("all_pairs") - total + 1e-9)
    clumped = pl.col("pairs") - 2 * share * pl.col("overlaps") + share**2 * pl.col("all_pairs")
    by_chance = by_run + alike.clip(0, 1) * (clumped * rate * (1 - rate) - by_run)
    succeeded, all_succeeded = size - failed, total - all_failed
    return sums.with_columns(
        z=((excess - 0.5) / pl.max_horizontal(by_task, by_run, 1e-9).sqrt()),
        promise=(excess / pl.max_horizontal(by_chance, 1e-9).sqrt()).fill_nan(0),
        is_large=(pl.col("units") >= _FEWEST_UNITS)
        & (failed >= _LEAST_SHARE * all_failed)
        & favours_failure(failed, all_failed, succeeded, all_succeeded)
        & (failed * (all_succeeded - succeeded) >= _LEAST_ODDS * succeeded * (all_failed - failed)),
    )


def _distinct(proposals: pl.DataFrame, failures: set[int]) -> Iterator[int]:
    """The proposals, without those that only restate better ones."""
    covered: set[int] = set()
    for each in proposals.iter_rows(named=True):
        if adds_to(covered, set(each["row"]), failures, each):
            covered.update(each["row"])
            yield each["trait"]


def adds_to(covered: set[int], rows: set[int], failures: set[int], totals: dict[str, Any]) -> bool:
    """Whether a pattern still goes with failure among the runs that other patterns leave over."""
    new = rows - covered
    failed, all_failed = len(new & failures), totals["all_failed"] - len(covered & failures)
    all_succeeded = totals["all_runs"] - len(covered) - all_failed
    return failed >= max(_FEWEST_UNITS, len(rows & failures) / 3) and bool(
        favours_failure(failed, all_failed, len(new) - failed, all_succeeded)
    )
