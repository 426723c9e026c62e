"""Read dates as people and spreadsheets write them."""

from __future__ import annotations

import re
import unicodedata
from datetime import datetime
from typing import Any

from dateutil import parser

from tracekit.read.times import to_ns
from tracekit.spans.span import valid_time

_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
# dateutil swaps day and month when it sees fit, so all-numeric dates are put in order before it gets them.
_NUMERIC_DATE = re.compile(
    rf"(?:{_WEEKDAY})?"
    r"(?P<a>\d{1,4})(?P<mark>[-/., 年]{1,2})(?P<b>\d\d?)[-/., 月]{1,2}(?P<c>\d{1,4})日?"
    r"(?:[t_, ]+(?P<clock>(?:at )?\d\d?(?::| ?[ap]).*))?"
)
# dateutil reads "GMT+2" as POSIX does, two hours behind UTC. Logs mean two hours ahead.
_ZONE_NAME_BESIDE_OFFSET = re.compile(r"(?:utc|gmt) ?(?=[+-]\d)|(?<=\d) \(.*\)$")
_MONTH_NAMES = parser.parserinfo()
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)?", re.ASCII)
_SERIAL = re.compile(r"[3-7]\d{4}(?:[.,]\d+)?")  # days since 1899-12-30: 1982 to 2119
_SERIAL_OF_1970 = 25569
_UNIX = re.compile(r"\d{9,19}(?:[.,]\d+)?")


def _normalised(value: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)[:80]).lower().split())


def is_time_of_day(value: Any) -> bool:
    text = _normalised(value)
    return bool(re.match(r"\d\d?:\d\d", text) and _parse_ordered(f"2000-01-01 {text}"))


def orders(value: Any) -> set[str]:
    """The orders in which a date like 01/02/2024 can be read. Empty where the order makes no difference."""
    if not isinstance(value, str) or value[:4].isdigit():
        return set()
    match = _NUMERIC_DATE.fullmatch(_normalised(value))
    if not match or len(match["a"]) > 2:
        return set()
    first, second = int(match["a"]), int(match["b"])
    if match["mark"].startswith(".") and second <= 12:
        return {"dmy"}
    possible = {order for order, month in (("dmy", second), ("mdy", first)) if month <= 12}
    if match["mark"] == "-" and len(match["c"]) == 2 and second <= 12 and int(match["c"]) <= 31:
        return possible | {"ymd"}
    return set() if first == second else possible


def read(value: Any, order: str | None) -> int:
    """Unix nanoseconds. `order` is "dmy", "mdy" or "ymd". A time without a zone is UTC. Raises ValueError."""
    if isinstance(value, str) and _ISO.fullmatch(value) and (standard := to_ns(value)):
        return standard
    text, found = _normalised(value), None
    if _SERIAL.fullmatch(text):
        # A spreadsheet's serial date has too few digits to hold less than a second.
        found = valid_time(round((float(text.replace(",", ".")) - _SERIAL_OF_1970) * 86400) * 10**9)
    elif _UNIX.fullmatch(text):
        found = to_ns(text.replace(",", "."))
    elif re.fullmatch(r"(?:19|20)\d{6}", text):
        found = to_ns(f"{text[:4]}-{text[4:6]}-{text[6:]}")
    elif re.match(r"\d{8}t", text):
        found = to_ns(text)
    elif match := _NUMERIC_DATE.fullmatch(text):
        order = "ymd" if len(match["a"]) == 4 else order or min(orders(text), default="dmy")
        year, month, day = (int(match["abc"[order.index(part)]]) for part in "ymd")
        date = datetime(year + 2000 if year < 100 else year, month, day).date()
        found = _parse_ordered(f"{date} {match['clock'] or '00:00'}")
    elif any(map(_MONTH_NAMES.month, re.findall("[a-z]+", text))):
        text = re.sub(f"^{_WEEKDAY}|_", " ", text)  # dateutil knows neither "Thurs" nor "_" before a time.
        # dateutil takes a missing year or day from the default, so a whole date is one that ignores it.
        found, other = (_parse(text, datetime(year, 1, day)) for year, day in ((2000, 1), (2004, 2)))
        found = found if found == other else None
    if found is None:
        raise ValueError("time")
    return found


def _parse_ordered(text: str) -> int | None:
    """An ISO date, then a time in any spelling. ISO times keep their nanoseconds, which dateutil drops."""
    return to_ns(text.replace(",", ".")) or _parse(text, datetime(2000, 1, 1))


def _parse(text: str, default: datetime) -> int | None:
    text = re.sub(r"(?<=[ap])\.m\b\.?", "m", text)  # Else the M of A.M. is taken for a zone.
    text = _ZONE_NAME_BESIDE_OFFSET.sub("", text).upper()
    try:
        return to_ns(parser.parse(text, default=default, tzinfos=_offset))
    except (ValueError, OverflowError):
        return None


def _offset(name: str | None, seconds: int | None) -> int:
    if name and seconds is None:
        raise ValueError("a zone's abbreviation, such as CST, can mean several offsets")
    return seconds or 0
