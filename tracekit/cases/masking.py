"""Mask a case's secrets so that one secret has one placeholder wherever it stands."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from tracekit.privacy.finders.base import PLACEHOLDER
from tracekit.privacy.redaction import Redactor

_NUMBER = re.compile(r"[0-9a-f]{12}(?=[\]@])")
_SHORTEST_SECRET = 6  # A shorter one, such as a card's security code, also occurs by chance.


def masked(value: Any, patterns: list[str]) -> tuple[Any, int]:
    """A JSON value with its secrets masked, and how many there were.

    A password that only an argument's name gives away is also masked in the message that it came from.
    Placeholders are numbered, not hashed: the file gets committed, and is the same each time it is made.
    """
    numbers: dict[str, str] = {}
    redactor = Redactor(lambda secret: numbers.setdefault(secret, f"{len(numbers) + 1:012x}"), patterns)
    placeholders: dict[str, str] = {}  # by number. The redactor words them by where it finds the secret.

    def unify(found: re.Match[str]) -> str:
        return placeholders.setdefault(_NUMBER.findall(found[0])[0], found[0])

    value = _each_text(redactor.value(value), lambda text: PLACEHOLDER.sub(unify, text))
    known = {
        secret: placeholders[number]
        for secret, number in numbers.items()
        if len(secret) >= _SHORTEST_SECRET and number in placeholders
    }
    if known:
        secrets = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        anywhere = re.compile(rf"{PLACEHOLDER.pattern}|(?<![^\W_])(?:{secrets})(?![^\W_])")
        value = _each_text(value, lambda text: anywhere.sub(lambda m: known.get(m[0], m[0]), text))
    return value, len(placeholders)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
