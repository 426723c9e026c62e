"""Create a store, and bring an older one up to today's format."""

from __future__ import annotations

import errno
import functools
from pathlib import Path

import duckdb
import filelock

from tracekit.core import resources
from tracekit.core.errors import TracekitError
from tracekit.record.inbox import Inbox
from tracekit.store.connection import Connection, column, connect, transaction

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@functools.cache
def scripts() -> tuple[Path, ...]:
    """The migrations in order. Number N takes a store from format N - 1 to N."""
    return tuple(sorted(resources.folder("schemas").glob("[0-9][0-9][0-9][0-9]_*.sql")))


def create(path: Path) -> None:
    """Build the store under another name and move it into place: a half-made file would never open.

    Creators take turns and use one name for the draft, so each clears away what a killed one has left.
    """
    inbox, draft = Inbox(path), path.with_name(f".{path.name}.draft")
    try:
        inbox.create()
        with filelock.FileLock(inbox.folder / "create.lock", mode=0o600):
            if path.exists() and path.stat().st_size:  # An empty file was left by mktemp or touch.
                return  # Another process was quicker.
            try:
                build(draft)
                draft.replace(path)
            finally:
                remove(draft)
    except OSError as error:
        hint = "free some space." if error.errno in _NO_ROOM else "choose another --db."
        raise TracekitError(f"{path} cannot be created: {error.strerror}.", hint) from error


def build(draft: Path) -> None:
    """Write an empty store in place of `draft`, which nobody else may be using."""
    remove(draft)
    with connect(draft, write=True, wait=0) as connection:
        draft.chmod(0o600)
        upgrade(connection, 0)
        # Closing would do this too, but keeps quiet if the disk is full, and the tables stay in the log.
        connection.execute("CHECKPOINT")


def remove(draft: Path) -> None:
    for file in (draft, draft.with_name(f"{draft.name}.wal")):
        file.unlink(missing_ok=True)


def version(connection: Connection, path: Path) -> int:
    """The store's format. One that is not ours, or is newer than we know, is refused."""
    try:
        found = int(get(connection, "format") or "")
    except (duckdb.CatalogException, duckdb.BinderException, duckdb.ConversionException, ValueError):
        raise TracekitError(
            f"{path} is a DuckDB file, but not a tracekit store.", "choose another --db."
        ) from None
    if found > len(scripts()):
        raise TracekitError(
            f"{path} was written by a newer tracekit: its format is {found}, and this one reads up to "
            f"{len(scripts())}. It was not changed.",
            "upgrade tracekit.",
        )
    return found


def is_current(connection: Connection, path: Path) -> bool:
    return version(connection, path) == len(scripts())


def upgrade(connection: Connection, current: int) -> None:
    for number, script in enumerate(scripts()[current:], current + 1):
        try:
            with transaction(connection):
                connection.execute(script.read_text(encoding="utf-8"))
                put(connection, "format", str(number))
        except duckdb.Error as error:
            raise TracekitError(
                f"migration {script.name} failed, and the store stays at format {number - 1}: {error}",
                "check the disk's free space, then run the command again.",
            ) from error


def get(connection: Connection, key: str) -> str | None:
    return next(iter(column(connection, "SELECT value FROM meta WHERE key = ?", [key])), None)


def put(connection: Connection, key: str, value: str) -> None:
    connection.execute("DELETE FROM meta WHERE key = ?", [key])
    connection.execute("INSERT INTO meta VALUES (?, ?)", [key, value])
