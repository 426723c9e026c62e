"""Parse numbers as people write them, and infer a column's decimal mark."""

from __future__ import annotations

import math
import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any

_NUMBER = re.compile(
    r"(?P<before>US\$|USD|\$)? ?"
    r"(?P<digits>[+-]?(?:\d{1,3}(?:[ '’_]\d{3})+[\d.,]*|[.,]?\d[\d.,]*)(?:e[+-]?\d{1,3})?) ?(?P<unit>[a-zμ$%]*)\.?",
    re.IGNORECASE,
)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:(?:\{other}\d{{2}})*(?:\{other}\d{{3}})+)|\d*)(?:\{mark}\d*)?(?:e[+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
OTHER_MARK = {".": ",", ",": "."}
MILLISECONDS = {
    word: scale
    for scale, words in (
        (1e-6, "ns"),
        (1e-3, "us μs"),
        (1.0, "ms msec millis milliseconds"),
        (1e3, "s sec secs second seconds"),
        (6e4, "m min mins minute minutes"),
        (3.6e6, "h hr hrs hour hours"),
    )
    for word in words.split()
}
_UNITS = {
    "count": dict.fromkeys(
        ("", "token", "tokens", "tok", "turn", "turns", "step", "steps", "call", "calls"), 1.0
    ),
    "money": dict.fromkeys(("", "$", "usd"), 1.0),
    "score": {"": 1.0, "%": 0.01},
}
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")
_PART = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+) ?")


def split(text: str) -> tuple[str, str] | None:
    """The digits with their points and commas, and the unit."""
    if text.isascii() and text.isdigit():
        return text, ""
    match = (
        _NUMBER.fullmatch(unicodedata.normalize("NFKC", text).replace("−", "-")) if len(text) < 60 else None
    )
    if match is None:
        return None
    return re.sub("[ '’_]", "", match["digits"]).lower(), "$" if match["before"] else match["unit"].lower()


def _value(digits: str, mark: str | None) -> float:
    for each in mark or ".,":
        if _WITH_MARK[each].fullmatch(digits):
            return float(digits.replace(OTHER_MARK[each], "").replace(each, "."))
    raise ValueError(digits)


def read(value: Any, kind: str, mark: str | None) -> float:
    """A count, an amount of money or a score. Raises ValueError."""
    if isinstance(value, str) and (parts := split(value)) and parts[1] in _UNITS[kind]:
        number = _value(parts[0], mark) * _UNITS[kind][parts[1]]
    elif isinstance(value, int | float) and (kind == "score" or not isinstance(value, bool)):
        number = float(value)
    else:
        raise ValueError(kind)
    if not math.isfinite(number) or (number < 0 and kind != "score"):
        raise ValueError(kind)
    if kind == "count" and not (number.is_integer() and number < 2**40):
        raise ValueError(kind)
    return int(number) if kind == "count" else float(f"{number:.15g}")


def milliseconds(value: Any, scale: float | None, mark: str | None) -> float | None:
    """A duration. None if neither the cell nor `scale` gives its unit. Raises ValueError."""
    text = str(value).lower()
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in clock.groups())
        total = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000
    elif (parts := split(text)) and (not parts[1] or parts[1] in MILLISECONDS):
        scale = MILLISECONDS.get(parts[1], scale)
        number = _value(parts[0], mark if isinstance(value, str) else ".")
        if scale is None:
            return None
        total = number * scale
    else:
        text = text.removeprefix("pt")
        pieces = _PART.findall(text[:60])
        if not pieces or _PART.sub("", text[:60]) or any(unit not in MILLISECONDS for _, unit in pieces):
            raise ValueError("duration")
        total = sum(float(number) * MILLISECONDS[unit] for number, unit in pieces)
    if not 0 <= total < 1e12:
        raise ValueError("duration")
    return round(total, 6)


@dataclass
class Marks:
    """Evidence for one column's decimal mark."""

    is_count: bool
    shown: set[str] = field(default_factory=set)
    doubt: tuple[int, str, str] | None = None  # the line, value and mark of the first like 1,234
    has_bare_integers: bool = False

    def see(self, line: int, value: Any) -> None:
        parts = split(value) if isinstance(value, str) else None
        if parts is None:
            return
        digits = parts[0]
        if "." not in digits and "," not in digits:
            self.has_bare_integers = True
        elif either := _EITHER.fullmatch(digits):
            # A count has no fraction, and nobody writes a whole one as 12,000 to mean twelve.
            if self.is_count and (either[1] == "," or not digits.endswith("000")):
                self.shown.add(OTHER_MARK[either[1]])
            self.doubt = self.doubt or (line, value, either[1])
        else:
            self.shown.update(mark for mark, form in _WITH_MARK.items() if form.fullmatch(digits))
