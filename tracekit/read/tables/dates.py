"""Dates as people and spreadsheets write them."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

from tracekit.read.times import to_ns
from tracekit.spans.span import valid_time

_MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_CLOCK = r"(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<f>\d{1,9}))?)? ?(?P<half>[ap]\.?m\.?)?"
_ZONE = r" ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?(?: utc| \(.*\))?"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/., 年]{1,2})"
    r"(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月]{1,2}(?P<c>\d{1,4})日?"
    rf"(?:(?:t|_|,? (?:at )?){_CLOCK}{_ZONE})?"
)
_TIME_OF_DAY = re.compile(_CLOCK + _ZONE)
_SERIAL = re.compile(r"[3-7]\d{4}(?:[.,]\d+)?")  # days since 1899-12-30: 1982 to 2119
_SERIAL_OF_1970 = 25569
_UNIX = re.compile(r"\d{9,19}(?:[.,]\d+)?")


def _plain(value: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)[:80]).lower().split())


def is_time_of_day(value: Any) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(_plain(value)))


def orders(value: Any) -> set[str]:
    """The orders in which a date like 01/02/2024 can be read. Empty where the order makes no difference."""
    if not isinstance(value, str) or value[:4].isdigit():
        return set()
    match = _DATE.fullmatch(_plain(value))
    if not match or not (match["a"] + match["b"]).isdecimal() or len(match["a"]) > 2:
        return set()
    first, second = int(match["a"]), int(match["b"])
    if match["mark"].startswith(".") and second <= 12:
        return {"dmy"}
    possible = {order for order, month in (("dmy", second), ("mdy", first)) if month <= 12}
    if match["mark"] == "-" and len(match["c"]) == 2 and second <= 12 and int(match["c"]) <= 31:
        return possible | {"ymd"}
    return set() if first == second else possible


def read(value: Any, order: str | None) -> int:
    """Unix nanoseconds. A time without a zone is UTC. Raises ValueError."""
    text = _plain(value)
    if _SERIAL.fullmatch(text):
        # A serial is written with too few digits to hold less than a second.
        found = valid_time(round((float(text.replace(",", ".")) - _SERIAL_OF_1970) * 86400) * 10**9)
    elif _UNIX.fullmatch(text):
        found = to_ns(text.replace(",", "."))
    elif re.fullmatch(r"(?:19|20)\d{6}", text):
        found = to_ns(f"{text[:4]}-{text[4:6]}-{text[6:]}")
    elif match := _DATE.fullmatch(text):
        found = to_ns(_iso(match, order or min(orders(text), default="dmy")))
    else:
        found = to_ns(text) if re.match(r"\d{8}t", text) else None
    if found is None:
        raise ValueError("time")
    return found


def _iso(match: re.Match[str], order: str) -> str:
    a, b, c = match["a"], match["b"], match["c"]
    if a.isalpha():
        order = "mdy"
    elif len(a) == 4:
        order = "ymd"
    elif b.isalpha():
        order = "dmy"
    parts = dict(zip(order, (a, b, c), strict=True))
    named = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(parts["m"]))
    year, month = int(parts["y"]), next(named, None) or int(parts["m"])
    hour = int(match["h"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * match["half"].startswith("p")
    zone = f"{match['sign']}{int(match['zh']):02}:{match['zm'] or '00'}" if match["sign"] else ""
    clock = f"{hour:02}:{match['m'] or '00'}:{match['s'] or '00'}.{match['f'] or '0'}"
    return f"{year + 2000 if year < 100 else year}-{month:02}-{int(parts['d']):02}T{clock}{zone}"
