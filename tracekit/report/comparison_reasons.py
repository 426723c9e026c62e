"""Lay out the failure reasons that a variant removes or adds."""

from __future__ import annotations

from collections.abc import Iterator

from tracekit.compare.results import Count, Pair, ReasonChange, ReasonChanges
from tracekit.core.formatting import clip, listed, percent, plural
from tracekit.report.document import Block, Items, Line, Strong, Text

_LABELS = {"added": "Added", "more": "More often", "removed": "Removed", "fewer": "Less often"}
_RISING, _FALLING = ("added", "more"), ("removed", "fewer")
_SHOWN, _UNCLEAR_SHOWN, _PARTS_SHOWN = 4, 3, 2  # `_SHOWN` is for each direction.


def blocks(pair: Pair) -> Iterator[Block]:
    found = pair.failure_reasons
    a, b = clip(pair.baseline, 60), clip(pair.variant, 60)
    rising, falling, unclear = (
        [each for each in found.reasons if each.change in changes]
        for changes in (_RISING, _FALLING, ("unclear",))
    )
    rising.sort(key=lambda each: not each.counts_all_runs)  # The decision rests on these.
    shown = [*rising[:_SHOWN], *falling[:_SHOWN]]
    # A reason that changed for one of its tools is not also listed as unchanged.
    changed = {(each.agent, each.title.partition(": ")[0]) for each in shown}
    unclear = [each for each in unclear if (each.agent, each.title) not in changed]
    # Nor is an error that has tripped a gate, however few runs have it.
    if any((each.gate, each.status) == ("new-errors", "tripped") for each in pair.gates):
        unclear = [each for each in unclear if each.check not in {error.check for error in pair.errors.new}]
    names_agents = len({each.agent for each in found.reasons}) > 1

    def title(each: ReasonChange) -> str:
        return each.title + f" (agent {clip(each.agent, 40)})" * names_agents

    if found.counts == "failed runs":
        noun, counted = "failure reason", "Counts are of the runs that failed this way"
    else:
        noun, counted = (
            "problem",
            "Too few runs have an outcome, so those counted are not known to have failed",
        )
    totals = {(each.baseline.of, each.variant.of) for each in (*shown, *unclear[:_UNCLEAR_SHOWN])}
    counted += "; totals leave out runs that could not be checked for it" * (len(totals) > 1) + "."
    notes = []
    if shown:
        yield Text(f"{noun.capitalize()}s that changed from {a} to {b}. {counted}")
        yield Items([list(_lines(each, title(each))) for each in shown])
        if left := len(rising) + len(falling) - len(shown):
            notes.append(f"--json has {plural(left, 'more change')}.")
    if unclear:
        listing = "; ".join(
            f"{title(x)} ({_from_to(x.baseline, x.variant)})" for x in unclear[:_UNCLEAR_SHOWN]
        )
        listing += f"; and {len(unclear) - _UNCLEAR_SHOWN:,} more" * (len(unclear) > _UNCLEAR_SHOWN)
        notes.append(
            f"No clear change, allowing for the number of {noun}s tested: {listing}."
            if shown
            else f"No {noun} clearly changed from {a} to {b}: {listing}. {counted}"
        )
    if text := " ".join([*notes, *_unexplained(found, a, b)]):
        yield Text(text, "quiet")


def _unexplained(found: ReasonChanges, a: str, b: str) -> Iterator[str]:
    before, after = found.baseline_unexplained, found.variant_unexplained
    if not (before and after and before.runs + after.runs):
        return
    if (before.runs, after.runs) == (before.of, after.of):
        yield f"No failure reason was found: {plural(before.of, 'run')} failed in {a}, and {after.of:,} in {b}."
    else:
        sides = [
            f"{each.runs:,} of the {plural(each.of, 'failed run')} of {name}"
            for each, name in ((before, a), (after, b))
            if each.runs
        ]
        yield f"No reason was found for {' and '.join(sides)}."


def _from_to(before: Count, after: Count) -> str:
    total = f" of {before.of:,}" * (before.of != after.of)
    return f"{before.runs:,}{total} → {after.runs:,} of {plural(after.of, 'run')}"


def _share(side: Count) -> str:
    return f"{side.runs:,} of {plural(side.of, 'run')}" + f" ({percent(side.runs / side.of)})" * bool(
        side.runs
    )


def _lines(each: ReasonChange, title: str) -> Iterator[Line]:
    yield [
        Strong(f"{_LABELS[each.change]}:"),
        f" {title}, from {_share(each.baseline)} to {_share(each.variant)}.",
    ]
    sign = 1 if each.change in _RISING else -1
    parts = [
        f"{part.name} ({part.baseline.runs:,} → {part.variant.runs:,})"
        for part in each.parts[:_PARTS_SHOWN]
        if sign * (part.variant.runs * part.baseline.of - part.baseline.runs * part.variant.of) > 0
    ]
    details = [f"{'Most of all in' if len(each.parts) > 1 else 'In'} {listed(parts)}."] if parts else []
    if each.counts_all_runs:
        details.append("This is an error, so every run with it counts, failed or not.")
    if each.is_weak:
        details.append(
            "Weaker evidence: no expected calls are recorded."
            if each.kind == "expectation"
            else "This goes with failure, but may not be its cause."
        )
    yield " ".join([*details, f"Example: run {each.example_run[:12]}."])
