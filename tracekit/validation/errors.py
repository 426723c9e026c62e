"""The error for a label that cannot be read or attached."""

from __future__ import annotations

from tracekit.core.errors import TracekitError
from tracekit.read.base import BadRecord


class BadLabel(BadRecord):
    """In a file it rejects one row; for a single run it becomes a `TracekitError`."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(f"{message}; {hint}" if hint else message)
        self.message, self.hint = message, hint

    def as_error(self) -> TracekitError:
        return TracekitError(f"{self.message}.", self.hint)
