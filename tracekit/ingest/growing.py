"""What the store remembers about chat logs that grow.

A growing conversation stays one run, by the rules in `read.chat.growth`. Of a large file that has only been
appended to, just the new lines are read.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable

import msgspec

from tracekit.ingest.sources import Source
from tracekit.read.chat.growth import Grown, GrownIndex, Growth, Seen
from tracekit.read.chat.memory import EarlierLines
from tracekit.store import frames
from tracekit.store.connection import Connection, register

BOOKMARK_FROM = 2**20  # bytes. A smaller file is read again in no time.


class Bookmark(msgspec.Struct):
    """Where the last reading of a file ended."""

    size: int
    lines: int
    checksum: int  # of every byte before it, since any conversation may be changed in place
    earlier: EarlierLines


class _Held(msgspec.Struct):
    """What a file with a bookmark held."""

    seen: list[Seen]
    bookmark: Bookmark | None = None


class Change(msgspec.Struct):
    """What one reading of a file has to add to the store."""

    path: str
    seen: str  # JSON
    grown: list[Grown]


class _FileChats(msgspec.Struct):
    path: str
    seen: str


_decode = msgspec.json.Decoder(list[Seen] | _Held).decode


class Chats:
    def __init__(self) -> None:
        self._seen: dict[str, str] = {}
        self._index = GrownIndex()

    def load(self, connection: Connection, paths: list[str]) -> None:
        """Load what is needed to read these files."""
        if not paths:
            return
        query = "SELECT path, seen FROM file_chats WHERE path IN (SELECT unnest(?))"
        self._seen = dict(connection.execute(query, [paths]).fetchall())
        for row in connection.execute("FROM grown_chats ORDER BY rowid").fetchall():
            self._index.add(Grown(*row))

    def begin(self, path: str) -> tuple[Growth, Bookmark | None]:
        held = _decode(self._seen.get(path, "[]"))
        held = _Held(held) if isinstance(held, list) else held
        return Growth(held.seen, self._index), held.bookmark

    def end(self, path: str, growth: Growth, is_whole: bool, bookmark: Bookmark | None) -> Change | None:
        """A file that was read in part, or caught empty while it was being rewritten, forgets nothing."""
        if not growth.seen and not bookmark:
            return None
        seen = list((growth.seen if is_whole else growth.before | growth.seen).values())
        held = _Held(seen, bookmark) if bookmark else seen
        return Change(path, msgspec.json.encode(held).decode(), growth.grown)


def is_intact(source: Source, bookmark: Bookmark) -> bool:
    """Whether the file is as it was up to the bookmark, which is at the end of a line, and goes on."""
    if bookmark.size >= (source.size or 0):
        return False
    checksum, last = 0, b""
    with source.open() as stream:
        for start in range(0, bookmark.size, 1 << 20):
            last = stream.read(min(1 << 20, bookmark.size - start))
            checksum = zlib.crc32(last, checksum)
    return checksum == bookmark.checksum and last.endswith(b"\n")


def save(connection: Connection, changes: Iterable[Change]) -> None:
    by_path = {change.path: change for change in changes}
    if not by_path:
        return
    rows = [_FileChats(path, change.seen) for path, change in by_path.items()]
    register(connection, "read_chats", frames.of_rows(rows, _FileChats))
    connection.execute("DELETE FROM file_chats WHERE path IN (SELECT path FROM read_chats)")
    connection.execute("INSERT INTO file_chats FROM read_chats")
    if grown := [each for change in by_path.values() for each in change.grown]:
        register(connection, "read_chats", frames.of_rows(grown, Grown))
        connection.execute("INSERT INTO grown_chats FROM read_chats")
