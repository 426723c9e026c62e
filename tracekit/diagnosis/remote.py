"""Check runs on a Dask cluster. A worker reads their steps from the shards, and needs no store."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import msgspec
import polars as pl

from tracekit.checks import registry
from tracekit.core.cluster import Cluster
from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.diagnosis import chunks, execution
from tracekit.diagnosis.chunks import Chunk, ChunkResult
from tracekit.store import shards
from tracekit.store.connection import frame, register, register_ids
from tracekit.store.database import Database

_PLACE = ("run_id", "batch", "conversation_id", "started_at")


@dataclass(frozen=True)
class _Task:
    due: Chunk
    related: pl.DataFrame  # its runs, and the others of their conversations
    folders: list[Path]


class Remote:
    def __init__(self, database: Database, runs: pl.DataFrame, keys: dict[str, str]) -> None:
        self._keys = keys
        file = Path(database.settings.file or "tracekit.toml").resolve()  # Plug-ins are found from here.
        self._settings = msgspec.structs.replace(database.settings, file=str(file), token=None, alert_to=None)
        with database.reading() as connection:
            self._folders = shards.folders(connection, database.path)
            register_ids(connection, "conversation_ids", runs["conversation_id"].drop_nulls().unique())
            self._conversations = frame(
                connection,
                f"SELECT {', '.join(_PLACE)} FROM runs WHERE conversation_id IN (FROM conversation_ids)",
            )

    @property
    def can_take(self) -> pl.Expr:
        """The runs whose whole conversation is in shards."""
        is_sharded = pl.col("batch").is_in(list(self._folders))
        unsharded = self._conversations.filter(~is_sharded)["conversation_id"].implode()
        return is_sharded & ~pl.col("conversation_id").is_in(unsharded).fill_null(False)

    def map(self, cluster: Cluster, due: list[Chunk]) -> Iterator[ChunkResult]:
        return cluster.map(
            functools.partial(_check, settings=self._settings, keys=self._keys), map(self._task, due)
        )

    def _task(self, due: Chunk) -> _Task:
        others = self._conversations.join(due.runs, on="conversation_id", how="semi")
        related = pl.concat([due.runs.select(_PLACE), others]).unique("run_id")
        return _Task(due, related, [self._folders[batch] for batch in related["batch"].unique()])


def _check(task: _Task, settings: Settings, keys: dict[str, str]) -> ChunkResult:
    checks = registry.chosen(task.due.ids, settings)
    for check in checks:
        if execution.key_of(check, settings) != keys[check.id]:
            raise TracekitError(
                f"a Dask worker has another version of the check {check.id}.", "restart the workers."
            )
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        register(connection, "related", task.related)
        connection.execute("SET TimeZone = 'UTC'; CREATE TABLE runs AS FROM related")
        shards.expose_alone(connection, task.folders)
        data = chunks.load(
            connection, task.due.runs, settings, functools.partial(shards.read_spans, task.folders)
        )
    return chunks.apply(checks, data)
