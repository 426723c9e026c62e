"""Start DuckDB instances, and keep idle ones for the next operation.

Starting one takes 20 ms, which is more than most reads, and a command opens the store ten times or more.
An idle instance has nothing attached, so it holds no lock and none of a store's data.
"""

from __future__ import annotations

import atexit
import contextlib
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "memory_limit": "1GB",
    # Merging part-filled row groups at every close would compress each batch twice.
    "max_vacuum_tasks": 0,
}
_MOST_IDLE = 2
# Setting the memory limit makes DuckDB give the memory that it has freed back to the system.
_RESET = (
    "DETACH store; SET max_vacuum_tasks = 0; SET temp_directory = ''; SET memory_limit = '{memory_limit}'"
)

_idle: deque[Connection] = deque()
_reusable: set[int] = set()  # The ids of borrowed connections that have run only our own SQL


def engine(path: Path, **config: Any) -> Connection:
    """A new DuckDB instance with nothing attached."""
    return duckdb.connect(config=_CONFIG | {"temp_directory": _spill(path)} | config)


@contextlib.contextmanager
def borrowed(path: Path) -> Iterator[Connection]:
    """A connection to an instance that nobody else is using. What it attaches as `store` is detached at the end."""
    try:
        instance = _idle.pop()
    except IndexError:
        instance = engine(path)
    keep = False
    try:
        # Temporary tables, registered frames and the default database end with the cursor.
        with instance.cursor() as connection:
            _reusable.add(id(connection))
            try:
                connection.execute("SET temp_directory = ?", [_spill(path)])
                yield connection
                is_reusable = id(connection) in _reusable
            finally:
                do_not_reuse(connection)
        keep = is_reusable and len(_idle) < _MOST_IDLE and _reset(instance)
    finally:
        if keep:
            _idle.append(instance)
        else:
            instance.close()


def do_not_reuse(connection: Connection) -> None:
    """Call this before running a user's SQL, which may change settings or leave things in the instance."""
    _reusable.discard(id(connection))


def _reset(instance: Connection) -> bool:
    """Whether the instance is as new again. One that has spilled to disk refuses, and must close to clean up."""
    try:
        instance.execute(_RESET.format_map(_CONFIG))
    except duckdb.Error:
        return False
    return True


def _spill(path: Path) -> str:
    return str(path.with_name(f"{path.name}.inbox") / "spill")


def _close_idle() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().close()


atexit.register(_close_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle)  # A child would inherit an instance without its threads.
