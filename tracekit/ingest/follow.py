"""Watch files that grow and are rotated, and report which parts are ready to read."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import time
from collections.abc import Iterator, Sequence
from typing import IO

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import loads
from tracekit.core.progress import Progress
from tracekit.ingest import sources
from tracekit.ingest.pipeline import Ingested, ingest
from tracekit.ingest.reader import Options
from tracekit.ingest.sources import Source
from tracekit.read.io import json_records, streams
from tracekit.store.database import Database

_HELD_OPEN = 64
_BLOCK = 1 << 16


class Watch:
    """The newest files are held open, so that their last lines can be read after they are renamed."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]]) -> None:
        if "-" in map(str, paths):
            raise TracekitError("standard input cannot be followed.", "name the file, or leave out --follow.")
        self._paths = paths
        self._held: dict[str, tuple[Source, IO[bytes]]] = {}
        self._seen: dict[str, str | None] = {}
        self._given: dict[str, str | None] = {}

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1][1].close()

    def rotated(self) -> Iterator[Source]:
        """Files that were renamed or deleted since the last poll. Read each before asking for the next."""
        for key, (source, file) in list(self._held.items()):
            stat = os.fstat(file.fileno())
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(stat, os.stat(key)):  # noqa: PTH116
                    continue
            with self._held.pop(key)[1]:
                fingerprint = f"{stat.st_size}:{stat.st_mtime_ns}"
                if self._given.get(key) != fingerprint:
                    yield dataclasses.replace(
                        source,
                        size=stat.st_size,
                        fingerprint=fingerprint,
                        opener=functools.partial(_from_start, file),
                    )

    def ready(self) -> list[Source]:
        """The files that have changed, each up to its last whole line."""
        found = [source for source in sources.find(self._paths, must_exist=False) if source.fingerprint]
        ready = []
        for source in found:
            is_unchanged = self._seen.get(source.key) == source.fingerprint
            self._seen[source.key] = source.fingerprint
            if self._given.get(source.key) == source.fingerprint:
                continue
            with contextlib.suppress(OSError):
                self._hold(source)
                if whole := _readable_bytes(source, is_unchanged):
                    self._given[source.key] = source.fingerprint if whole == source.size else None
                    ready.append(source if whole == source.size else _cut(source, whole))
        return ready

    def _hold(self, source: Source) -> None:
        # Windows would not let the writer rename a file that is held open.
        if source.path and source.key not in self._held and os.name == "posix":
            self._held[source.key] = source, source.path.open("rb")
        elif source.key in self._held:
            self._held[source.key] = self._held.pop(source.key)
        if len(self._held) > _HELD_OPEN:
            self._held.pop(next(iter(self._held)))[1].close()


def _cut(source: Source, size: int) -> Source:
    return dataclasses.replace(source, size=size, fingerprint=f"{size}:unfinished")


@contextlib.contextmanager
def _from_start(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Read from the start, then restore the file's position, since readers can be nested."""
    position = file.tell()
    file.seek(0)
    try:
        yield file
    finally:
        file.seek(position)


def _readable_bytes(source: Source, is_unchanged: bool) -> int:
    """How many bytes can be read now. A file that is not made of lines is read once it has stopped changing."""
    size = source.size or 0
    with source.open() as file:
        head = file.read(streams.HEAD_BYTES)
        text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
        is_json = text.startswith((b"{", b"["))
        if any(byte < 9 for byte in head[:2000]) or (is_json and not json_records.is_json_lines(text)):
            file.seek(max(size - 64, 0))
            return (
                size if is_unchanged and (not is_json or file.read(64).rstrip().endswith((b"}", b"]"))) else 0
            )
        end = size
        while end:
            file.seek(start := max(end - _BLOCK, 0))
            if (at := file.read(end - start).rfind(b"\n")) >= 0:
                end = start + at + 1
                break
            end = start
        if is_json and is_unchanged and 0 < size - end <= json_records.MAX_RECORD_BYTES:
            file.seek(end)
            with contextlib.suppress(ValueError):
                loads(file.read(size - end))
                return size  # The last line lacks only its line break.
        return end


def follow(
    database: Database,
    paths: list[str | os.PathLike[str]],
    options: Options,
    seconds: float,
    progress: Progress,
) -> Iterator[Ingested]:
    if database.settings.scheduler:
        raise TracekitError("a cluster cannot follow files.", "leave out --follow, or the scheduler.")
    with contextlib.closing(Watch(paths)) as watch:
        while True:
            started = time.monotonic()
            for source in watch.rotated():
                yield ingest(database, [source], options, progress)
            ready = watch.ready()
            yield ingest(database, ready, options, progress) if ready else Ingested()
            time.sleep(
                max(seconds, time.monotonic() - started)
            )  # Keep the store unlocked at least half the time.
