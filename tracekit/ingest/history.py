"""What the store remembers about the files it has read."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

import msgspec

from tracekit.ingest import growing
from tracekit.ingest.sources import Source
from tracekit.store import frames
from tracekit.store.connection import Connection, register

_ANCHOR_BYTES = 1 << 16
# These take many shapes of file, some of which a later version reads in a format of their own.
_GENERAL_FORMATS = ("table", "messages", "message-lines")


class _StoredRow(msgspec.Struct):
    path: str
    fingerprint: str | None  # None if it must be read again, because some of it was rejected
    options: str
    sha256: str | None
    variant: str
    id_variant: str  # the variant that its conversations' ids were made with
    format: str | None
    # For a file of independent lines: how far it was read, and a hash of that part's two ends.
    read_bytes: int | None = None
    read_lines: int | None = None
    anchor: str | None = None


class FileRow(_StoredRow):
    chats: growing.Change | None = None


class History:
    def __init__(self, rows: Iterable[FileRow] = ()) -> None:
        self._by_path: dict[str, FileRow] = {}
        self._by_hash: dict[str, FileRow] = {}
        self._options_by_size: dict[str, str] = {}
        self._general_sizes: set[str] = set()
        self.chats = growing.Chats()
        for row in rows:
            self.note(row)

    @classmethod
    def load(cls, connection: Connection) -> History:
        columns = ", ".join(_StoredRow.__struct_fields__)
        rows = connection.execute(f"SELECT {columns} FROM files ORDER BY ingested_at").fetchall()
        return cls(FileRow(*row) for row in rows)

    def note(self, row: FileRow) -> None:
        self._by_path[row.path] = row
        if row.fingerprint:
            self._options_by_size[_size(row.fingerprint)] = row.options
            if row.format in _GENERAL_FORMATS:
                self._general_sizes.add(_size(row.fingerprint))
        if row.sha256:
            self._by_hash[row.sha256] = row

    def is_unchanged(self, source: Source, options: str) -> bool:
        row = self._by_path.get(source.key)
        if not row or not row.fingerprint or (row.fingerprint, row.options) != (source.fingerprint, options):
            return False
        # A later file of the same size may have been a copy, which relabelled this one's runs.
        return self._options_by_size[_size(row.fingerprint)] == options

    def resume(self, source: Source, options: str) -> tuple[int, int]:
        """How many bytes and lines to skip, if the file has only been appended to."""
        row = self._by_path.get(source.key)
        if not row or not row.read_bytes or row.options != options or row.read_bytes >= (source.size or 0):
            return 0, 0
        return (
            (row.read_bytes, row.read_lines or 0) if anchor(source, row.read_bytes) == row.anchor else (0, 0)
        )

    def has_same_ids(self, source: Source, row: FileRow) -> bool:
        """Whether the file was last read whole with the options of `row`, and its runs would get the same ids."""
        last = self._by_path.get(row.path)
        if not last or not last.fingerprint or last.options != row.options:
            return False
        return not last.sha256 or self.id_variant(source, row) == last.id_variant

    def id_variant(self, source: Source, row: FileRow) -> str:
        """The variant to make ids with. A file seen before keeps its ids, so a new variant relabels it."""
        if row.sha256 is None and source.fingerprint:
            row.sha256 = _sha256(source)
            earlier = self._by_path.get(row.path)
            if earlier and row.variant not in ("", earlier.variant):
                earlier = None
            if known := self._by_hash.get(row.sha256) or earlier:
                row.id_variant, row.variant = known.id_variant, row.variant or known.variant
        return row.id_variant

    def read_otherwise(self, source: Source, format: str | None) -> tuple[FileRow, bool] | None:
        """An earlier reading of this file in a more general format, and whether the content was the same."""
        if format in _GENERAL_FORMATS or not source.fingerprint:
            return None
        size, at_path = _size(source.fingerprint), self._by_path.get(source.key)
        if at_path and not (at_path.format in _GENERAL_FORMATS and (at_path.sha256 or at_path.fingerprint)):
            at_path = None
        if at_path or size in self._general_sizes:
            same = self._by_hash.get(_sha256(source))
            if same and same.format in _GENERAL_FORMATS:
                return same, True
        if at_path is None:
            return None
        # A file whose runs all had a UUID was never hashed.
        return at_path, at_path.sha256 is None and _size(at_path.fingerprint or "") == size


def _sha256(source: Source) -> str:
    hashed = hashlib.sha256()
    with source.open() as stream:
        while block := stream.read(1 << 20):
            hashed.update(block)
    return hashed.hexdigest()


def anchor(source: Source, size: int) -> str | None:
    """A hash of both ends of the first `size` bytes, or None if they do not end with a whole line."""
    with source.open() as stream:
        start = stream.read(min(size, _ANCHOR_BYTES))
        stream.seek(max(size - _ANCHOR_BYTES, 0))
        end = stream.read(min(size, _ANCHOR_BYTES))
    return hashlib.sha256(start + end).hexdigest() if end.endswith(b"\n") else None


def _size(fingerprint: str) -> str:
    return fingerprint.partition(":")[0]


def save(connection: Connection, rows: list[FileRow]) -> None:
    if rows:
        growing.save(connection, (row.chats for row in rows if row.chats))
        stored = [_StoredRow(*msgspec.structs.astuple(row)[:-1]) for row in rows]
        register(connection, "read_files", frames.of_rows(stored, _StoredRow))
        # Keep the row of a file that has changed, so that copies of its old content are still recognised.
        connection.execute(
            """
            DELETE FROM files USING read_files
            WHERE files.path = read_files.path AND files.sha256 IS NOT DISTINCT FROM read_files.sha256
            """
        )
        connection.execute("INSERT INTO files BY NAME SELECT *, now() AS ingested_at FROM read_files")
