"""Choose one agent's reasons from its runs' traits, and put first the few that account for most failures.

Each set of runs here is a mask over the agent's runs.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import NormalDist

import polars as pl

from tracekit.explain import expectations, mining
from tracekit.explain.pieces import count
from tracekit.explain.result import Kind
from tracekit.explain.traits import CLEARLY_MORE, Counts, Trait, favours_failure

_RULES_OUT = 3  # successful runs. Fewer say nothing about the runs without an outcome.
_MORE_THAN_PEERS = 4  # Successful runs differ from one another in all that the task leaves free.
_COMMON = 0.2  # of the runs
_RISK = 0.01
_NAMES_MORE = (
    1.2  # A mined pattern names a tool or a value, so it goes before a fixed one that is about as strong.
)
# What a failure accounted for is worth in the order of the reasons: less where the evidence is weaker.
_WORTH = {"pattern": 0.4, "peers": 0.6, "missing-call": 0.5}


@dataclass(eq=False)
class Seen:
    """A trait and the runs that show it."""

    number: int
    trait: Trait
    rows: pl.Series


@dataclass(eq=False)
class Draft:
    trait: Trait
    kind: Kind
    parts: list[Seen]
    among: Counts  # the runs that could have shown it
    check: mining.Check | None = None
    rows: pl.Series = field(init=False)

    def __post_init__(self) -> None:
        self.rows = functools.reduce(operator.or_, (part.rows for part in self.parts))

    @property
    def is_weak(self) -> bool:
        return self.check is not None or (self.kind, self.trait.value) == ("expectation", expectations.PEERS)


@dataclass(frozen=True)
class Outcomes:
    """One agent's runs."""

    rows: pl.Series  # all of them
    failed: pl.Series
    succeeded: pl.Series
    compared: dict[str, pl.Series]  # by where their expected calls came from

    def count(self, rows: pl.Series) -> Counts:
        failed, succeeded = count(rows & self.failed), count(rows & self.succeeded)
        return Counts(failed, succeeded, count(rows) - failed - succeeded)

    def showing(self, parts: Iterable[Seen | Draft]) -> pl.Series:
        """The runs that show any of these."""
        return functools.reduce(operator.or_, (part.rows for part in parts), ~self.rows)


def choose(runs: Outcomes, seen: list[Seen], held: dict[int, mining.Check]) -> tuple[list[Draft], list[Seen]]:
    """The reasons in order, and the findings that are none."""
    everyone = runs.count(runs.rows)
    found = [each for each in seen if each.trait.kind in ("finding", "exit")]
    ruled_out = [each for each in found if not _is_telling(runs.count(each.rows), everyone)]
    drafts = [Draft(each.trait, "finding", [each], everyone) for each in found if each not in ruled_out]
    drafts += _expectations(runs, seen)
    direct = runs.showing(draft for draft in drafts if not draft.is_weak)
    drafts += _patterns(runs, [each for each in seen if each.number in held], held, direct)
    ordered, left = [], runs.failed
    counts = {draft: runs.count(draft.rows) for draft in drafts}
    while drafts:
        best = max(drafts, key=lambda draft: _worth(draft, counts[draft], count(draft.rows & left)))
        drafts.remove(best)
        ordered.append(best)
        left = left & ~best.rows
    return ordered, ruled_out


def _worth(draft: Draft, mine: Counts, adds: int) -> tuple[float, int, int]:
    by_chance = mine.succeeded * draft.among.failed / max(draft.among.succeeded * mine.failed, 1)
    weight = _WORTH.get("pattern" if draft.check else draft.trait.value, _WORTH.get(draft.trait.kind, 1))
    return adds * max(1 - by_chance, 0.1) * weight, mine.failed, mine.total


def _is_telling(mine: Counts, among: Counts, times: float = CLEARLY_MORE) -> bool:
    """Whether it is a reason until shown otherwise: successful runs do not have it about as often."""
    if not mine.succeeded or (mine.succeeded < _RULES_OUT and mine.no_outcome > mine.known):
        return True
    return mine.failed > 0 and bool(
        favours_failure(mine.failed, among.failed, mine.succeeded, among.succeeded, times)
    )


def _is_significant(mine: Counts, among: Counts, risk: float) -> bool:
    if not 0 < mine.known < among.known:
        return False
    rate = among.failed / among.known
    spread = math.sqrt(mine.known * (1 - mine.known / among.known) * rate * (1 - rate))
    return mine.failed - mine.known * rate - 0.5 > spread * NormalDist().inv_cdf(1 - risk)


def _expectations(runs: Outcomes, seen: list[Seen]) -> Iterator[Draft]:
    """One reason for each kind of difference."""
    for basis, rows in runs.compared.items():
        among, times = runs.count(rows), _MORE_THAN_PEERS if basis == expectations.PEERS else CLEARLY_MORE
        for kind in expectations.KINDS:
            parts = [each for each in seen if (each.trait.kind, each.trait.value) == (kind, basis)]
            if parts and (kept := _without_noise(runs, parts, among, times)):
                yield Draft(Trait(kind, value=basis), "expectation", kept, among)


def _without_noise(runs: Outcomes, parts: list[Seen], among: Counts, times: float) -> list[Seen]:
    """Leave out the tools and arguments in which successful runs differ too.

    Picking rare parts one by one, by their outcomes, would make a reason out of chance. They stand or fall together.
    """
    kept, rare = [], []
    for part in parts:
        mine = runs.count(part.rows)
        is_common = mine.total >= max(_COMMON * among.total, _RULES_OUT)
        is_clear = _is_significant(mine, among, _RISK if is_common else _RISK / len(parts))
        if _is_telling(mine, among, times) and (is_clear or (is_common and not mine.succeeded)):
            kept.append(part)
        elif not is_common or len(parts) == 1:
            rare.append(part)
    rest = runs.count(runs.showing(rare))
    holds = _is_telling(rest, among, times) and (
        rest.succeeded < _RULES_OUT or _is_significant(rest, among, _RISK)
    )
    return kept + rare * holds


def _patterns(
    runs: Outcomes, seen: list[Seen], held: dict[int, mining.Check], direct: pl.Series
) -> Iterator[Draft]:
    """The patterns that do not just restate a stronger one, or blur a finding or an expectation."""
    known, covered, everyone = runs.failed | runs.succeeded, ~runs.rows, runs.count(runs.rows)
    totals = {"all_failed": everyone.failed, "all_runs": everyone.known}

    def strength(each: Seen) -> float:
        mine = runs.count(each.rows)
        excess = mine.failed / everyone.failed - mine.succeeded / everyone.succeeded
        return excess if held[each.number].how == "fixed" else excess * _NAMES_MORE

    for each in sorted(seen, key=strength, reverse=True):
        rows, left = known & each.rows, known & ~direct & ~covered
        # Where the other reasons leave off, its runs must still fail more. A version or a tag is of
        # interest either way, since it says where the other reasons occur.
        holds = _is_telling(runs.count(rows & left), runs.count(left))
        if (holds or each.trait.kind == "setting") and mining.adds_to(covered, rows, runs.failed, totals):
            covered |= rows
            kind: Kind = "finding" if each.trait.kind == "hint" else "pattern"
            yield Draft(each.trait, kind, [each], everyone, held[each.number])
