"""Remember what was worked out about each word."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

_LIMIT = 50_000
Value = TypeVar("Value")


class Memo(dict[str, Value]):
    """`memo[word]` is `work_out(word)`. A hit costs half of one in `lru_cache`, and every word of a text asks."""

    def __init__(self, work_out: Callable[[str], Value]) -> None:
        self._work_out = work_out

    def __missing__(self, word: str) -> Value:
        if len(self) > _LIMIT:
            self.clear()
        value = self[word] = self._work_out(word)
        return value
