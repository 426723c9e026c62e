"""E-mail addresses, also URL-encoded. One ends where its script does, so the sentence around it survives."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote

from tracekit.privacy.finders.base import UNSPACED, Found

_LONGEST_NAME = 64
_SPACED = rf"[^\W{UNSPACED}]"
_TOP_LEVEL = rf"(?:[A-Za-z]{{2,24}}+(?![0-9À-ɏ]|_?[A-Za-z])|[^\W\d_{UNSPACED}]{{2,24}}+(?!{_SPACED}))"
# As in logo@2x.png and getty@tty1.service. None of these endings is a top-level domain.
_FILE = r"[\w-]{1,63}+\.(?:png|jpe?g|gif|svg|webp|service|socket|timer)(?![\w-]|\.\w)"
_DOMAIN = re.compile(
    rf"(?:@(?<!(?<![\w.+-])git@)|%40|%2540)(?!redacted\.invalid|{_FILE})(?:(?:(?:{_SPACED}|-){{1,63}}+\.){{1,8}}{_TOP_LEVEL}"
    rf"|(?:[\w{UNSPACED}-]{{1,63}}+\.){{1,8}}(?:{_TOP_LEVEL}|[{UNSPACED}]{{2,12}}))"
)
# Matched backwards from the @. Nothing shows where a name in an unspaced script starts, so it gets 12 letters.
_NAME_BACKWARDS = re.compile(rf"(?=[.+%-]*+{_SPACED})(?:{_SPACED}|[.+%-])+|[{UNSPACED}]{{1,12}}")
_AT_DOMAIN = re.compile(rb'@(?<! @)[^\s@".]++\.')


def may_hold(text: str, folded: bytes) -> bool:
    if "@" in text and _AT_DOMAIN.search(folded):
        return True
    return "%" in text and ("%40" in text or "%2540" in text)


def find(text: str, blanked: str) -> Iterator[Found]:
    done = 0
    for domain in _DOMAIN.finditer(blanked):
        at, end = domain.span()
        if name := _NAME_BACKWARDS.match(blanked[max(done, at - _LONGEST_NAME) : at][::-1]):
            start, done = at - name.end(), end
            address = text[start:end]
            yield start, end, (address if text[at] == "@" else unquote(unquote(address))).lower()
