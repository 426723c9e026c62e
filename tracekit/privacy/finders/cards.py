"""Card numbers that pass the Luhn check, alone or beside other numbers such as an expiry date."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tracekit.privacy.finders.base import LONGEST_ESCAPE, Found, blank

# Not part of an id, a fraction or a range such as git's 1a2b..3456. No card starts with 20, and dates do.
_START = r"(?<![A-Za-z0-9-])(?<!\w_)(?<!(?<![^\W\d])(?<!\.\.)\.)(?!20)(?=[2-6])"
_END = r"(?![A-Za-z0-9]|[-_](?![0-9]{2}/[0-9]{2})[A-Za-z0-9]|\.[0-9])"
_DIGITS = r"[0-9]{4}(?:[ -]?[0-9]){9,15}"

_RUN = re.compile(r"[0-9]{4}(?:[ -]?[0-9]){9,}+")
_ANY_LAYOUT = re.compile(rf"{_START}{_DIGITS}{_END}")
# To be picked out from among other numbers, a card must have an issuer's prefix and that issuer's layout.
_USUAL_LAYOUT = re.compile(
    rf"{_START}(?=((?:(?=2[2-7]|35|4|5[0-8]|6)[0-9]{{4}}([ -]?)[0-9]{{4}}\2[0-9]{{4}}\2[0-9]{{4}}"
    rf"|3[47][0-9]{{2}}(?:[ -]?[0-9]{{6}}[ -]?[0-9]{{5}}|(?:[ -][0-9]{{4}}){{2}}[ -][0-9]{{3}})"
    rf"|3[068][0-9]{{2}}[ -]?[0-9]{{6}}[ -]?[0-9]{{4}}|4[0-9]{{12}}|[46][0-9]{{18}}|62[0-9]{{15,16}})){_END})"
)
_GROUP_OF_FOUR = re.compile(r"(?<![0-9])[0-9]{4}(?![0-9])")
_FOLDED_RUN = re.compile(rb"0000(?:[ _]?0){9,}+")
_CANDIDATE = re.compile(rf"(?<![A-Za-z0-9])(?<![0-9][.-])(?=[2-6]){_DIGITS}(?![A-Za-z0-9])")


def may_hold(text: str, folded: bytes) -> bool:
    """Timestamps, fractions and hexadecimal ids are everywhere, so a run of digits is not enough."""
    for run in _FOLDED_RUN.finditer(folded):
        around = text[max(0, run.start() - LONGEST_ESCAPE) : run.end() + 1]
        if _CANDIDATE.search(blank(around).replace(r"\b", "  ").replace(r"\f", "  ")):
            return True
    return False


def find(text: str, blanked: str) -> Iterator[Found]:
    for run in _RUN.finditer(blanked):
        start, end = run.span()
        yield from _in_usual_layout(blanked, start, end) or _in_any_layout(blanked, start, end)


def _in_usual_layout(text: str, start: int, end: int) -> list[Found]:
    found: list[Found] = []
    for match in _USUAL_LAYOUT.finditer(text, start, end + 6):
        is_free = match.start() >= (found[-1][1] if found else start)
        if is_free and (number := _number(match[1])):
            found.append((*match.span(1), number))
    # A tenth of the stretches in a row of four-digit numbers pass the check. A card has a date and a code at most.
    grouped = [card for card in found if not text[card[0] : card[1]].isdigit()]
    if len(_GROUP_OF_FOUR.findall(text, start, end)) > 6 * len(grouped):
        return [card for card in found if text[card[0] : card[1]].isdigit()]
    return found


def _in_any_layout(text: str, start: int, end: int) -> list[Found]:
    matches = _ANY_LAYOUT.finditer(text, start, end + 6)
    return [(*match.span(), number) for match in matches if (number := _number(match[0]))]


def _number(written: str) -> str | None:
    """The digits, if they pass the Luhn check."""
    digits = written.replace(" ", "").replace("-", "")
    doubled = (int(digit) * (1 + at % 2) for at, digit in enumerate(reversed(digits)))
    return digits if sum(number - 9 * (number > 9) for number in doubled) % 10 == 0 else None
