"""What all finders share: the two copies of a text that they search, both of the text's own length."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

# A secret's start and end, and the spelling to hash, so that two spellings of one value get one mark.
Found = tuple[int, int, str]


class Finder(NamedTuple):
    """One kind of secret.

    Args:
        kind: The word in its mark.
        screen: Takes a text and `fold(text)`. It must be true if `find` would find anything in the text, and
            stay true when the text is written as a JSON string, any number of times.
        find: Takes a text and `blank(text)`, and gives the secrets from left to right.
    """

    kind: str
    screen: Callable[[str, bytes], bool]
    find: Callable[[str, str], Iterable[Found]]


# What stands in place of a secret. A mark is that, or what stands in place of dropped content.
PLACEHOLDER = re.compile(
    r"\[(?:key|token|secret|card|redacted):[0-9a-f]{12}\]|r0[0-9a-f]{12}@redacted\.invalid"
)
MARK = re.compile(rf"({PLACEHOLDER.pattern}|\[dropped:[0-9a-f]{{12}}\])")
# Scripts whose words touch a foreign word with no space between. Hebrew and Arabic,
# Thai, Lao, Tibetan, Burmese, Khmer, Korean, Japanese and Chinese.
_UNSPACED_LETTERS = re.compile(
    "[\u05d0-\u05f2\u0620-\u06d3\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3040-\u9fff\uac00-\ud7ff"
    "\uf900-\ufaff\uff66-\uffdc\U00020000-\U0003ffff]+"
)
WIDE_PUNCTUATION = "\u3001-\u3004\u3008-\u303f\uff01-\uff0f\uff1a-\uff20\u2018-\u201f"

# What `blank` writes over a percent escape, a terminal's colour code, a mark and a letter of those scripts.
PERCENT, COLOUR, MARKED, UNSPACED = "\x01", "\x02", "\x03", "中"
LONGEST_ESCAPE = 50
_LONGEST_NAME = 32

_COLOUR_CODE = re.compile(
    r"(?:\x1b|\\(?:u001[bB]|x1[bB]|0?33|e)|\^\[)(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)|\[[0-9][0-9;]{0,39}m"
)
_BACKSLASH_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})")
# Spaces, punctuation that no address holds, and characters of three bytes, as in the unspaced scripts.
_PERCENT_ESCAPE = re.compile(
    r"%(?:25)?(?:0[9AD]|2[0-46-9ACF]|3[A-F]|[57][B-D]|E[0-9A-F](?:%[89AB][0-9A-F]){2})", re.I | re.A
)
_FOLD = bytes.maketrans(
    f"{string.ascii_uppercase}123456789-".encode(), f"{string.ascii_lowercase}000000000_".encode()
)


def fold(text: str) -> bytes:
    """The text in lower case, with 0 for each digit, _ for each hyphen and ? for all that is not ASCII."""
    return text.encode("ascii", "replace").translate(_FOLD)


def names_in(text: str, names: re.Pattern[str], words: Iterable[bytes]) -> Iterator[re.Match[str]]:
    """`names.finditer(text)`, many times faster, for short names that each hold one of these folded words."""
    folded, places = fold(text), []
    for word in words:
        at = -1
        while (at := folded.find(word, at + 1)) >= 0:
            places.append(at)
    start = end = 0
    for at in sorted(places):
        if at - _LONGEST_NAME > end:
            yield from names.finditer(text, start, end)
            start = at - _LONGEST_NAME
        end = at + _LONGEST_NAME
    yield from names.finditer(text, start, end)


def blank(text: str) -> str:
    """The text with marks, escapes and unspaced scripts written over, so that they join no word beside them."""
    if "]" in text or "@redacted." in text:
        text = MARK.sub(lambda found: MARKED * len(found[0]), text)
    if "[" in text or "(B" in text:
        text = _COLOUR_CODE.sub(lambda found: COLOUR * len(found[0]), text)
    text = _BACKSLASH_ESCAPE.sub(_unescaped, text)
    if not text.isascii():
        text = _UNSPACED_LETTERS.sub(lambda found: UNSPACED * len(found[0]), text)
    return _PERCENT_ESCAPE.sub(lambda found: PERCENT * len(found[0]), text)


def _unescaped(found: re.Match[str]) -> str:
    """A letter beyond ASCII stands for itself, and any other escape for white space."""
    escape = found[0]
    if len(escape) > 2 and (code := int(escape[2:], 16)) > 127:
        return chr(code) * len(escape)
    return ("\t" if escape == r"\t" else "\n") * len(escape)
