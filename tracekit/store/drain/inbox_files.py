"""Read the files that wait in an inbox."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tracekit.record import inbox
from tracekit.spans.span import Span

_ABANDONED_SECONDS = 3600
_DAMAGE = (msgspec.DecodeError, UnicodeError, RecursionError)

log = logging.getLogger("tracekit")


def first(files: list[Path], enough_bytes: int) -> tuple[list[Path], int]:
    """The first files whose sizes add up to `enough_bytes` (or all of them), and their total size."""
    size = 0
    for count, path in enumerate(files, 1):
        with contextlib.suppress(FileNotFoundError):  # Someone else drained it.
            size += path.stat().st_size
        if size >= enough_bytes:
            return files[:count], size
    return files, size


def spans_in(files: Iterable[Path]) -> list[Span]:
    """Damaged lines are set aside in a file of their own."""
    spans: list[Span] = []
    for path in files:
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            continue
        try:
            spans += inbox.decode_spans(data)
        except _DAMAGE:
            spans += _salvage(path, data)
    return spans


def _salvage(path: Path, data: bytes) -> list[Span]:
    spans, damaged = [], []
    for line in data.splitlines():
        try:
            spans.append(inbox.decode_span(line))
        except _DAMAGE:
            damaged.append(line)
    if damaged:
        kept = path.with_suffix(inbox.DAMAGED_SUFFIX)
        kept.touch(0o600)
        kept.write_bytes(b"\n".join(damaged))
        log.warning("%d damaged lines of an inbox file were set aside in %s", len(damaged), kept)
    return spans


def remove_abandoned(folder: inbox.Inbox) -> None:
    """Delete the partial files of writers that were killed. Their spans were never acknowledged."""
    for path in folder.files(inbox.PARTIAL_SUFFIX):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()
