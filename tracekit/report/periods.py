"""Choose the period that a report covers, and the earlier periods to compare it with."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.store.selection import Moment, moment

LOOK_BACK = 4
_UNSET_CLOCK = 1971  # A time before this year is a zero, or seconds since some start.
_WEEK, _DAY = timedelta(weeks=1), timedelta(days=1)


class Period(msgspec.Struct):
    """A time range. Without `since` and `until`, it covers all runs."""

    label: str
    since: datetime | None = None
    until: datetime | None = None
    is_week: bool = False
    partial: str | None = None  # why the data covers only part of it
    why: str | None = None  # why it was chosen, if nobody asked for it


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise TracekitError(f"{name!r} is not a time zone.", "write it as in Europe/Berlin or UTC.") from None


def choose(
    times: pl.Series, week: str | None, since: Moment | None, until: Moment | None, tz: ZoneInfo
) -> Period:
    """`times` holds the start of each run that has one."""
    if week and (since or until):
        raise TracekitError("--week cannot be used with --since or --until.", "leave out one of them.")
    now, times = datetime.now(tz), times.dt.convert_time_zone(tz.key).sort()
    first = times[0] if len(times) else None
    if len(dated := times.filter(times.dt.year() >= _UNSET_CLOCK)):
        times = dated
    if week:
        period = _week(_monday(week), tz)
    elif since or until:
        start = _local(since, tz) if since else first
        end = _local(until, tz) if until else now
        if since and start and start >= end:
            cure = "--since must come before --until." if until else "--since must lie in the past."
            raise TracekitError("the period ends before it begins.", cure)
        period = _between(min(start or end, end), end)
    elif times.is_empty():
        return Period("all runs", why="No run has a timestamp, so this report covers them all.")
    else:
        over = times.filter(times < _week(now.date(), tz).since)
        period = _week((over if len(over) else times)[-1].date(), tz)
        period.why = "Latest full week with data." if len(over) else "No full week has data yet."
    if len(times) and period.since and period.until:
        if period.since <= now < period.until:
            period.partial = "it is not over yet"
        elif period.since + _DAY <= times[0] < period.until:
            period.partial = f"the data begins on {day(times[0])}"
        elif period.since <= times[-1] < period.until - _DAY:
            period.partial = f"the data ends on {day(times[-1])}"
    return period


def before(period: Period, tz: ZoneInfo) -> list[Period]:
    """The periods of the same length that came before, oldest first."""
    if period.since is None or period.until is None or period.since == period.until:
        return []
    length, start = period.until - period.since, period.since
    steps = [back for back in range(LOOK_BACK, 0, -1) if start.year - back * (length.days // 365 + 1) > 1]
    if period.is_week:
        return [_week(start.date() - back * _WEEK, tz) for back in steps]
    return [_between(start - back * length, start - (back - 1) * length) for back in steps]


def day(when: date) -> str:
    return f"{when:%a} {when.day} {when:%b}"


def _week(any_day: date, tz: ZoneInfo) -> Period:
    monday = datetime.combine(any_day - any_day.weekday() * _DAY, time(), tz)
    return Period(f"{monday:%G-W%V}", monday, monday + _WEEK, is_week=True)


def _between(start: datetime, end: datetime) -> Period:
    pattern = "%Y-%m-%d" if start.time() == end.time() == time() else "%Y-%m-%d %H:%M"
    return Period(f"{start:{pattern}} until {end:{pattern}}", start, end)


def _monday(week: str) -> date:
    found = re.fullmatch(r"([12]\d{3})-?W(\d{1,2})", week.strip(), re.IGNORECASE)
    try:
        return date.fromisocalendar(*map(int, found.groups() if found else (0, 0)), 1)  # type: ignore[call-arg]
    except ValueError:
        raise TracekitError(f"{week!r} is not an ISO week.", "write it as in 2026-W48.") from None


def _local(value: Moment, tz: ZoneInfo) -> datetime:
    """A date or time that names no zone is in the report's."""
    as_utc = moment(value)
    try:
        given = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:  # An age, such as 7d.
        given = as_utc.astimezone(UTC)
    return as_utc.astimezone(tz) if getattr(given, "tzinfo", None) else as_utc.replace(tzinfo=tz)
