"""The folder beside a store where writers leave spans, so that they never wait for the database.

Each file is one batch: a JSON span per line. It appears under its final name only when whole.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tracekit.spans.span import Span, repaired

SUFFIX = ".spans"
PARTIAL_SUFFIX = ".partial"
DAMAGED_SUFFIX = ".damaged"

_encode = msgspec.json.Encoder().encode
_decoder = msgspec.json.Decoder(Span)
decode_span, decode_spans = _decoder.decode, _decoder.decode_lines


def encode_span(span: Span) -> bytes:
    """One line of an inbox file."""
    try:
        return _encode(span) + b"\n"
    except (TypeError, ValueError, RecursionError):
        return _encode(repaired(span)) + b"\n"


class Inbox:
    def __init__(self, db: str | os.PathLike[str]) -> None:
        self.db = Path(db).expanduser().resolve()
        self.folder = self.db.with_name(self.db.name + ".inbox")

    def create(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def write(self, lines: Iterable[bytes], *, fsync: bool = True) -> Path:
        """Add a batch. It survives kill -9 in any case, and with `fsync` a power cut too. Raises OSError."""
        name = self.folder / f"{time.time_ns():020d}-{os.getpid()}-{os.urandom(4).hex()}"
        partial = f"{name}{PARTIAL_SUFFIX}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        try:
            descriptor = os.open(partial, flags, 0o600)
        except FileNotFoundError:
            self.create()
            descriptor = os.open(partial, flags, 0o600)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(lines)
                if fsync:
                    file.flush()
                    os.fsync(descriptor)
            Path(partial).replace(f"{name}{SUFFIX}")
        except BaseException:
            with contextlib.suppress(OSError):
                Path(partial).unlink()
            raise
        if fsync:
            _sync(self.folder)
        return Path(f"{name}{SUFFIX}")

    def sync(self, batches: Iterable[Path]) -> None:
        """Make batches that were written without `fsync` survive a power cut."""
        for path in (*batches, self.folder):
            _sync(path)

    def files(self, suffix: str = SUFFIX) -> list[Path]:
        """Oldest first."""
        try:
            return sorted(path for path in self.folder.iterdir() if path.name.endswith(suffix))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def size(self) -> int:
        total = 0
        for path in self.files():
            with contextlib.suppress(FileNotFoundError):
                total += path.stat().st_size
        return total


def _sync(path: Path) -> None:
    # A batch may have been drained by now, and Windows and some network file systems cannot sync a folder.
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
