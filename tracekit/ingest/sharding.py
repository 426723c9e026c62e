"""Load sources on a Dask cluster: hand out the work, and list in the store what the workers have built."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from tracekit.core import cluster
from tracekit.core.errors import TracekitError
from tracekit.core.progress import Progress
from tracekit.ingest import history, ranges, tasks
from tracekit.ingest.reader import Advance, FileRead, Reader
from tracekit.ingest.sources import Source, in_groups
from tracekit.ingest.tasks import Built, Job, Plan, ScatterInput
from tracekit.read.base import Reading
from tracekit.store import labels, refresh, shards, staging, writing
from tracekit.store.connection import Connection, column, frame, insert, next_batch, register_ids
from tracekit.store.database import Database
from tracekit.store.writing import Written

PORTION_BYTES = 128 * 2**20  # of logs, for one task
SHARD_BYTES = 64 * 2**20  # of spans before compression
GROUP_BYTES = 64 * 2**30  # This process holds a row for each trace of a group.
_BYTES_PER_STALE_SPAN = 3000


def load(
    database: Database, reader: Reader, sources: list[Source], advance: Advance, progress: Progress
) -> tuple[Written, list[FileRead]]:
    """Also derives the shards' stale traces, so with no sources that is all it does."""
    for source in sources:
        if not (source.fingerprint or source.opener):
            raise TracekitError(
                f"Dask workers cannot read {source.name}.", "save it on the shared storage first."
            )
    settings, path = database.settings, database.path
    root = (
        Path(settings.shards).expanduser().resolve()
        if settings.shards
        else path.with_name(f"{path.name}.shards")
    )
    with (
        cluster.connect(settings.scheduler or "") as workers,
        shards.job_lock(path, settings.lock_wait_seconds),
    ):
        with database.writing() as connection:
            shards.sweep(connection, path)
            folder, rules = shards.new_job(connection, path, root), refresh.rules_of(connection)
        shards.make_folder(folder)
        job = Job(folder, rules, reader.options.labels, database.privacy.portable())
        index, results = _scatter(workers, job, reader, sources, advance)
        written = _build(workers, job, database, index, progress)
        with database.writing() as connection:
            stored = zip(sources, results, strict=True)
            history.save(connection, [each.row for source, each in stored if each.row and source.fingerprint])
            shards.retire(connection, "batch NOT IN (SELECT batch FROM sharded UNION SELECT batch FROM runs)")
        with database.writing() as connection:
            shards.sweep(connection, path)
    return written, results


def catch_up(database: Database, reader: Reader, progress: Progress) -> None:
    """Derive the shards' stale traces on the cluster, before this process would do it alone."""
    with database.writing() as connection:
        is_due = _stale(connection).height > 0
    if is_due:
        load(database, reader, [], lambda _: None, progress)


def _scatter(
    workers: cluster.Cluster, job: Job, reader: Reader, given: list[Source], advance: Advance
) -> tuple[pl.DataFrame, list[FileRead]]:
    sources = [dataclasses.replace(source, path=source.path and source.path.absolute()) for source in given]
    unread = {source.key: rest for source in sources if (rest := reader.unread_range(source))}
    size = sum(rest.end - rest.start for rest in unread.values())
    partitions = ranges.split(list(unread.values()), -(-size // PORTION_BYTES)) if unread else []
    others = in_groups([source for source in sources if source.key not in unread], PORTION_BYTES)
    portions = [ScatterInput(number, partition) for number, partition in enumerate(partitions)]
    portions += [ScatterInput(number, [], some, reader) for number, some in enumerate(others, len(portions))]
    index, results = [pl.DataFrame(schema=tasks.INDEX_SCHEMA)], dict[str, FileRead]()
    of_ranges: dict[str, list[Reading]] = {key: [] for key in unread}
    for portion, done in zip(
        portions, workers.map(functools.partial(tasks.scatter, job=job), portions), strict=True
    ):
        index.append(done.index)
        for part, reading in zip(portion.partition, done.of_ranges, strict=True):
            of_ranges[part.source.key].append(reading)
            advance(part.end - part.start)
        for source, result in zip(portion.sources, done.of_files, strict=True):
            results[source.key] = result
            advance(source.size or 0)
    results |= {key: reader.summarise(rest, of_ranges[key]) for key, rest in unread.items()}
    return pl.concat(index), [results[source.key] for source in sources]


def _build(
    workers: cluster.Cluster, job: Job, database: Database, index: pl.DataFrame, progress: Progress
) -> Written:
    with database.writing() as connection:
        plans, at_home = _plan(connection, database.path, index)
    written = Written()
    for done, (plan, built) in enumerate(
        zip(plans, workers.map(functools.partial(tasks.build, job=job), plans), strict=True), 1
    ):
        with database.writing() as connection:
            if _is_still_valid(connection, database.path, plan, job):
                _register_shard(connection, database.path, plan, built, job)
                written.add(built.written)
            else:
                at_home.append(plan)
        progress("Deriving runs", done, len(plans))
    for plan in at_home:
        staged = staging.stage(tasks.gather(plan, job), job.rules, job.labels)
        with database.writing() as connection:
            written.add(writing.write(connection, staged, database.privacy))
    return written


def _stale(connection: Connection) -> pl.DataFrame:
    """The stale traces for workers to derive. Empty if runs span traces: only the store can find the others."""
    where = "false" if refresh.rules_of(connection).joins_traces else "trace_id IN (FROM stale_traces)"
    size = f"spans * {_BYTES_PER_STALE_SPAN} AS bytes"
    return frame(connection, f"SELECT trace_id, {size} FROM sharded WHERE {where} ORDER BY batch, trace_id")


def _plan(connection: Connection, store: Path, index: pl.DataFrame) -> tuple[list[Plan], list[Plan]]:
    """The shards to build, and the plans for traces that the store holds itself or has pruned.

    Shards are filled in log order, so building one reads few parts and querying a week reads few shards.
    """
    stale = _stale(connection)
    stale_ids = set(stale["trace_id"])
    traces = (
        pl.concat([index, stale], how="diagonal")
        .group_by("trace_id", maintain_order=True)
        .agg(pl.col("key").min(), pl.col("bytes").sum(), pl.col("part").drop_nulls())
        .with_columns(pl.col("key").fill_null(pl.col("trace_id")))
    )
    register_ids(connection, "planned", traces["trace_id"])
    is_home = pl.col("trace_id").is_in(_unsharded_traces(connection))
    folders = shards.folders(connection, store)

    def plans(some: pl.DataFrame) -> Iterator[Plan]:
        sizes = some.group_by("key", maintain_order=True).agg(pl.col("bytes").sum())
        numbers = sizes.select("key", shard=(pl.col("bytes").cum_sum() - pl.col("bytes")) // SHARD_BYTES)
        for rows in some.join(numbers, on="key", maintain_order="left").partition_by("shard"):
            ids = rows["trace_id"].to_list()
            earlier, known_labels = _stored(connection, folders, ids)
            incoming = rows.filter(pl.col("part").list.len() > 0)["trace_id"].to_list()
            parts = rows["part"].explode().drop_nulls().unique(maintain_order=True).to_list()
            yield Plan(
                next_batch(connection), incoming, parts, earlier, known_labels, stale_ids.intersection(ids)
            )

    return list(plans(traces.filter(~is_home))), list(plans(traces.filter(is_home)))


def _unsharded_traces(connection: Connection) -> list[str]:
    own = "SELECT trace_id FROM store.spans UNION ALL SELECT trace_id FROM pruned"
    return column(connection, f"SELECT DISTINCT trace_id FROM ({own}) WHERE trace_id IN (FROM planned)")


def _stored(
    connection: Connection, folders: dict[int, Path], trace_ids: list[str]
) -> tuple[dict[str, Path], dict[str, dict[str, str]]]:
    """The shards and the labels that these traces have now."""
    register_ids(connection, "planned", trace_ids)
    places = connection.execute(
        "SELECT trace_id, batch FROM sharded WHERE trace_id IN (FROM planned)"
    ).fetchall()
    return {trace_id: folders[batch] for trace_id, batch in places}, labels.of_traces(connection, trace_ids)


def _is_still_valid(connection: Connection, store: Path, plan: Plan, job: Job) -> bool:
    """Whether no other command has touched the plan's traces, or the rules, meanwhile."""
    now = _stored(connection, shards.folders(connection, store), list(plan.traces))
    return (
        now == (plan.earlier, plan.labels)
        and not _unsharded_traces(connection)
        and refresh.rules_of(connection) == job.rules
    )


def _register_shard(connection: Connection, store: Path, plan: Plan, built: Built, job: Job) -> None:
    labels.set_on_traces(connection, plan.incoming, job.labels)
    if built.sharded.is_empty():
        return
    shards.note(connection, store, plan.batch, job.shard(plan.batch))
    register_ids(connection, "rebuilt", built.sharded["trace_id"])
    connection.execute("DELETE FROM sharded WHERE trace_id IN (FROM rebuilt)")
    insert(connection, "sharded", built.sharded, plan.batch)
    runs = built.runs
    if job.rules.joins_traces:  # A run that has traces elsewhere too is left for `refresh` to join.
        register_ids(connection, "built", runs["run_id"])
        taken = column(connection, "SELECT run_id FROM runs WHERE run_id IN (FROM built)")
        has_earlier = pl.col("trace_ids").list.eval(pl.element().is_in(list(plan.earlier))).list.any()
        is_partial = pl.col("run_id").is_in(taken) | has_earlier
        again = plan.earlier.keys() & set(built.sharded["trace_id"])
        refresh.mark_stale(
            connection, again.union(runs.filter(is_partial)["trace_ids"].explode().drop_nulls())
        )
        runs = runs.filter(~is_partial)
    else:
        connection.execute("DELETE FROM stale_traces WHERE trace_id IN (FROM rebuilt)")
        old = connection.execute("SELECT run_id, batch FROM runs WHERE trace_id IN (FROM rebuilt)").fetchall()
        refresh.delete_runs(connection, old)
    insert(connection, "runs", runs, plan.batch)
    refresh.forget_checks_of_conversations(connection, runs, set())
