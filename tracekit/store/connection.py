"""Open the DuckDB file briefly, waiting for whoever holds it."""

from __future__ import annotations

import contextlib
import logging
import random
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.store.engines import borrowed

Connection = duckdb.DuckDBPyConnection

_BUSY = re.compile(
    r"Could not set lock|Unique file handle conflict|being used by another process|already open in"
)
_FEW_RUNS = 200

log = logging.getLogger("tracekit")


class StoreBusy(TracekitError):
    """Another process held the store's lock for longer than we would wait."""


@contextlib.contextmanager
def connect(
    path: Path, *, write: bool, wait: float, reused: Connection | None = None
) -> Iterator[Connection]:
    """A connection with the store as its default database. Closing it releases the lock.

    An `engine` that is `reused` between writes keeps its memory, which saves a fifth of a large write's time.
    """
    with _preserve_ctrl_c(), reused.cursor() if reused else borrowed(path) as connection:
        _attach(connection, path, write, wait)
        if write:
            _keep_log_private(path)
        connection.execute("USE store; SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            yield connection
            if reused:
                connection.execute("USE memory; DETACH store; SET max_vacuum_tasks = 0")
        except BaseException as error:
            if reused:
                reused.close()
            if isinstance(error, duckdb.IOException | duckdb.FatalException | duckdb.TransactionException):
                hint = "check the disk's free space and the file's permissions, then run the command again."
                raise TracekitError(f"{path}: {_first_line(error)}", hint) from error
            raise


@contextlib.contextmanager
def _preserve_ctrl_c() -> Iterator[None]:
    """DuckDB turns Ctrl-C into errors of its own: one during a query, another while it asks for a frame."""
    try:
        yield
    except (RuntimeError, duckdb.InvalidInputException) as error:
        if str(error) == "Query interrupted" or " failed: KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        raise


def _attach(connection: Connection, path: Path, write: bool, wait: float) -> None:
    # Small row groups halve the memory that a load takes.
    options = "TYPE duckdb, ROW_GROUP_SIZE 8192" if write else "TYPE duckdb, READ_ONLY"
    if write and not path.exists():
        # Each batch leaves blocks part-filled. A quarter of the usual size makes the file a fifth smaller.
        options += ", BLOCK_SIZE 65536"
    started, told = time.monotonic(), False
    while True:
        try:
            before = _identity(path)
            connection.execute(f"ATTACH {literal(str(path))} AS store ({options})")
            if before in (None, _identity(path)):
                return
            connection.execute("DETACH store")  # A prune replaced the file as we opened it.
        except duckdb.Error as error:
            if not _BUSY.search(str(error)):
                hint = "check that --db names a tracekit store and that you may read and write it."
                raise TracekitError(f"{path} does not open: {_first_line(error)}", hint) from error
            waited = time.monotonic() - started
            if waited >= wait:
                hint = "close that program's connection, or raise lock_wait_seconds. Nothing was lost."
                raise StoreBusy(f"{path} is held by {_holder(error)}.", hint) from None
            if waited > 3 and not told:
                log.warning("waiting for %s, which is held by %s", path, _holder(error))
                told = True
            time.sleep(random.uniform(0.01, 0.08) if waited > 0.5 else 0.005)


def _identity(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


def _keep_log_private(path: Path) -> None:
    """DuckDB makes its write-ahead log with the default permissions, unless the file is there already."""
    with contextlib.suppress(OSError):
        path.with_name(f"{path.name}.wal").touch(0o600)


def _holder(error: Exception) -> str:
    match = re.search(r"(?:held in|open in)\s+(.*?\(PID \d+\))", str(error))
    return match[1] if match else "another connection"


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def literal(text: str) -> str:
    """An SQL string literal, for the few statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"


@contextlib.contextmanager
def transaction(connection: Connection) -> Iterator[None]:
    connection.begin()
    try:
        yield
    except BaseException:
        with contextlib.suppress(duckdb.Error):
            connection.rollback()
        raise
    connection.commit()


class _Stream:
    """Offers a frame through the Arrow C interface alone. Given the frame itself, DuckDB wants pyarrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


def register(connection: Connection, name: str, rows: pl.DataFrame) -> None:
    connection.register(name, _Stream(rows))


def register_ids(connection: Connection, name: str, ids: Any) -> None:
    """Make `name` a table with the one column `id`."""
    register(
        connection,
        name,
        pl.DataFrame({"id": pl.Series(ids if isinstance(ids, pl.Series) else list(ids), dtype=pl.String)}),
    )


def insert(connection: Connection, table: str, rows: pl.DataFrame, batch: int | None = None) -> None:
    if rows.height:
        register(connection, "incoming_rows", rows)
        extra = "" if batch is None else f", {batch:d} AS batch"
        connection.execute(f"INSERT INTO {table} BY NAME SELECT *{extra} FROM incoming_rows")
        connection.unregister("incoming_rows")


def frame(connection: Connection, sql: str, parameters: Any = None) -> pl.DataFrame:
    return pl.DataFrame(connection.sql(sql, params=parameters))


def column(connection: Connection, sql: str, parameters: Any = None) -> list[Any]:
    return [row[0] for row in connection.execute(sql, parameters).fetchall()]


def next_batch(connection: Connection) -> int:
    """Rows carry the number of the write that added them, which lets DuckDB skip all other row groups."""
    return int(column(connection, "SELECT nextval('batches')")[0])


def in_batches(batches: Any) -> str:
    """An SQL condition for rows of these batches."""
    numbers = sorted({int(batch) for batch in batches})
    if not numbers:
        return "false"
    return f"(batch BETWEEN {numbers[0]} AND {numbers[-1]} AND batch IN ({', '.join(map(str, numbers))}))"


def rows_of(runs: pl.DataFrame) -> str:
    """A condition for the rows of these runs, which have `run_id` and `batch`.

    DuckDB applies `list_position` before it decompresses the other columns, and `IN` only afterwards.
    """
    ids = f"[{', '.join(map(literal, runs['run_id']))}]::VARCHAR[]"
    test = (
        f"list_position({ids}, run_id) > 0" if runs.height <= _FEW_RUNS else f"run_id IN (FROM unnest({ids}))"
    )
    return f"{in_batches(runs['batch'])} AND {test}"
