"""The runs of each variant, ready to compare."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from tracekit.checks import registry
from tracekit.checks.inputs import TOKENS
from tracekit.compare import error_findings
from tracekit.compare.error_findings import ErrorFindings
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.progress import Progress
from tracekit.diagnosis import runner
from tracekit.diagnosis.result import RANK
from tracekit.explain import loading
from tracekit.explain.loading import RunData
from tracekit.store.connection import column, frame, in_batches, register_ids
from tracekit.store.database import Database
from tracekit.store.selection import Selection, key_sql

# Runs that ended so and have no outcome of their own count as failures.
CRASHES = ("error", "timeout", "incomplete", "max_turns", "max_tokens", "budget")


@dataclass(frozen=True)
class Arm:
    name: str
    runs: pl.DataFrame
    agents: frozenset[str]
    models: frozenset[str]
    data: RunData  # what failure reasons are worked out from
    errors: ErrorFindings  # of all its runs, also where `runs` is cut down to the shared tasks

    @functools.cached_property
    def tasks(self) -> frozenset[str]:
        return frozenset(self.runs["task_id"].drop_nulls())

    @functools.cached_property
    def trials(self) -> pl.DataFrame:
        """Per task: how many runs have an outcome, and how many of them succeeded."""
        known = self.runs.drop_nulls(["task_id", "success"])
        return (
            known.group_by("task_id").agg(successes=pl.col("success").sum(), trials=pl.len()).sort("task_id")
        )


def load(
    database: Database, names: list[str], by: str, selection: Selection, progress: Progress
) -> list[Arm]:
    return load_each(dict.fromkeys(names, (database, selection)), by, progress)


def load_each(homes: Mapping[str, tuple[Database, Selection]], by: str, progress: Progress) -> list[Arm]:
    """Each variant from the store that holds it."""
    is_one_store = len({database for database, _ in homes.values()}) == 1
    arms = []
    for name, (database, selection) in homes.items():
        try:
            arms.append(_arm(database, name, by, selection, progress))
        except TracekitError as error:
            if is_one_store:
                raise
            raise TracekitError(f"in {name}, {error.message}", error.hint) from None
    return _measured(arms)


def _arm(database: Database, name: str, by: str, selection: Selection, progress: Progress) -> Arm:
    with database.reading() as connection:
        expression, parameters, _ = key_sql(connection, by)
        known = column(connection, f"SELECT DISTINCT ({expression})::VARCHAR FROM runs", parameters)
    known = sorted(filter(None, known))
    own = dataclasses.replace(selection, where={**selection.where, by: name})
    analysis = runner.analyse(database, own, (), progress, per_run_only=True)
    diagnosis, runs, outlines = analysis.diagnosis, analysis.runs, analysis.outlines.whole
    if runs.is_empty():
        hint = suggest(name, known) if known else f"label runs with `tracekit ingest --set {by}={name}`."
        raise TracekitError(
            f"no finished run has {by} = {name!r}.", "widen the filters." if name in known else hint
        )
    data = loading.load(database, runs, diagnosis.findings, is_part=True)
    faults = (
        diagnosis.findings.filter(RANK > 0).group_by("run_id").agg(findings=pl.col("cause_id").n_unique())
    )
    runs = runs.join(faults, on="run_id", how="left").join(_answers(database, runs), on="run_id", how="left")
    errors = diagnosis.findings.filter(severity="error").group_by("run_id").agg(errors="check")
    missed = pl.concat(
        analysis.missed_by(id).to_frame().with_columns(check=pl.lit(id)) for id in registry.all_checks()
    )
    unchecked = missed.group_by("run_id").agg(unchecked="check")
    runs = runs.join(errors, on="run_id", how="left").join(unchecked, on="run_id", how="left")
    models = outlines.steps.filter(kind="model")["name"].drop_nulls().unique()
    agents = frozenset(outlines.invocations["agent"])
    return Arm(
        name, runs.sort("run_id"), agents, frozenset(models), data, error_findings.load(database, analysis)
    )


def _answers(database: Database, runs: pl.DataFrame) -> pl.DataFrame:
    """The start of each run's final answer."""
    with database.reading() as connection:
        register_ids(connection, "chosen", runs["run_id"])
        mine = f"{in_batches(runs['batch'].unique())} AND run_id IN (FROM chosen) AND kind = 'model'"
        return frame(
            connection,
            f"SELECT run_id, left(arg_max(text, step), 200) AS answer FROM steps WHERE {mine} GROUP BY ALL",
        )


def _measured(arms: list[Arm]) -> list[Arm]:
    """Add the columns that are compared. Partial usage is left out: it would look like a saving."""
    crashed = pl.col("exit_reason").is_in(CRASHES)
    scores = pl.concat([arm.runs["score"] for arm in arms]).to_frame().select(pl.col("score").min()).item()
    failed = {"success": pl.lit(False), "score": pl.lit(min(scores or 0.0, 0.0))}
    # Where the runs that ended well have no outcomes, counting only the crashes would give 0%.
    outcomes = [
        pl.coalesce(name, pl.when(crashed & ((pl.col(name).count() > 0) | crashed.all())).then(worst))
        for name, worst in failed.items()
        if any(arm.runs[name].count() for arm in arms)
    ]
    return [
        replace(
            arm,
            runs=arm.runs.with_columns(
                *outcomes,
                has_success=pl.col("success").is_not_null(),  # of its own, and not for having crashed
                has_score=pl.col("score").is_not_null(),
                findings=pl.col("findings").fill_null(0),
                tokens=pl.when(~pl.col("tokens_partial")).then(TOKENS),
                cost=pl.when(~pl.col("cost_partial")).then("cost_usd"),
                latency="duration_ms",
                unit=pl.coalesce("task_id", "conversation_id", "run_id"),
            ),
        )
        for arm in arms
    ]
