"""What Dask workers do in an ingest: scatter the logs' spans into parts, then build shards from the parts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.core.workers import rare_collection
from tracekit.derive import grouping
from tracekit.derive.rules import Rules
from tracekit.derive.runs import derive
from tracekit.ingest import ranges
from tracekit.ingest.batches import Batches
from tracekit.ingest.reader import FileRead, Reader
from tracekit.ingest.sources import Source
from tracekit.privacy.policy import Privacy
from tracekit.read.base import Reading
from tracekit.spans.span import Span, by_trace
from tracekit.store import frames, shards, staging
from tracekit.store.writing import Written, gain

INDEX_SCHEMA = pl.Schema({"trace_id": pl.String, "key": pl.String, "part": pl.String, "bytes": pl.Int64})
_BYTES_PER_SPAN = 700  # beside its attributes


@dataclass(frozen=True)
class Job:
    folder: Path
    rules: Rules
    labels: dict[str, str]
    privacy: Privacy

    def part(self, name: str) -> Path:
        return self.folder / "parts" / f"{name}.parquet"

    def shard(self, batch: int) -> Path:
        return self.folder / f"batch={batch}"


@dataclass(frozen=True)
class ScatterInput:
    """The input of one scatter task: a partition of byte ranges, or some whole files."""

    number: int
    partition: list[ranges.Range] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    reader: Reader | None = None


@dataclass(frozen=True)
class Scattered:
    index: pl.DataFrame  # which parts hold each trace, and its conversation as the `key`
    of_ranges: list[Reading]
    of_files: list[FileRead]


@dataclass(frozen=True)
class Plan:
    """What a worker needs to build one shard."""

    batch: int
    incoming: list[str]  # traces
    parts: list[str]
    earlier: dict[str, Path]  # the shard of each trace that has one
    labels: dict[str, dict[str, str]]  # those that the store has
    stale: set[str]  # traces to derive again even if they gain nothing

    @property
    def traces(self) -> set[str]:
        return {*self.incoming, *self.earlier}


@dataclass(frozen=True)
class Built:
    sharded: pl.DataFrame  # trace_id, spans
    runs: pl.DataFrame
    written: Written


def scatter(portion: ScatterInput, job: Job) -> Scattered:
    if not job.folder.is_dir():
        hint = "put the store, or the setting `shards`, on storage that every worker mounts at the same path."
        raise TracekitError(f"a Dask worker does not see {job.folder.parent}.", hint)
    index = [pl.DataFrame(schema=INDEX_SCHEMA)]

    def write_part(spans: list[Span], _: object) -> None:
        name, rows = f"{portion.number}-{len(index)}", frames.of_spans(spans)
        shards.save(rows, job.part(name))
        keys = pl.Series([grouping.shard_key(span, job.rules) for span in spans], dtype=pl.String)
        size = pl.col("attributes", "events").str.len_bytes().cast(pl.Int64)
        index.append(
            rows.select("trace_id", key=keys, bytes=pl.sum_horizontal(size) + _BYTES_PER_SPAN)
            .group_by("trace_id", maintain_order=True)
            .agg(pl.col("key").min(), part=pl.lit(name), bytes=pl.col("bytes").sum())
        )

    with rare_collection():
        batches, reader = Batches(job.privacy, write_part), portion.reader
        of_ranges = ranges.read(portion.partition, batches)
        of_files = [
            reader.read(source, None, batches, lambda _: None) for source in portion.sources if reader
        ]
        batches.flush()
    return Scattered(pl.concat(index), of_ranges, of_files)


def gather(plan: Plan, job: Job) -> list[Span]:
    """The spans that came in for a shard's traces."""
    return _spans_in(map(job.part, plan.parts), plan.incoming)


def build(plan: Plan, job: Job) -> Built:
    """Join each trace's old and new spans, and derive those that changed. The others stay where they are."""
    with rare_collection():
        received = gather(plan, job)
        traces = by_trace(_earlier_spans(plan))
        written, changed = Written(), set(plan.stale)
        for trace_id, found in by_trace(received).items():
            known = traces.setdefault(trace_id, {})
            for span_id, span in found.items():
                if span_id not in known:
                    written.new += 1
                elif better := gain(known[span_id], span):
                    written.updated, span = written.updated + 1, better
                else:
                    continue
                known[span_id] = span
                changed.add(trace_id)
        written.duplicate = len(received) - written.new - written.updated
        labels = plan.labels | {
            key: plan.labels.get(key, {}) | job.labels for key in plan.incoming if job.labels
        }
        changed.update(key for key in plan.incoming if labels.get(key) != plan.labels.get(key))
        whole = {trace_id: list(found.values()) for trace_id, found in traces.items() if trace_id in changed}
        tables = staging.tables(derive(whole, job.rules, labels))
        tables["spans"] = frames.of_spans([span for found in whole.values() for span in found])
    if whole:
        shards.write(job.shard(plan.batch), tables)
    return Built(tables["spans"].group_by("trace_id").len("spans"), tables["runs"], written)


def _spans_in(files: Iterable[Path], trace_ids: list[str]) -> list[Span]:
    wanted = pl.col("trace_id").is_in(trace_ids)
    found = (
        pl.scan_parquet(file, glob=False, hive_partitioning=False).filter(wanted).collect() for file in files
    )
    return [frames.to_span(row) for rows in found for row in rows.select(frames.SPAN_COLUMNS).iter_rows()]


def _earlier_spans(plan: Plan) -> list[Span]:
    """Load each trace from its current shard only: older shards may hold outdated copies of it."""
    by_shard: dict[Path, list[str]] = {}
    for trace_id, folder in plan.earlier.items():
        by_shard.setdefault(folder, []).append(trace_id)
    return [span for folder, ids in by_shard.items() for span in _spans_in([folder / "spans.parquet"], ids)]
