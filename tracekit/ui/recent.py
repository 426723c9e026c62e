"""Answers that are kept until the store changes, for the parts of pages that are asked for again and again."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

_KEPT = 16
_REST = 5  # While the store keeps changing, an answer is reused for this many times as long as it took.


def version(path: Path) -> Hashable:
    """Something that every write changes, read without taking the store's lock."""
    found = []
    for file in (path, path.with_name(f"{path.name}.wal")):
        with contextlib.suppress(FileNotFoundError):
            status = file.stat()
            found.append((status.st_ino, status.st_mtime_ns, status.st_size))
    return tuple(found)


@dataclass(frozen=True)
class _Answer:
    html: str
    version: Hashable
    rests_until: float


class Recent:
    def __init__(self) -> None:
        self._answers: dict[Hashable, _Answer] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, version: Hashable) -> str | None:
        found = self._answers.get(key)
        is_good = found and (found.version == version or time.monotonic() < found.rests_until)
        return found.html if found and is_good else None

    def put(self, key: Hashable, version: Hashable, html: str, seconds: float = 0) -> None:
        """`seconds` is how long the answer took, if one that is a little out of date will do."""
        with self._lock:
            self._answers.pop(key, None)
            self._answers[key] = _Answer(html, version, time.monotonic() + _REST * seconds)
            if len(self._answers) > _KEPT:
                del self._answers[next(iter(self._answers))]
