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
from tracekit.explain.pieces import count, hashed, mask, showing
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


def confirmed(kinds: pl.Series, shown: pl.Series, runs: pl.DataFrame) -> dict[int, Check]:
    """For each trait, `kinds` has its kind and `shown` its runs' positions. `runs` has agent, unit, fold and success.

    Below, `known` keeps every run in its position, and `failed` is null for those that do not count.
    """
    known = _with_enough(
        runs.select(
            pl.col("agent").hash(),
            unit=hashed("agent", "unit"),
            half=pl.col("fold") % 2,
            failed=~pl.col("success"),
        )
    )
    found = _fixed(kinds, shown, known) | _mined(kinds, shown, known, "mined")
    # Failures that a check explains can crowd out a pattern behind the others, so those are searched alone too.
    flagged = mask(runs.height, shown.filter(kinds.is_in(["finding", "exit"])).explode())
    is_left = ~pl.col("flagged") & (pl.col("flagged") & pl.col("failed").is_not_null()).any().over("agent")
    rest = known.with_columns(flagged=flagged).with_columns(failed=pl.when(is_left).then("failed"))
    rest = _with_enough(rest.drop("flagged"))
    return _mined(kinds, shown, rest, "mined without findings") | found


def _with_enough(known: pl.DataFrame) -> pl.DataFrame:
    failed = pl.col("failed")
    enough = (pl.min_horizontal(failed.sum(), (~failed).sum()) >= FEWEST_OF_EACH).over("agent")
    return known.with_columns(failed=pl.when(enough).then(failed))


def _fixed(kinds: pl.Series, shown: pl.Series, known: pl.DataFrame) -> dict[int, Check]:
    """These few were chosen before the runs were seen, so all the runs can test them."""
    if not known["failed"].count():
        return {}
    numbers = kinds.is_in(patterns.FIXED).arg_true()
    tests = _scores(shown, numbers, known.with_columns(half=pl.lit(0, pl.Int8)), pl.col("is_large"))
    passed = tests.filter(pl.col("z") >= NormalDist().inv_cdf(1 - _RISK_OF_FIXED))
    if passed.height:
        halves = _scores(shown, passed["trait"], known, pl.col("excess") > 0)
        passed = passed.join(halves.filter(pl.len().over("trait") == 2), on="trait", how="semi")
    return {test["trait"]: Check.of(test, "fixed") for test in passed.iter_rows(named=True)}


def _mined(kinds: pl.Series, shown: pl.Series, known: pl.DataFrame, how: str) -> dict[int, Check]:
    if not known["failed"].count():
        return {}
    scores = _scores(shown, kinds.is_in(patterns.MINED).arg_true(), known, pl.col("is_large"))
    simplicity = kinds.gather(scores["trait"]).replace_strict(
        patterns.MINED, range(len(patterns.MINED)), return_dtype=pl.Int8
    )
    best = (
        scores.with_columns(simplicity=simplicity)
        .filter(pl.col("z") >= _PROPOSED_FROM)
        .sort(pl.col("promise").round(6), "simplicity", "trait", descending=[True, False, False])
        .filter(pl.int_range(pl.len()).over("agent", "half") < _CONSIDERED)
    )
    tests = {
        (row["trait"], row["half"]): row
        for row in scores.join(best, on="trait", how="semi").iter_rows(named=True)
    }
    failures = known["failed"].fill_null(False)
    halves = [known["failed"].is_not_null() & (known["half"] == half) for half in (0, 1)]
    found: dict[int, Check] = {}
    for (_, half), proposals in best.sort("half", maintain_order=True).group_by(
        "agent", "half", maintain_order=True
    ):
        risk = 0.0
        for share, trait in zip(_SHARES, _distinct(proposals, shown, halves[half], failures), strict=False):
            risk += _RISK * share
            test = tests.get((trait, 1 - half))
            if test and test["z"] >= NormalDist().inv_cdf(1 - risk):
                found.setdefault(trait, Check.of(test, how))
            else:
                risk = 0.0  # A pattern that holds passes its share on to the next.
    return found


def _scores(shown: pl.Series, numbers: pl.Series, known: pl.DataFrame, wanted: pl.Expr) -> pl.DataFrame:
    """For each of these traits in each half, its excess of failures in standard errors, if it is `wanted`."""
    failed, excess = pl.col("failed"), pl.col("excess")
    known = known.with_columns(excess=failed - failed.mean().over("agent", "half"))
    known = known.with_columns(len=failed.count().over("unit"), unit_excess=excess.sum().over("unit"))
    halves = known.group_by("agent", "half").agg(
        all_failed=failed.sum().cast(pl.Int64),
        all_runs=failed.count().cast(pl.Int64),
        all_pairs=(pl.col("len").cast(pl.Float64) * failed.is_not_null()).sum(),
        all_squares=(excess * pl.col("unit_excess")).sum(),
    )
    sums = (_sums(known[each["row"]].with_columns(each["trait"])) for each in showing(shown, numbers))
    return pl.concat(_scored(each.join(halves, on=["agent", "half"])).filter(wanted) for each in sums)


def _sums(rows: pl.DataFrame) -> pl.DataFrame:
    """Sum the runs that show each trait by unit, and then by half."""
    failed, excess, size = pl.col("failed"), pl.col("excess"), pl.col("runs")
    units = (
        rows.drop_nulls("failed")
        .group_by("trait", "unit")
        .agg(pl.col("agent", "half", "len", "unit_excess").first(), failed.sum(), excess.sum(), runs=pl.len())
    )
    return units.group_by("trait", "half").agg(
        pl.col("agent").first(),
        pl.col("failed", "runs").sum().cast(pl.Int64),
        excess.sum(),
        units=pl.len(),
        pairs=(size.cast(pl.Float64) ** 2).sum(),
        overlaps=(size.cast(pl.Float64) * pl.col("len")).sum(),
        squares=(excess**2).sum(),
        products=(excess * pl.col("unit_excess")).sum(),
    )


def _scored(sums: pl.DataFrame) -> pl.DataFrame:
    """Add z, promise and is_large.

    Runs of one task fail together, so the error is that of sums over tasks, but never less than that of independent runs.
    That is cautious about strong patterns, which suits a test (`z`). To order proposals, `promise` takes the error from
    how alike the outcomes of one task are in general.
    """
    failed, excess, size, total = pl.col("failed"), pl.col("excess"), pl.col("runs"), pl.col("all_runs")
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


def _distinct(
    proposals: pl.DataFrame, shown: pl.Series, among: pl.Series, failures: pl.Series
) -> Iterator[int]:
    """The proposals, without those that only restate better ones."""
    covered = among & ~among
    for each in proposals.iter_rows(named=True):
        rows = mask(len(among), shown[each["trait"]]) & among
        if adds_to(covered, rows, failures, each):
            covered |= rows
            yield each["trait"]


def adds_to(covered: pl.Series, rows: pl.Series, failures: pl.Series, totals: dict[str, Any]) -> bool:
    """Whether a pattern still goes with failure among the runs that other patterns leave over. Takes masks."""
    new = rows & ~covered
    failed, all_failed = count(new & failures), totals["all_failed"] - count(covered & failures)
    all_succeeded = totals["all_runs"] - count(covered) - all_failed
    return failed >= max(_FEWEST_UNITS, count(rows & failures) / 3) and bool(
        favours_failure(failed, all_failed, count(new) - failed, all_succeeded)
    )
