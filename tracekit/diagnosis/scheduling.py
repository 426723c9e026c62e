"""Run the per-run checks on the runs that have no cached result, in as many processes as helps."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator

import polars as pl

from tracekit.checks import registry
from tracekit.checks.registry import Check
from tracekit.core import cluster
from tracekit.core.progress import Progress
from tracekit.core.workers import Workers
from tracekit.diagnosis import cache, chunks, execution, toolsets
from tracekit.diagnosis.chunks import Chunk, ChunkResult
from tracekit.diagnosis.remote import Remote
from tracekit.store.database import Database
from tracekit.store.refresh import FROZEN

SHARED_FROM = 30_000  # steps. Fewer are checked before another process has started.
_MOST_STEPS = 70_000  # in a chunk
_CHUNKS_PER_WORKER = 3
_STEPS = pl.col("turns").fill_null(0) + pl.col("tool_calls") + 1


class CheckJob:
    """Worker processes start on entering the block. This process joins the work when it calls `result`."""

    def __init__(self, database: Database, runs: pl.DataFrame, checks: list[Check]) -> None:
        self._database, self._exits = database, contextlib.ExitStack()
        self._keys = {check.id: execution.key_of(check, database.settings) for check in checks}
        with database.reading() as connection:
            runs = toolsets.with_known_tools(connection, runs)
            self._stored, marks = cache.stored(connection, runs, list(self._keys))
        self._due = list(self._find_due(runs, marks))
        self._is_importable = all(each.is_importable for each in checks)
        self._started: list[tuple[list[Chunk], Iterator[ChunkResult]]] = []

    def __enter__(self) -> CheckJob:
        with self._exits as exits:
            scheduler = self._database.settings.scheduler
            can_send = self._is_importable and sum(each.runs.height for each in self._due) > 1
            due = self._send(scheduler) if scheduler and can_send else self._due
            self._share(exits.enter_context(self._database.workers), due)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def _send(self, scheduler: str) -> list[Chunk]:
        """Hand the cluster what it can take, and return the rest."""
        remote = Remote(self._database, pl.concat(each.runs for each in self._due), self._keys)
        remote_chunks, local_chunks = (
            [dataclasses.replace(each, runs=each.runs.filter(which)) for each in self._due]
            for which in (remote.can_take, ~remote.can_take)
        )
        if _steps(remote_chunks):
            workers = self._exits.enter_context(cluster.connect(scheduler))
            parts = _cut(remote_chunks, workers.threads)
            self._started.append((parts, remote.map(workers, parts)))
        return local_chunks

    def _share(self, workers: Workers, due: list[Chunk]) -> None:
        is_shared = workers.count > 1 and self._is_importable and _steps(due) >= SHARED_FROM
        parts = _cut(due, workers.count if is_shared else 0)
        work = functools.partial(chunks.check, database=self._database)
        self._started.append((parts, workers.map(work, parts) if is_shared else map(work, parts)))

    def _find_due(self, runs: pl.DataFrame, marks: pl.DataFrame) -> Iterator[Chunk]:
        # Whether a source records tools is learnt from its other runs too, so it is part of the mark.
        mark = pl.col("check_keys").fill_null("")
        groups = (
            runs.select("run_id", "batch", "records_tools", "toolset")
            .with_row_index()
            .join(marks, on="run_id", how="left")
            .sort("batch", "index")
            .group_by(
                mark.str.replace(f"{cache.TOOLSET}.*", ""),
                "records_tools",
                has_same_tools=mark.str.ends_with(cache.TOOLSET + pl.col("toolset")),
                maintain_order=True,
            )
        )
        readers = {id for id, check in registry.all_checks().items() if "known_tools" in check.facts.reads}
        for (keys, records_tools, has_same_tools), group in groups:
            prefix = "tools" if records_tools else "no-tools"
            kept = keys.split()[1:] if keys.split()[:1] == [prefix] else []
            kept = [key for key in kept if has_same_tools or key.rpartition("@")[0] not in readers]
            ids = [id for id, key in self._keys.items() if key not in kept]
            if ids and keys != FROZEN:
                yield Chunk(runs[group["index"]], ids, prefix, kept)

    def result(self, progress: Progress) -> ChunkResult:
        writer, found, old = cache.CacheWriter(self._database, self._keys), [], self._stored
        done, total = 0, sum(each.runs.height for each in self._due)
        for each, new in (pair for started in self._started for pair in zip(*started, strict=True)):
            writer.add(each, new)
            is_kept = ~(
                pl.col("run_id").is_in(each.runs["run_id"].implode()) & pl.col("check").is_in(each.ids)
            )
            old = ChunkResult(old.findings.filter(is_kept), old.notes.filter(is_kept))
            found.append(new)
            progress("Checking runs", done := done + each.runs.height, total)
        writer.save()
        return ChunkResult.joined([old, *found])


def check_runs(
    database: Database, runs: pl.DataFrame, checks: list[Check], progress: Progress
) -> ChunkResult:
    with CheckJob(database, runs, checks) as checking:
        return checking.result(progress)


def _steps(due: list[Chunk]) -> int:
    return sum(each.runs.select(_STEPS.sum()).item() for each in due)


def _cut(due: list[Chunk], workers: int) -> list[Chunk]:
    """Chunks that fit in memory, and enough of them for these workers to end together."""
    size = min(_steps(due) // (workers * _CHUNKS_PER_WORKER) + 1, _MOST_STEPS) if workers else _MOST_STEPS
    parts = []
    for whole in due:
        lengths = (
            whole.runs.select((_STEPS.cum_sum() // size).rle().struct.field("len")).to_series().to_list()
        )
        for start, length in zip(itertools.accumulate(lengths, initial=0), lengths, strict=False):
            parts.append(dataclasses.replace(whole, runs=whole.runs.slice(start, length)))
    return parts
