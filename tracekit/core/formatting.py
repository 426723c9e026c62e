"""Numbers and untrusted text as they appear in messages."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from datetime import timedelta

SHORT_ID = 12  # The characters of a run id that are shown.
# Control characters, and the invisible ones that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_AGO = re.compile(r"(\d{1,5})\s*([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

_ENDINGS = {
    "completed": "ended normally",
    "max_turns": "ran out of turns",
    "max_tokens": "hit the output token limit",
    "budget": "ran out of budget",
    "timeout": "timed out",
    "guardrail": "stopped by a guardrail",
    "error": "ended in an error",
    "needs_input": "stopped for the user's input",
    "incomplete": "stopped before finishing",
    "unknown": "ending not recorded",
}


def ending(exit_reason: str) -> str:
    """An exit reason in words, such as "ran out of turns"."""
    return _ENDINGS.get(exit_reason, exit_reason.replace("_", " "))


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor or change its colours."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def clip(text: str | None, length: int) -> str:
    """One line of at most `length` characters."""
    line = " ".join((text or "")[: length * 4].split())
    return line if len(line) <= length else line[: length - 1] + "…"


def number(value: float) -> str:
    """With one decimal at most, as a median of whole numbers needs."""
    return f"{value:,.1f}".removesuffix(".0")


def plural(count: float, noun: str, many: str | None = None) -> str:
    return f"{count:,.0f} {noun if count == 1 else many or noun + 's'}"


def percent(share: float) -> str:
    """Format a share as a percentage. Only exactly 0 and 1 are shown as 0% and 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share * 100:.{1 if share < 0.1 or share > 0.9 else 0}f}".removesuffix(".0") + "%"


def money(dollars: float) -> str:
    return f"${dollars:,.2f}" if abs(dollars) >= 0.1 or not dollars else f"${dollars:.4f}"


def duration(ms: float) -> str:
    for size, unit in ((3_600_000, "h"), (60_000, "min"), (1000, "s")):
        if abs(ms) >= size:
            return f"{ms / size:,.1f} {unit}"
    return f"{ms:.0f} ms"


def age(text: str) -> timedelta | None:
    """A length of time such as 36h or 7d. None for any other text."""
    found = _AGO.fullmatch(text.strip())
    return timedelta(**{_UNITS[found[2]]: int(found[1])}) if found else None


def listed(items: Sequence[str], most: int = 4) -> str:
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most} more"
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def collapsed(tools: Sequence[str]) -> list[str]:
    """Repeated calls as "search ×3"."""
    counts = ((clip(tool, 40), len(list(same))) for tool, same in itertools.groupby(tools))
    return [tool + f" ×{times}" * (times > 1) for tool, times in counts]


def path(tools: Sequence[str], most: int = 6) -> str:
    if not tools:
        return "(no tools)"
    return " → ".join([*tools[:most], *([f"… {len(tools) - most} more"] if len(tools) > most else [])])
