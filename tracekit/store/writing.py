"""Add staged spans to the store. Writing the same spans again changes nothing."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import polars as pl

from tracekit.privacy.policy import Privacy
from tracekit.spans.span import Span, merge
from tracekit.store import carried_labels, frames, labels, refresh, shards
from tracekit.store.connection import (
    Connection,
    frame,
    in_batches,
    insert,
    next_batch,
    register,
    register_ids,
)
from tracekit.store.staging import Staged

_KEY = ["trace_id", "span_id"]


@dataclass
class Written:
    """Counts of spans."""

    new: int = 0
    updated: int = 0
    duplicate: int = 0
    pruned: int = 0

    def add(self, other: Written) -> None:
        self.new += other.new
        self.updated += other.updated
        self.duplicate += other.duplicate
        self.pruned += other.pruned


def write(connection: Connection, staged: Staged, privacy: Privacy) -> Written:
    """Call inside a transaction. Traces that the store already had become stale, for `refresh` to derive."""
    batch = next_batch(connection)
    register_ids(connection, "incoming", staged.spans["trace_id"].unique())
    pruned = dict(
        connection.execute("SELECT trace_id, kind FROM pruned WHERE trace_id IN (FROM incoming)").fetchall()
    )
    spans = _as_pruned(staged.spans, pruned, privacy) if pruned else staged.spans
    spans, carried = carried_labels.take(spans)
    trace_ids = spans["trace_id"].unique(maintain_order=True).to_list()
    shards.move_to_store(connection, "incoming")
    stored = frame(
        connection, "SELECT trace_id, span_id, batch FROM store.spans WHERE trace_id IN (FROM incoming)"
    )
    known = set(stored["trace_id"])
    new = spans.join(stored, on=_KEY, how="anti", maintain_order="left") if known else spans
    changed = _merge_known(connection, spans, stored) if new.height < spans.height else spans.clear()
    insert(connection, "store.spans", new, batch)
    insert(connection, "store.spans", changed, batch)

    relabelled = labels.set_on_traces(connection, trace_ids, staged.labels)
    touched = {*new["trace_id"], *changed["trace_id"], *relabelled}
    if staged.rules == refresh.rules_of(connection):
        stale = touched & (known | set(staged.not_derived))
        _insert_derived(connection, staged, known | pruned.keys(), batch)
        refresh.forget_checks_of_conversations(connection, staged.derived["runs"], known)
    else:
        stale = touched
    carried_labels.restore(connection, carried)
    refresh.mark_stale(connection, stale | carried.keys())
    duplicate = spans.height - new.height - changed.height + staged.repeats
    return Written(new.height, changed.height, duplicate, staged.spans.height - spans.height)


def _as_pruned(spans: pl.DataFrame, pruned: dict[str, str], privacy: Privacy) -> pl.DataFrame:
    """Leave out the traces that were deleted, and the content of those that were emptied."""
    emptied = spans.filter(
        pl.col("trace_id").is_in([key for key, kind in pruned.items() if kind == "content"])
    )
    others = spans.filter(~pl.col("trace_id").is_in(list(pruned)))
    return pl.concat([others, frames.changed(emptied, dataclasses.replace(privacy, mode="drop").apply)])


def _insert_derived(connection: Connection, staged: Staged, known: set[str], batch: int) -> None:
    runs = staged.derived["runs"]
    outdated = runs.filter(pl.col("trace_id").is_in(list(known)))["run_id"].to_list() if known else []
    for table, rows in staged.derived.items():
        insert(
            connection,
            f"store.{table}",
            rows.filter(~pl.col("run_id").is_in(outdated)) if outdated else rows,
            batch,
        )


def _merge_known(connection: Connection, spans: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Delete the stored spans that a new version adds to, and return the merged rows that replace them."""
    again = spans.join(stored, on=_KEY)
    register(connection, "again", again.select(_KEY))
    where = f"{in_batches(again['batch'].unique())} AND (trace_id, span_id) IN (SELECT (trace_id, span_id) FROM again)"
    old = frame(connection, f"SELECT {', '.join(frames.SPAN_COLUMNS)} FROM store.spans WHERE {where}").sort(
        _KEY
    )
    again = again.drop("batch").sort(_KEY)
    compared = [name for name in frames.SPAN_COLUMNS if name != "source"]
    differs = pl.select(pl.any_horizontal(old[name].ne_missing(again[name]) for name in compared)).to_series()
    merged = list(_gains(old.filter(differs), again.filter(differs)))
    rows = frames.of_spans(merged)
    if merged:
        register(connection, "again", rows.select(_KEY))
        connection.execute(f"DELETE FROM store.spans WHERE {where}")
    return rows


def _gains(old: pl.DataFrame, new: pl.DataFrame) -> Iterable[Span]:
    pairs = zip(map(frames.to_span, old.iter_rows()), map(frames.to_span, new.iter_rows()), strict=True)
    return filter(None, itertools.starmap(gain, pairs))


def gain(stored: Span, again: Span) -> Span | None:
    """The merged span, if another version adds anything but its source."""
    merged, before = merge(stored, again), merge(stored, stored)
    return None if msgspec.structs.replace(merged, source=before.source) == before else merged
