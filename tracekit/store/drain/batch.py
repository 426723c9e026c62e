"""Inbox files that are staged as they arrive, and then written in one transaction."""

from __future__ import annotations

import dataclasses
import time
from pathlib import Path

import polars as pl

from tracekit.derive.rules import Rules
from tracekit.spans.span import Span
from tracekit.store.drain import inbox_files
from tracekit.store.staging import Staged, stage

MAX_BYTES = 32 * 2**20  # of inbox files in one batch


class Batch:
    """A trace is staged when its root span arrives. Traces with no root, or with later spans, wait for `close`."""

    def __init__(self, rules: Rules) -> None:
        self.files: list[Path] = []
        self.bytes = self.spans = 0
        self.created_at = self.updated_at = time.monotonic()
        self._rules = rules
        self._pieces: list[Staged] = []
        self._staged: dict[str, list[Span]] = {}
        self._waiting: dict[str, list[Span]] = {}

    def read(self, waiting: list[Path], enough_bytes: int) -> list[Path]:
        """Add the first of these inbox files, up to about `enough_bytes`. Returns the others."""
        files, size = inbox_files.first(waiting, enough_bytes)
        self.files += files
        self.bytes += size
        self.add(inbox_files.spans_in(files))
        return waiting[len(files) :]

    def add(self, spans: list[Span]) -> None:
        self.updated_at = time.monotonic()
        self.spans += len(spans)
        rooted: dict[str, None] = {}
        for span in spans:
            self._waiting.setdefault(span.trace_id, []).append(span)
            if span.parent_id is None and span.name:
                rooted[span.trace_id] = None
        whole = {key: self._waiting.pop(key) for key in rooted if key not in self._staged}
        if whole:
            self._staged |= whole
            self._pieces.append(stage([s for found in whole.values() for s in found], self._rules, {}))

    def close(self) -> Staged:
        """The staged batch: the same as calling `stage` on all of its spans at once."""
        reopened = [key for key in self._waiting if key in self._staged]
        pieces = [_without(piece, reopened) for piece in self._pieces] if reopened else self._pieces
        if self._waiting or not pieces:
            rest = [s for key, found in self._waiting.items() for s in (*self._staged.get(key, ()), *found)]
            pieces = [*pieces, stage(rest, self._rules, {})]
        spans = pl.concat([piece.spans for piece in pieces])
        derived = {
            table: pl.concat([piece.derived[table] for piece in pieces]) for table in pieces[0].derived
        }
        not_derived = list(dict.fromkeys(key for piece in pieces for key in piece.not_derived))
        return Staged(spans, derived, not_derived, self._rules, {}, self.spans - spans.height)


def _without(piece: Staged, trace_ids: list[str]) -> Staged:
    is_gone = pl.col("trace_id").is_in(trace_ids)
    runs = piece.derived["runs"].filter(is_gone)["run_id"].to_list()
    derived = {table: rows.filter(~pl.col("run_id").is_in(runs)) for table, rows in piece.derived.items()}
    return dataclasses.replace(piece, spans=piece.spans.filter(~is_gone), derived=derived)
