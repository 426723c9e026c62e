"""Spans, invocations and steps that a cluster wrote to Parquet, and that the store only lists.

A shard is a folder, `job-ID/batch=N`, which never changes. Its spans are visible while `sharded` maps their trace
to it, and its other rows while their run has its batch number. So rewriting a trace hides its old rows.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import duckdb
import filelock
import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.derive.rows import Invocation, Step
from tracekit.record.inbox import Inbox
from tracekit.spans.span import Span
from tracekit.store import frames
from tracekit.store.connection import Connection, column, in_batches, literal

COLUMNS = {
    "spans": frames.SPAN_COLUMNS,
    "invocations": Invocation.__struct_fields__,
    "steps": Step.__struct_fields__,
}
# Columns that the shards of an older format lack
_ADDED = {
    "steps": "NULL::BOOLEAN AS empty, NULL::BIGINT AS system_bytes, NULL::VARCHAR AS system_hash, "
    "NULL::BIGINT AS history_bytes"
}
_JOB = re.compile(r"job-[0-9a-f]{16}")
_NARROW = {"status": pl.Int8, "kind": pl.Int8, "dropped_attributes": pl.Int32, "dropped_events": pl.Int32}


def folders(connection: Connection, store: Path) -> dict[int, Path]:
    """Batch -> its shard."""
    rows = connection.execute("SELECT batch, folder FROM shards WHERE batch IS NOT NULL").fetchall()
    return {batch: store.parent / folder for batch, folder in rows}


def files(connection: Connection, store: Path) -> list[Path]:
    return [
        folder / f"{table}.parquet" for folder in folders(connection, store).values() for table in COLUMNS
    ]


def expose(connection: Connection, store: Path) -> None:
    """Make `spans`, `invocations` and `steps` include the shards. To write, name `store.spans` and so on."""
    if found := folders(connection, store):
        for table in COLUMNS:
            _view(connection, table, found.values(), f"FROM store.{table} UNION ALL BY NAME")


def expose_alone(connection: Connection, some: Iterable[Path]) -> None:
    """The same for a worker, which has no store: `invocations` and `steps` of the rows in its own `runs`."""
    listed = list(some)
    for table in ("invocations", "steps"):
        _view(connection, table, listed, "")


def read_spans(some: Iterable[Path], trace_ids: Collection[str]) -> dict[str, list[Span]]:
    """Trace id -> its spans, for a worker, which has no store."""
    traces: dict[str, list[Span]] = {}
    for folder in some:
        spans = pl.scan_parquet(folder / "spans.parquet", glob=False, hive_partitioning=False)
        wanted = spans.filter(pl.col("trace_id").is_in(list(trace_ids))).select(frames.SPAN_COLUMNS)
        for row in wanted.collect().iter_rows():
            traces.setdefault(row[0], []).append(frames.to_span(row))
    return traces


def _view(connection: Connection, table: str, some: Iterable[Path], local: str) -> None:
    current = "sharded USING (trace_id, batch)" if table == "spans" else "runs USING (run_id, batch)"
    try:
        connection.execute(
            f"CREATE TEMP VIEW {table} AS {local} FROM ({_rows(table, some)}) SEMI JOIN {current}"
        )
    except duckdb.Error as error:
        hint = "mount the shared storage at the same path here and on every worker, or restore the file."
        raise TracekitError(f"a shard cannot be read: {str(error).partition(chr(10))[0]}", hint) from None


def _rows(table: str, some: Iterable[Path]) -> str:
    files = ", ".join(literal(str(folder / f"{table}.parquet")) for folder in some)
    names = ", ".join(f'"{name}"' for name in COLUMNS[table])
    # Hive partitioning would let any folder above, such as agent=prod, overwrite a column.
    batch = r"regexp_extract(filename, 'batch=(\d+)[/\\][a-z]+\.parquet$', 1)::BIGINT AS batch"
    rows = f"read_parquet([{files}], hive_partitioning = false, filename = true, union_by_name = true)"
    if added := _ADDED.get(table):
        rows = f"(FROM {rows} UNION ALL BY NAME SELECT {added} WHERE false)"
    return f"SELECT {names}, {batch} FROM {rows}"


def places(ids: str) -> str:
    """SQL for the `batch` and number of `spans` of the traces in the table `ids`, without opening a shard."""
    return f"""
        SELECT trace_id, batch, count(*) AS spans FROM store.spans WHERE trace_id IN (FROM {ids}) GROUP BY ALL
        UNION ALL FROM sharded WHERE trace_id IN (FROM {ids})
    """


def move_to_store(connection: Connection, ids: str) -> None:
    """Move the spans of the traces in the table `ids` into the store, so that they can be changed there."""
    mine = f"trace_id IN (SELECT trace_id FROM sharded WHERE trace_id IN (FROM {ids}))"
    if batches := column(connection, f"SELECT DISTINCT batch FROM sharded WHERE trace_id IN (FROM {ids})"):
        connection.execute(
            f"INSERT INTO store.spans BY NAME FROM spans WHERE {in_batches(batches)} AND {mine}"
        )
        connection.execute(f"DELETE FROM sharded WHERE trace_id IN (FROM {ids})")


def save(rows: pl.DataFrame, file: Path) -> None:
    """Write the file atomically, since a task may be killed, or run twice at once."""
    file.parent.mkdir(exist_ok=True)
    draft = file.with_name(f"{file.name}.{os.urandom(4).hex()}")
    with draft.open("wb") as stream:
        rows.write_parquet(stream, row_group_size=8192)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)


def write(folder: Path, tables: Mapping[str, pl.DataFrame]) -> None:
    for table in COLUMNS:
        save(tables[table].cast(_NARROW if table == "spans" else {}), folder / f"{table}.parquet")  # type: ignore[arg-type]


@contextlib.contextmanager
def job_lock(store: Path, wait: float) -> Iterator[None]:
    """The lock that a command must hold to write or delete shards."""
    inbox = Inbox(store)
    inbox.create()
    lock = filelock.FileLock(inbox.folder / "shards.lock", timeout=wait, mode=0o600)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise TracekitError(
            f"another command is writing the shards of {store}.", "wait for it to end."
        ) from None
    try:
        yield
    finally:
        lock.release()


def new_job(connection: Connection, store: Path, root: Path) -> Path:
    """Name a folder for new shards. It is noted first, so that `sweep` finds what an interruption leaves."""
    job = root / f"job-{os.urandom(8).hex()}"
    note(connection, store, None, job)
    return job


def note(connection: Connection, store: Path, batch: int | None, folder: Path) -> None:
    """A folder under the store's own is noted by its relative path, so that the two can move together."""
    named = folder.relative_to(store.parent) if folder.is_relative_to(store.parent) else folder
    connection.execute("INSERT INTO shards VALUES (?, ?)", [batch, named.as_posix()])


def retire(connection: Connection, condition: str) -> None:
    """Mark the matching shards for `sweep` to delete."""
    connection.execute(f"UPDATE shards SET batch = NULL, folder = parse_dirpath(folder) WHERE {condition}")


def sweep(connection: Connection, store: Path) -> None:
    """Delete the files that a committed state of the store no longer lists."""
    live = set(folders(connection, store).values())
    for name in column(connection, "SELECT DISTINCT folder FROM shards WHERE batch IS NULL"):
        job = store.parent / name
        if _JOB.fullmatch(job.name) and job.is_dir():
            for child in set(job.iterdir()) - live:
                if child.is_dir():
                    shutil.rmtree(child)
                else:
                    child.unlink(missing_ok=True)
            if not any(job.iterdir()):
                job.rmdir()
    connection.execute("DELETE FROM shards WHERE batch IS NULL")


def copy_without(connection: Connection, store: Path, traces: str, runs: str) -> dict[int, Path]:
    """Rewrite each shard that holds any of these tables' ids, even in hidden rows, and leave those out."""
    found, copies = folders(connection, store), dict[int, Path]()
    if not found:
        return copies
    to_prune = {
        table: f"trace_id IN (FROM {traces})" if table == "spans" else f"run_id IN (FROM {runs})"
        for table in COLUMNS
    }
    holders = " UNION ".join(
        f"SELECT batch FROM ({_rows(t, found.values())}) WHERE {to_prune[t]}" for t in COLUMNS
    )
    jobs: dict[Path, Path] = {}
    for batch in column(connection, holders):
        root = found[batch].parent.parent
        if root not in jobs:
            jobs[root] = new_job(connection, store, root)
            make_folder(jobs[root])
        copies[batch] = jobs[root] / found[batch].name
        copies[batch].mkdir()
        for table, is_pruned in to_prune.items():
            rows = f"SELECT * EXCLUDE (batch) FROM {table} WHERE batch = {batch:d} AND NOT {is_pruned}"
            file = literal(str(copies[batch] / f"{table}.parquet"))
            connection.execute(f"COPY ({rows}) TO {file} (COMPRESSION zstd, ROW_GROUP_SIZE 8192)")
    return copies


def make_folder(job: Path) -> None:
    make_root(job.parent)
    job.mkdir()


def make_root(folder: Path) -> None:
    """The folder of all jobs is private like the store, unless it was there already."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise TracekitError(
            f"{folder} cannot be made: {error.strerror}.", "set `shards` to another folder."
        ) from None
