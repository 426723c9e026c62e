"""What the readers saw but did not understand, as it is reported to the user."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tracekit.core.formatting import plural
from tracekit.read.base import Reading


@dataclass(frozen=True)
class Note:
    file: str
    message: str
    count: int = 1


def notes_of(reading: Reading) -> list[Note]:
    return [Note(reading.name, message, count) for message, count in reading.notes.items()]


def folded(notes: Iterable[Note]) -> list[str]:
    """One line for each message, however many files have it."""
    by_message: dict[str, list[Note]] = {}
    for note in notes:
        by_message.setdefault(note.message, []).append(note)
    lines = []
    for message, same in by_message.items():
        others, count = len(same) - 1, sum(note.count for note in same)
        files = f"{same[0].file} and {plural(others, 'other file')}" if others else same[0].file
        lines.append(f"{files}: {message}" + (f" ({count:,} times)" if count > len(same) else ""))
    return lines
