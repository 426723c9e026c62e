"""Run the per-run checks on one chunk of runs. This works in any process."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.checks.inputs import Runs, SpanReader
from tracekit.checks.registry import Check
from tracekit.checks.results import Finding, NotEvaluated
from tracekit.core.config import Settings
from tracekit.core.jsontext import dumps
from tracekit.core.workers import rare_collection
from tracekit.diagnosis import causes, execution
from tracekit.diagnosis.loading import in_order
from tracekit.spans.span import Span
from tracekit.store import refresh
from tracekit.store.connection import Connection, column, frame, in_batches, register_ids
from tracekit.store.database import Database

FINDING_SCHEMA: dict[str, Any] = {
    "check": pl.String,
    "severity": pl.String,
    "agent": pl.String,
    "run_id": pl.String,
    "turns": pl.List(pl.Int64),
    "steps": pl.List(pl.Int64),
    "mast": pl.String,
    "message": pl.String,
    "evidence": pl.String,
    "advice": pl.String,
    "cause_id": pl.String,
    "finding_id": pl.String,
    "wasted_turns": pl.List(pl.Int64),
    "wasted_tokens": pl.Int64,
    "wasted_usd": pl.Float64,
    "wasted_ms": pl.Float64,
}
NOTE_SCHEMA = pl.Schema(dict.fromkeys(("run_id", "check", "agent", "kind", "subject", "detail"), pl.String))


@dataclass(frozen=True)
class Chunk:
    """Runs that are due for the same checks."""

    runs: pl.DataFrame
    ids: list[str]
    prefix: str  # of their mark in `checked`
    kept: list[str]  # the keys of the checks that they have had


@dataclass
class ChunkResult:
    findings: pl.DataFrame
    notes: pl.DataFrame

    @property
    def crashed(self) -> set[str]:
        return set(self.notes.filter(kind="crashed")["check"])

    @property
    def not_evaluated(self) -> pl.DataFrame:
        return self.notes.filter(pl.col("kind") != "tally")

    @classmethod
    def joined(cls, parts: list[ChunkResult]) -> ChunkResult:
        return cls(pl.concat(each.findings for each in parts), pl.concat(each.notes for each in parts))


def as_frame(findings: Sequence[Finding]) -> pl.DataFrame:
    columns = {name: [getattr(finding, name) for finding in findings] for name in FINDING_SCHEMA}
    return pl.DataFrame(columns | {"evidence": list(map(dumps, columns["evidence"]))}, FINDING_SCHEMA)


def check(due: Chunk, database: Database) -> ChunkResult:
    checks = registry.chosen(due.ids, database.settings)
    with rare_collection():  # The data is freed within it, so the collector never has to go through it.
        return apply(checks, _loaded(database, due.runs))


def _loaded(database: Database, runs: pl.DataFrame) -> Runs:
    with database.reading() as connection:
        return load(connection, runs, database.settings, functools.partial(_read_spans, database))


def _read_spans(database: Database, trace_ids: Collection[str]) -> dict[str, list[Span]]:
    with database.reading() as connection:
        return refresh.load_spans(connection, trace_ids)


def load(
    connection: Connection, runs: pl.DataFrame, settings: Settings, read_spans: SpanReader | None = None
) -> Runs:
    invocations = in_order(connection, runs, "invocations", "*", "invocation").rechunk()
    steps = in_order(connection, runs, "steps", "*", "step").rechunk()
    register_ids(connection, "conversation_ids", runs["conversation_id"].drop_nulls().unique())
    others = """
        SELECT run_id, batch, conversation_id, started_at AS run_started_at FROM runs
        WHERE conversation_id IN (FROM conversation_ids) QUALIFY count(*) OVER (PARTITION BY conversation_id) > 1
    """
    has_conversations = runs["conversation_id"].count()
    batches = in_batches(
        column(connection, f"SELECT DISTINCT batch FROM ({others})") if has_conversations else ()
    )
    earlier = frame(
        connection,
        f"""
        SELECT conversation_id, run_started_at, run_id, step, name, arguments, result, status, empty, kind, text
        FROM (FROM steps WHERE {batches} AND kind IN ('tool', 'user')) JOIN ({others}) USING (run_id)
        """,
    ).sort("run_started_at", "run_id", "step")
    calls, requests = earlier.filter(kind="tool").drop("kind", "text"), earlier.filter(kind="user")
    return Runs(
        runs.rechunk(), invocations, steps, calls, settings, earlier_requests=requests, read_spans=read_spans
    )


def apply(checks: list[Check], data: Runs) -> ChunkResult:
    findings, notes = [], []
    for check in checks:
        for each in execution.of_runs(check, data):
            if isinstance(each, Finding):
                findings.append(each)
            elif isinstance(each, NotEvaluated):
                kind = "crashed" if isinstance(each, execution.Crashed) else "not_evaluated"
                notes.append((each.run_id, check.id, each.agent, kind, each.reason, each.fix))
            else:
                notes.append((each.run_id, check.id, each.agent, "tally", each.subject, each.outcome))
    found = as_frame(findings).unique("finding_id", keep="first", maintain_order=True)
    found = causes.with_waste(found, causes.priced(causes.wasted_turns(found), data.steps, data.invocations))
    columns = zip(*notes, strict=True) if notes else [()] * len(NOTE_SCHEMA)
    return ChunkResult(found, pl.DataFrame(dict(zip(NOTE_SCHEMA, columns, strict=True)), NOTE_SCHEMA))
