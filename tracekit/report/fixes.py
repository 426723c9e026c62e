"""Choose the few things to fix first, from the reasons for failure and the findings."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tracekit.compare.changes import Change
from tracekit.report.entries import Entry
from tracekit.report.failures import SAME, Cause, Failures

FIXES = 3


@dataclass(frozen=True)
class Fix:
    """A reason for failure, a finding, or one thing that is both."""

    agent: str | None
    title: str
    status: str | None
    cause: Cause | None = None
    entry: Entry | None = None
    growth: Change | None = None  # the rise of its reason, where no finding's rise says the same

    @property
    def is_regression(self) -> bool:
        return bool(self.growth or (self.entry and self.entry.is_regression))

    def to_dict(self) -> dict[str, Any]:
        return {
            "agent": self.agent,
            "title": self.title,
            "status": self.status,
            "reason": self.cause and self.cause.reason.id,
            "checks": self.entry.checks if self.entry else [],
        }


def choose(entries: Sequence[Entry], failures: Failures | None) -> list[Fix]:
    """What got worse, then reasons and errors by the runs that they harmed, then warnings."""
    causes = list(failures.causes.values()) if failures else []
    rises = {e.agent: e for e in entries if not e.checks and e.changes[0].signal == "failures"}
    own = {cause.reason.id: _of_cause(cause, rises) for cause in causes}
    top = failures.top(2 * FIXES) if failures else []
    sizes = itertools.accumulate((cause.reason.adds for cause in top), min)  # so that they keep their order
    ranked = [(size, own[cause.reason.id]) for size, cause in zip(sizes, top, strict=True)]
    ranked += [(cause.reason.adds, own[cause.reason.id]) for cause in causes if own[cause.reason.id].growth]
    for entry in entries:
        if entry.severity != "info" or entry.is_regression:
            same = next((c for c in causes if c.entries and c.entries[0] is entry), None)
            fix = own[same.reason.id] if same else Fix(entry.agent, entry.title, entry.status, entry=entry)
            ranked.append((entry.runs if entry.severity == "error" else 0, fix))
    places = {id(entry): at for at, entry in enumerate(entries)}

    def rank(each: tuple[int, Fix]) -> tuple[int, bool, int]:
        size, fix = each
        place = places[id(fix.entry)] if fix.entry and fix.entry.is_regression else len(entries)
        return place, not fix.growth, -size

    chosen: list[Fix] = []
    for _, fix in sorted(ranked, key=rank):
        if len(chosen) < FIXES and not any(_repeats(fix, each) for each in chosen):
            chosen.append(fix)
    return chosen


def _of_cause(cause: Cause, rises: dict[str | None, Entry]) -> Fix:
    """`rises` has the rises in failed runs that no check explains. A reason that grew takes their place."""
    entry, change, rise = next(iter(cause.entries), None), cause.change, rises.get(cause.agent)
    # A pattern can spread with no harm done, as when a tool is renamed, so it needs a rise in failures too.
    has_grown = change and change.is_regression and (not cause.reason.caveat or (rise and cause.reason.adds))
    growth = change if has_grown and not (entry and entry.is_regression) else None
    if entry and cause.reason.check:
        return Fix(entry.agent, cause.title, cause.status, cause, entry, growth)
    return Fix(cause.agent, cause.title, cause.status, cause, entry or (rise if growth else None), growth)


def _repeats(fix: Fix, earlier: Fix) -> bool:
    if fix.cause and earlier.cause and not (fix.entry and fix.entry.checks):
        own, other = fix.cause.failed_runs, earlier.cause.failed_runs
        shared = int(own.is_in(other.implode()).sum())
        if shared >= SAME * (len(own) + len(other) - shared):
            return True
    if fix.entry is earlier.entry:
        return fix.entry is not None and (bool(fix.entry.checks) or not fix.cause)
    is_told = earlier.cause and any(fix.entry is each for each in earlier.cause.entries)
    return bool(is_told) and not fix.is_regression
