"""Timestamps as Unix nanoseconds."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from tracekit.core.jsontext import as_float
from tracekit.spans.span import valid_time

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BELOW_MICROSECONDS = re.compile(r"\.\d{6}(\d{1,3})")


def to_ns(value: Any) -> int | None:
    """Read ISO 8601, or a Unix time in any unit from seconds to nanoseconds. No zone means UTC."""
    if isinstance(value, datetime):
        moment = value if value.tzinfo else value.replace(tzinfo=UTC)
        return valid_time((moment - _EPOCH) // timedelta(microseconds=1) * 1000)
    if isinstance(value, str) and not value.strip().replace(".", "", 1).isdecimal():
        try:
            whole = to_ns(datetime.fromisoformat(value.strip().upper().removesuffix(" UTC")))
        except ValueError:
            return None
        extra = _BELOW_MICROSECONDS.search(value)
        return whole and whole + (int(extra[1].ljust(3, "0")) if extra else 0)
    number = None if isinstance(value, bool) else as_float(value)
    if number is None or number <= 0:
        return None
    scale = 10**9 if number < 1e11 else 10**6 if number < 1e14 else 10**3 if number < 1e17 else 1
    if isinstance(value, int) or (isinstance(value, str) and value.isdecimal()):
        return valid_time(int(value) * scale)
    return valid_time(round(number * scale / 1000) * 1000)
