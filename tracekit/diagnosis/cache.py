"""Cache each run's findings in the store, so that only new runs are checked."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.diagnosis.chunks import FINDING_SCHEMA, Chunk, ChunkResult
from tracekit.store.connection import Connection, frame, insert, register, register_ids
from tracekit.store.database import Database

TOOLSET = " toolset="  # In `check_keys`, before the digest of the tools that the agent was known to have
_WAIT = 2

log = logging.getLogger("tracekit")


def stored(connection: Connection, runs: pl.DataFrame, ids: list[str]) -> tuple[ChunkResult, pl.DataFrame]:
    """The outcomes of these checks, and each run's `check_keys`: which checks it has had."""
    register_ids(connection, "chosen", runs["run_id"])
    marks = frame(connection, "FROM checked WHERE run_id IN (FROM chosen)")
    mine = 'WHERE run_id IN (FROM chosen) AND list_contains($checks::VARCHAR[], "check")'
    columns = ", ".join(f'"{name}"' for name in FINDING_SCHEMA)
    findings = frame(connection, f"SELECT {columns} FROM findings {mine}", {"checks": ids})
    notes = frame(connection, f"FROM check_notes {mine}", {"checks": ids})
    return ChunkResult(findings.cast(pl.Schema(FINDING_SCHEMA)), notes), marks


@dataclass
class _Unsaved:
    runs: pl.DataFrame  # run_id, batch, check_keys
    ids: list[str]
    new: ChunkResult


class CacheWriter:
    """The cache only saves time, so a store that is busy or read-only is no error."""

    def __init__(self, database: Database, keys: dict[str, str]) -> None:
        self._database, self._keys = database, keys
        self._unsaved: list[_Unsaved] = []

    def add(self, done: Chunk, new: ChunkResult) -> None:
        marks = [key for key in done.kept if key.rpartition("@")[0] not in done.ids]
        marks += [self._keys[id] for id in done.ids if id not in new.crashed]
        mark = " ".join([done.prefix, *sorted(marks)])
        self._unsaved.append(
            _Unsaved(
                done.runs.select("run_id", "batch", check_keys=mark + TOOLSET + pl.col("toolset")),
                done.ids,
                new,
            )
        )

    def save(self) -> None:
        if not self._unsaved:
            return
        try:
            with self._database.writing(_WAIT) as connection:
                for ids in {tuple(each.ids) for each in self._unsaved}:
                    self._write(connection, [each for each in self._unsaved if tuple(each.ids) == ids])
        except TracekitError as error:
            log.debug("findings were not kept: %s", error.message)
        self._unsaved.clear()

    def _write(self, connection: Connection, alike: list[_Unsaved]) -> None:
        runs, new = pl.concat(each.runs for each in alike), ChunkResult.joined([each.new for each in alike])
        register(connection, "seen", runs.select("run_id", "batch"))
        # A run that was derived again meanwhile has another batch.
        changed = frame(connection, "SELECT run_id FROM seen ANTI JOIN runs USING (run_id, batch)")
        is_unchanged = ~pl.col("run_id").is_in(changed["run_id"].implode())
        register_ids(connection, "chosen", runs.filter(is_unchanged)["run_id"])
        for table in ("findings", "check_notes"):
            where = 'run_id IN (FROM chosen) AND list_contains(?::VARCHAR[], "check")'
            connection.execute(f"DELETE FROM {table} WHERE {where}", [alike[0].ids])
        connection.execute("DELETE FROM checked WHERE run_id IN (FROM chosen)")
        keyed = new.findings.with_columns(check_key=pl.col("check").replace(self._keys))
        for table, rows in (("checked", runs.drop("batch")), ("findings", keyed), ("check_notes", new.notes)):
            insert(connection, table, rows.filter(is_unchanged))
