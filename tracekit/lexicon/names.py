"""Names and words, reduced to stems that can be compared."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterable, Set

from tracekit.lexicon.language import language
from tracekit.lexicon.memo import Memo

_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_FILLER = frozenset(("mcp", "tool", "api", "to", "by", "for", "of", "and", "the", "an", "with", "from", "in"))
_CYRILLIC = "a b v g d e zh z i i k l m n o p r s t u f h ts ch sh sch - y - e yu ya"
_LATIN = {0x430 + at: letter.strip("-") for at, letter in enumerate(_CYRILLIC.split())}
_LATIN |= {ord("ł"): "l", ord("ß"): "ss"}
_SHARED_START = 5


def split_name(name: str) -> list[str]:
    """The words of snake_case, camelCase, kebab-case, dotted and MCP names."""
    return [part.lower() for part in _NAME_PART.findall(name)]


def unaccented(text: str) -> str:
    """Lower-case text in plain Latin letters, as it would be spelled in a tool's name or an address."""
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text).translate(_LATIN)
    return "".join(letter for letter in decomposed if not unicodedata.combining(letter))


def _stems(word: str) -> tuple[str, ...]:
    if not 1 < len(word) < 40 or word in _FILLER:
        return ()
    english = language("en")
    same = english.in_english(word)
    return (english.stem(word), english.stem(same)) if same else (english.stem(word),)


_STEMS = Memo(_stems)


def nouns_of(words: Iterable[str]) -> frozenset[str]:
    return frozenset().union(*map(_STEMS.__getitem__, words))


def shared(some: Set[str], others: Set[str]) -> set[str]:
    """The stems of `some` that are among `others`, allowing for another ending or a cognate."""
    if not some or not others:
        return set()
    starts = _starts(frozenset(others))
    return {stem for stem in some if stem in others or stem[:_SHARED_START] in starts}


@functools.lru_cache(maxsize=1024)  # Most are a tool's words.
def _starts(stems: frozenset[str]) -> frozenset[str]:
    return frozenset(stem[:_SHARED_START] for stem in stems if len(stem) >= _SHARED_START)
