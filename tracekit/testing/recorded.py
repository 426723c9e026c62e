"""One test's spans as runs with findings. They take the same path as any others, through a temporary store."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec
import polars as pl

from tracekit.cases import calls
from tracekit.checks import registry
from tracekit.checks.registry import Check
from tracekit.core.config import Settings
from tracekit.core.progress import no_progress
from tracekit.diagnosis import loading, runner
from tracekit.diagnosis.scheduling import check_runs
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
        database = self._database
        with database.held(), database.reading() as connection:
            self._rows = loading.select_runs(connection, Selection())
            if self._rows.height:
                enabled = [check for check in registry.chosen((), settings) if check.scope == "run"]
                self._checked = check_runs(database, self._rows, enabled, no_progress)
                self._checked_ids = {check.id for check in enabled}
                findings = runner.ranked(self._checked.findings)
                self.runs = [
                    replace(
                        run_view.load(connection, run_id, switched_on(findings, settings)), _settings=settings
                    )
                    for run_id in self._rows["run_id"]
                ]

    def check(self, checks: list[Check]) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The findings of these checks, even of those that are off, and their notes on what they could not see."""
        ids = [check.id for check in checks]
        result = self._checked
        if not self._checked_ids.issuperset(ids):
            result = check_runs(self._database, self._rows, checks, no_progress)
        is_wanted = pl.col("check").is_in(pl.Series(ids, dtype=pl.String).implode())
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
