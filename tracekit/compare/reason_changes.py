"""Which failure reasons each variant removes or adds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from msgspec.structs import replace

from tracekit.compare import measures, reason_candidates, stats
from tracekit.compare.error_changes import Rise
from tracekit.compare.measures import Match
from tracekit.compare.reason_candidates import Candidate
from tracekit.compare.results import Change, PartChange, ReasonChange, ReasonChanges
from tracekit.compare.stats import Difference
from tracekit.core.formatting import listed
from tracekit.explain.wording import Quoting

_FEWEST_UNITS = 6  # Five tasks all move the same way by chance one time in 16.
_RESTATES = 0.75  # of a pattern's failed runs, if other reasons that moved the same way have them too


@dataclass
class _Test:
    candidate: Candidate
    difference: Difference
    is_tested: bool  # Those too rare to ever be significant do not count against the others.
    parts: list[_Test]

    @property
    def direction(self) -> int:
        if not (self.is_tested and self.difference.is_shown):
            return 0
        return 1 if self.difference.difference > 0 else -1


def compare(matches: Sequence[Match], rises: Sequence[list[Rise]], quoting: Quoting) -> list[ReasonChanges]:
    """One result for each match. The tests of all are corrected together."""
    found = []
    for match in matches:
        uses_outcomes = all(
            2 * arm.runs["success"].count() >= arm.runs.height for arm in (match.before, match.after)
        )
        evidence = reason_candidates.gather(match, uses_outcomes)
        candidates = list(reason_candidates.candidates(evidence, quoting, uses_outcomes))
        explained = pl.Series([row for each in candidates for row in each.counted], dtype=pl.UInt32)
        failed = evidence.runs.filter(~pl.col("success"))
        rest = failed.select("part", is_counted=~pl.col("row").is_in(explained.implode()))
        tests = [test for each in candidates if (test := _test(each, match.paired))]
        tests = [test for test in tests if not _follows_other_failures(test, match.paired)]
        found.append((tests, measures.counts(rest) if uses_outcomes else None))
    every = [each for tests, _ in found for test in tests for each in (test, *test.parts)]
    stats.adjust([test.difference for test in every if test.is_tested])
    return [
        ReasonChanges(
            counts="failed runs" if rest else "runs",
            reasons=sorted(_with_rises(list(_changes(tests, quoting)), risen), key=_order),
            baseline_unexplained=rest and rest[0],
            variant_unexplained=rest and rest[1],
        )
        for (tests, rest), risen in zip(found, rises, strict=True)
    ]


def _with_rises(changes: list[ReasonChange], rises: list[Rise]) -> list[ReasonChange]:
    """An error that decides against the variant gets the decision's counts and test, so that the two agree.

    The test of a reason can miss it: that one has only the failed runs, and is one of many more.
    """
    for rise in rises:
        own = [each for each in changes if rise.check and each.check == rise.check]
        unclear = [each for each in own if each.change == "unclear"]
        if not unclear or any(each.change in ("added", "more") for each in own):
            continue
        main = max(unclear, key=lambda each: each.difference.difference)
        changes = [each for each in changes if each not in unclear]
        changes.append(
            replace(
                main,
                agent=listed(sorted({each.agent for each in own})),
                change="more" if rise.baseline.runs else "added",
                baseline=rise.baseline,
                variant=rise.variant,
                difference=rise.difference,
                is_weak=False,
                example_run=rise.example_run,
                counts_all_runs=True,
            )
        )
    return changes


def _test(candidate: Candidate, is_paired: bool) -> _Test | None:
    found = measures.share_difference(candidate.runs, "is_counted", is_paired)
    if not found:
        return None
    difference, units = found
    parts = [test for part in candidate.parts if (test := _test(part, is_paired))]
    for part in parts:
        part.is_tested &= len(parts) > 1
    return _Test(candidate, difference, units >= _FEWEST_UNITS, parts)


def _follows_other_failures(test: _Test, is_paired: bool) -> bool:
    """If failures fall for any cause, so do the failures with a pattern that is as common and as telling as ever."""
    runs = test.candidate.runs
    if test.candidate.reason.kind != "pattern" or test.difference.p >= stats.ALPHA:
        return False
    if reason_candidates.sides_where_it_holds(runs) == {int(test.difference.difference > 0)}:
        return False
    moved = measures.share_difference(runs, "shows", is_paired)
    return not moved or moved[0].p >= stats.ALPHA or moved[0].difference * test.difference.difference < 0


def _changes(tests: list[_Test], quoting: Quoting) -> Iterator[ReasonChange]:
    covered: dict[int, set[int]] = {-1: set(), 0: set(), 1: set()}
    # Patterns come last, and the largest change first among them.
    for test in sorted(tests, key=lambda t: (t.candidate.reason.kind == "pattern", t.difference.p)):
        rows, direction = test.candidate.counted, test.direction
        is_restated = len(rows & covered[direction]) >= _RESTATES * len(rows)
        if test.candidate.reason.kind == "pattern" and direction and is_restated:
            continue
        covered[direction] |= rows
        yield _change(test, quoting)
        # One tool can get worse while the others get better.
        yield from (_change(part, quoting) for part in test.parts if part.direction not in (0, direction))


def _change(test: _Test, quoting: Quoting) -> ReasonChange:
    candidate, reason = test.candidate, test.candidate.reason
    before, after = measures.counts(candidate.runs)
    names: dict[int, Change] = {
        -1: "fewer" if after.runs else "removed",
        0: "unclear",
        1: "more" if before.runs else "added",
    }
    is_rising = test.difference.difference > 0
    parts = sorted(test.parts, key=lambda part: part.difference.difference, reverse=is_rising)
    shown = candidate.runs.filter("is_counted").sort(pl.col("part") != int(is_rising), "run_id")
    return ReasonChange(
        id=candidate.id,
        agent=quoting.name(candidate.agent),
        kind=reason.kind,
        # A value may look like a secret only next to its argument's name.
        title=quoting.name(reason.title + f": {candidate.name}" * bool(candidate.name)),
        change=names[test.direction],
        baseline=before,
        variant=after,
        difference=test.difference,
        parts=[
            PartChange(part.candidate.name, *measures.counts(part.candidate.runs))
            for part in parts
            if part.candidate.counted
        ],
        is_weak=reason.caveat is not None,
        advice=quoting.name(reason.advice),
        example_run=shown["run_id"][0],
        check=reason.check,
    )


def _order(each: ReasonChange) -> tuple[bool, bool, float, str]:
    """The largest changes, then the commonest of the rest, with the weaker evidence last."""
    found = each.difference
    is_unclear = each.change == "unclear"
    size = found.baseline + found.variant if is_unclear else abs(found.difference)
    return is_unclear, is_unclear and each.kind == "pattern", -round(size, 9), each.id
