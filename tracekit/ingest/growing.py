"""What the store remembers so that a growing conversation stays one run. `read.chat.growth` has the rules."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from tracekit.read.chat.growth import Grown, GrownIndex, Growth, Seen
from tracekit.store import frames
from tracekit.store.connection import Connection, register


class Change(msgspec.Struct):
    """What one reading of a file has to add to the store."""

    path: str
    seen: str  # JSON
    grown: list[Grown]


class _FileChats(msgspec.Struct):
    path: str
    seen: str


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

    def begin(self, path: str) -> Growth:
        return Growth(msgspec.json.decode(self._seen.get(path, "[]"), type=list[Seen]), self._index)

    def end(self, path: str, growth: Growth, is_whole: bool) -> Change | None:
        """A file that was read in part, or caught empty while it was being rewritten, forgets nothing."""
        if not growth.seen:
            return None
        seen = growth.seen if is_whole else growth.before | growth.seen
        return Change(path, msgspec.json.encode(list(seen.values())).decode(), growth.grown)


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
