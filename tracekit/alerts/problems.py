"""A problem that alerts are about, and the rules for opening and clearing one that keep it from flapping."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Literal

import msgspec

from tracekit.core.config import AlertKind
from tracekit.core.jsontext import digest

Kind = Literal[AlertKind, "rule", "weekly"]
HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
# After this, the history that a problem is compared with is half its own, so it counts as the usual state.
LONGEST_OPEN = 2 * WEEK
_QUIET_TIMES = (3 * HOUR, DAY, WEEK)


class Problem(msgspec.Struct, kw_only=True):
    """One thing that is wrong. Its times are those of the runs, which may be stored much later."""

    id: str
    kind: Kind
    agent: str | None
    # "closed" lasted so long that it counts as usual. "known" was there before, and is never reported.
    status: Literal["open", "cleared", "closed", "known"] = "open"
    title: str
    details: str = ""
    advice: str = ""
    example_run: str | None = None
    example_step: int | None = None
    quote: str | None = None  # from the example; never stored
    filters: dict[str, str] = {}  # the explorer's, for its runs
    began_at: datetime
    is_dated: bool = True  # False where its runs have no timestamps, so that it began when it was found
    ended_at: datetime | None = None
    returns: int = 0  # how often in a row it came back within a week of clearing
    is_announced: bool = False
    figures: dict[str, float] = {}  # what its kind needs at the next look

    @property
    def quiet_time(self) -> timedelta:
        """How long it must be absent to clear. That grows each time that it comes back."""
        return _QUIET_TIMES[min(self.returns, len(_QUIET_TIMES) - 1)]

    def changed(self, **fields: Any) -> Problem:
        return msgspec.structs.replace(self, **fields)

    def after(self, earlier: Problem | None) -> Problem:
        """This problem, as the return of an `earlier` one if that ended recently."""
        if earlier and earlier.ended_at and self.began_at - earlier.ended_at < WEEK:
            return self.changed(returns=earlier.returns + 1)
        return self

    def cleared(self, at: datetime, details: str) -> Problem:
        return self._ended("cleared", at, details)

    def closed_if_old(self, at: datetime) -> Problem:
        details = "It has not cleared in two weeks, and counts as usual from now on."
        return self._ended("closed", at, details) if at - self.began_at > LONGEST_OPEN else self

    def _ended(self, status: str, at: datetime, details: str) -> Problem:
        return self.changed(
            status=status, ended_at=at, details=details, advice="", example_run=None, example_step=None
        )


Problems = Mapping[str, Problem]


def problem_id(kind: Kind, *parts: str | None) -> str:
    """The same at every look, and safe to paste into a shell."""
    return f"{kind}-{digest(*parts, size=4)}"


def is_open(problem: Problem | None) -> bool:
    return problem is not None and problem.status == "open"


def when(time: datetime) -> str:
    return f"{time:%a} {time.day} {time:%b %H:%M} UTC"
