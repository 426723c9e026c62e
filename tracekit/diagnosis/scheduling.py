"""Run the per-run checks on the runs that have no cached result, in as many processes as helps."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

import polars as pl

from tracekit.checks import registry
from tracekit.checks.pieces import STEPS
from tracekit.checks.registry import Check
from tracekit.core import cluster
from tracekit.core.progress import Progress
from tracekit.diagnosis import cache, chunks, execution, loading, toolsets
from tracekit.diagnosis.chunks import Chunk, ChunkResult
from tracekit.diagnosis.remote import Remote
from tracekit.store.database import Database
from tracekit.store.refresh import FROZEN

SHARED_FROM = 30_000  # steps. Fewer are checked before another process has started.
_MOST_STEPS = 70_000  # in a chunk
_CHUNKS_PER_WORKER = 3
_WORTH_A_CHUNK = 25_000  # steps. Even an empty chunk takes a quarter of a second.
_RUNS_AT_ONCE = 50_000


@dataclasses.dataclass
class _Window:
    """Runs whose results are in memory together: those that were stored, and those on their way."""

    run_ids: pl.Series
    stored: ChunkResult
    started: list[tuple[list[Chunk], Iterator[ChunkResult]]]


class CheckJob:
    """Worker processes start on entering the block. This process joins the work when it calls `results`."""

    def __init__(self, database: Database, runs: pl.DataFrame, checks: list[Check]) -> None:
        self._database, self._runs, self._exits = database, runs, contextlib.ExitStack()
        self._keys = {check.id: execution.key_of(check, database.settings) for check in checks}
        self._is_importable = all(each.is_importable for each in checks)
        self._toolsets: pl.DataFrame | None = None
        self._cluster: cluster.Cluster | None = None
        self.changed = (
            0  # runs that could not be checked, as the store no longer has them as they were selected
        )

    def __enter__(self) -> CheckJob:
        with self._exits as exits:
            exits.enter_context(self._database.workers)
            self._window = self._start(0)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def _start(self, first: int) -> _Window:
        window = self._runs.slice(first, _RUNS_AT_ONCE)
        with self._database.reading() as connection:
            if self._toolsets is None:
                self._toolsets = toolsets.learn(connection, self._runs["agent"])
            runs = toolsets.added(loading.with_details(connection, window), self._toolsets)
            stored, marks = cache.stored(connection, runs, list(self._keys))
        self.changed += window.height - runs.height
        due, scheduler = list(self._find_due(runs, marks)), self._database.settings.scheduler
        started = _Window(window["run_id"], stored, [])
        can_send = self._is_importable and sum(each.runs.height for each in due) > 1
        self._share(started, self._send(started, due, scheduler) if scheduler and can_send else due)
        return started

    def _send(self, window: _Window, due: list[Chunk], scheduler: str) -> list[Chunk]:
        """Hand the cluster what it can take, and return the rest."""
        remote = Remote(self._database, pl.concat(each.runs for each in due), self._keys)
        remote_chunks, local_chunks = (
            [dataclasses.replace(each, runs=each.runs.filter(which)) for each in due]
            for which in (remote.can_take, ~remote.can_take)
        )
        if _steps(remote_chunks):
            self._cluster = self._cluster or self._exits.enter_context(cluster.connect(scheduler))
            parts = _cut(remote_chunks, self._cluster.threads)
            window.started.append((parts, remote.map(self._cluster, parts)))
        return local_chunks

    def _share(self, window: _Window, due: list[Chunk]) -> None:
        workers = self._database.workers
        is_shared = workers.count > 1 and self._is_importable and _steps(due) >= SHARED_FROM
        parts = _cut(due, workers.count if is_shared else 0)
        work = functools.partial(chunks.check, database=self._database)
        window.started.append((parts, workers.map(work, parts) if is_shared else map(work, parts)))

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

    def results(self, progress: Progress) -> Iterator[tuple[pl.Series, ChunkResult]]:
        """The ids of the runs in order, some at a time, with what the checks say of them."""
        writer, done = cache.CacheWriter(self._database, self._keys), 0
        for first in range(0, max(self._runs.height, 1), _RUNS_AT_ONCE):
            window = self._window = self._start(first) if first else self._window
            found, old = [], window.stored
            due = sum(each.runs.height for parts, _ in window.started for each in parts)
            total = done + due + max(self._runs.height - first - _RUNS_AT_ONCE, 0)
            for each, new in (pair for started in window.started for pair in zip(*started, strict=True)):
                writer.add(each, new)
                is_kept = ~(
                    pl.col("run_id").is_in(each.runs["run_id"].implode()) & pl.col("check").is_in(each.ids)
                )
                old = ChunkResult(old.findings.filter(is_kept), old.notes.filter(is_kept))
                found.append(new)
                progress("Checking runs", done := done + each.runs.height, total)
            writer.save()
            yield window.run_ids, ChunkResult.joined([old, *found])
        del self._window


def check_runs(
    database: Database, runs: pl.DataFrame, checks: list[Check], progress: Progress
) -> ChunkResult:
    """With every note, of which a run can have a dozen. For many runs, use `findings_in` or a `CheckJob`."""
    with CheckJob(database, runs, checks) as checking:
        return ChunkResult.joined([result for _, result in checking.results(progress)])


def findings_in(
    database: Database, runs: pl.DataFrame, checks: list[Check], progress: Progress
) -> pl.DataFrame:
    with CheckJob(database, runs, checks) as checking:
        return pl.concat(result.findings for _, result in checking.results(progress))


def _steps(due: list[Chunk]) -> int:
    return sum(each.runs.select(STEPS.sum()).item() for each in due)


def _cut(due: list[Chunk], workers: int) -> list[Chunk]:
    """Chunks that fit in memory, and enough of them for these workers to end together."""
    share = _steps(due) // workers + 1 if workers else _MOST_STEPS
    size = min(max(share // _CHUNKS_PER_WORKER, _WORTH_A_CHUNK), share, _MOST_STEPS) if workers else share
    return [
        dataclasses.replace(whole, runs=runs) for whole in due for _, runs in loading.slices(whole.runs, size)
    ]
