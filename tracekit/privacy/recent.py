"""Results for the texts seen lately, since each turn of a conversation sends the earlier ones again."""

from __future__ import annotations

import sys

_ENTRY_BYTES = 50  # What the dictionary itself spends on one


class Recent:
    """A cache that is bounded in bytes, and starts afresh when it is full. Threads may share it."""

    def __init__(self, most_bytes: int) -> None:
        self._results: dict[str, str] = {}
        self._most_bytes, self._bytes = most_bytes, 0
        self.get = self._results.get

    def keep(self, text: str, result: str) -> str:
        size = _ENTRY_BYTES + sys.getsizeof(text) + (0 if result is text else sys.getsizeof(result))
        if size <= self._most_bytes // 4:
            if self._bytes + size > self._most_bytes:
                self._results.clear()
                self._bytes = 0
            self._bytes += size
            self._results[text] = result
        return result
