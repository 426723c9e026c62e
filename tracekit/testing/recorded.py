"""One test's spans as runs with findings. They take the same path as any others, through a temporary store."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec
import polars as pl

from tracekit.cases import calls
from tracekit.cases.data import Habits
from tracekit.checks import registry
from tracekit.core.config import Settings
from tracekit.diagnosis import chunks, loading, runner, toolsets
from tracekit.record.inbox import encode_span
from tracekit.report import run_view
from tracekit.report.run_view import RunDetail
from tracekit.spans.span import Span
from tracekit.store.database import Database
from tracekit.store.drain import once
from tracekit.store.selection import Selection
from tracekit.store.session import ReadOnlyDatabase


class Recorded:
    """The user's checks, prices and turn caps apply. Content is kept, since the store does not outlive the test."""

    def __init__(self, spans: list[Span], settings: Settings) -> None:
        self.span_count = len(spans)
        self.runs: list[RunDetail] = []
        self._folder = tempfile.TemporaryDirectory(prefix="tracekit-")
        own: dict[str, object] = {
            "content": "keep",
            "redact": [],
            "scheduler": None,
            "shards": None,
            "workers": 1,
        }
        local = msgspec.structs.replace(settings, db=str(Path(self._folder.name, "test.duckdb")), **own)
        self._database = ReadOnlyDatabase(local)
        if spans:
            writer = Database(local)
            writer.inbox.write(map(encode_span, spans), fsync=False)
            once.sync(writer)
            self._load(settings)

    def close(self) -> None:
        self._folder.cleanup()

    def _load(self, settings: Settings) -> None:
        with self._database.held(), self._database.reading() as connection:
            rows = loading.select_runs(connection, Selection())
            if rows.is_empty():
                return
            self._rows = toolsets.with_known_tools(connection, rows)
            self._checked_ids = [check.id for check in registry.chosen((), settings) if check.scope == "run"]
            self._checked = self._apply(self._rows, self._checked_ids)
            findings = switched_on(runner.ranked(self._checked.findings), settings)
            details = (run_view.load(connection, run_id, findings) for run_id in rows["run_id"])
            self.runs = [replace(detail, _settings=settings) for detail in details]

    def _apply(self, rows: pl.DataFrame, ids: list[str]) -> chunks.ChunkResult:
        return chunks.check(chunks.Chunk(rows, ids, "", []), self._database)

    def check(self, ids: list[str], habits: Habits | None) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The findings of these checks, even of those that are off, and their notes on what they could not see."""
        result, rows = self._checked, self._rows
        if habits:
            known = [sorted({*own, *habits.known_tools}) for own in rows["known_tools"].to_list()]
            is_idle = pl.col("tool_calls") == 0
            rows = rows.with_columns(
                known_tools=pl.Series(known, dtype=pl.List(pl.String)),
                relies_on_tools=is_idle & habits.relies_on_tools,
                is_unattended=is_idle & habits.is_unattended,
            )
        if habits or not set(ids) <= set(self._checked_ids):
            result = self._apply(rows, ids)
        is_wanted = pl.col("check").is_in(ids)
        return runner.ranked(result.findings.filter(is_wanted)), result.not_evaluated.filter(is_wanted)

    def records_tools(self) -> bool:
        return bool(self._rows["records_tools"].all())

    def writing_tools(self, expected: Iterable[str]) -> frozenset[str]:
        return calls.writing_tools(self._database, self.runs, expected)


def switched_on(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Without the rows of checks that are off for their agent."""
    pairs = rows.select("check", "agent").iter_rows()
    is_on = [registry.named(id).options(settings, agent)["enabled"] for id, agent in pairs]
    return rows.filter(pl.Series(is_on, dtype=pl.Boolean))
