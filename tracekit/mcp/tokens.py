"""Estimate tokens from above, without knowing the assistant's tokenizer."""

from __future__ import annotations

import re

# A common pair of letters is one token at most. Other characters count one each: ids and base64 hardly merge.
_COMMON = "[bcdfghlmnprstvw]"
_PIECE = re.compile(rf" ?(?:th|{_COMMON}[aeiou]|[aeiou]{_COMMON}?)| [A-Za-z]| {{2,4}}|.", re.DOTALL)


def count(text: str) -> int:
    """Beyond ASCII, each byte counts as a token, which is the most that a tokenizer can make of it."""
    return len(_PIECE.findall(text)) + len(text.encode(errors="replace")) - len(text)


def head(text: str, tokens: int) -> str:
    """The longest start of `text` that fits in `tokens`."""
    for piece in _PIECE.finditer(text):
        tokens -= 1 if piece[0].isascii() else len(piece[0].encode(errors="replace"))
        if tokens < 0:
            return text[: piece.start()]
    return text
