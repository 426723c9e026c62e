"""What must hold after any fault. The store is read with plain DuckDB, which repairs nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

import duckdb

STORE = "store.duckdb"

# Each table's key, which starts with the trace.
_KEYS = {
    "spans": "trace_id, span_id",
    "labels": "trace_id, span_id, kind, key",
    "runs": "run_id",
    "invocations": "run_id, invocation",
    "steps": "run_id, step",
    "findings": "run_id, finding_id",
    "checked": "run_id",
    "pruned": "trace_id",
    "stale_traces": "trace_id",
}
_VARYING = ("batch", "labelled_at", "pruned_at", "resource")  # The SDK gives each fork its own resource.

Rows = dict[tuple[object, ...], str]  # key: a hash of the row
Snapshot = dict[str, Rows]


class Violation(AssertionError):
    """tracekit broke a promise."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Violation(problem)


def snapshot(folder: Path) -> Snapshot:
    """Also checks that the store opens, and that no row is there twice."""
    try:
        with duckdb.connect(folder / STORE, read_only=True) as connection:
            return {table: _rows(connection, table) for table in _KEYS}
    except duckdb.Error as error:
        raise Violation(f"the store does not open: {error}") from error


def _rows(connection: duckdb.DuckDBPyConnection, table: str) -> Rows:
    columns = ", ".join(f'"{name}"' for name in connection.table(table).columns if name not in _VARYING)
    found = connection.sql(f"SELECT {_KEYS[table]}, md5(row({columns})::VARCHAR) FROM {table}").fetchall()
    doubled = [key for key, count in Counter(row[:-1] for row in found).items() if count > 1]
    require(not doubled, f"{table}: {len(doubled)} rows are doubled, such as {doubled[:1]}")
    return {row[:-1]: row[-1] for row in found}


def same(found: Snapshot, wanted: Snapshot, traces: Collection[str] | None = None) -> None:
    """Every column of every row is as in the reference; with `traces`, in those traces."""
    for table in _KEYS:
        ours, theirs = (
            {key: row for key, row in each[table].items() if traces is None or key[0] in traces}
            for each in (found, wanted)
        )
        _none(table, "lost", theirs.keys() - ours.keys())
        _none(table, "not in the reference", ours.keys() - theirs.keys())
        _none(table, "changed", (key for key in ours if ours[key] != theirs[key]))


def spans_between(found: Snapshot, least: Iterable[tuple[object, ...]], most: Snapshot) -> None:
    """The acknowledged spans are there. Others may be, but only whole and unchanged."""
    _none("spans", "acknowledged and lost", set(least) - found["spans"].keys())
    _none("spans", "changed", (key for key, row in found["spans"].items() if most["spans"].get(key) != row))


def _none(table: str, what: str, keys: Iterable[object]) -> None:
    listed = sorted(map(str, keys))
    require(not listed, f"{table}: {len(listed)} rows are {what}, such as {listed[:1]}")


def no_litter(folder: Path) -> None:
    """Beside the store there are only empty files, the privacy key and damaged lines that were set aside."""
    litter = {
        str(path.relative_to(folder)): path.stat().st_size
        for path in folder.rglob("*")
        if path.is_file() and path.stat().st_size > 64 and path.name != STORE and path.suffix != ".damaged"
    }
    require(not litter, f"litter stays behind: {litter}")


def has_unfinished_write(folder: Path) -> bool:
    """Whether a kill left a write-ahead log, a draft or half an inbox file."""
    return bool(drafts(folder)) or any(any(folder.rglob(pattern)) for pattern in ("*.wal", "*.partial"))


def drafts(folder: Path) -> list[str]:
    """The files of a store that was being created, or written anew by a prune."""
    patterns = ("*.draft", "*.draft.wal", "pruned.duckdb", "pruned.duckdb.wal")
    return [path.name for pattern in patterns for path in folder.rglob(pattern)]
