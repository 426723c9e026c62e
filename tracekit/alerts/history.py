"""Load what a look is based on: the last four weeks of runs, their errors and their measures."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from tracekit.alerts.problems import DAY, WEEK, problem_id
from tracekit.compare import reason_trends, signals
from tracekit.compare.signals import Signal
from tracekit.core.progress import Progress
from tracekit.diagnosis import runner
from tracekit.diagnosis.result import Analysis
from tracekit.explain.patterns import signature
from tracekit.explain.result import Reason
from tracekit.explain.traits import BAD_EXITS
from tracekit.report.screening import Screen
from tracekit.store.connection import frame, in_batches, register_ids
from tracekit.store.database import Database
from tracekit.store.selection import Selection

LENGTH = 4 * WEEK
_CLOCK_ERROR = timedelta(minutes=10)  # A run that is dated further ahead has a wrong clock.
_QUOTED = 5000  # characters
_KIND = ("agent", "source", "subject", "detail")


@dataclass(frozen=True)
class History:
    now: datetime
    analysis: Analysis
    runs: pl.DataFrame  # those that have settled, with `cluster` and `day`; those without a time come last
    starts: pl.DataFrame  # agent and started_at, also of the runs that are still in progress
    work: pl.DataFrame  # each agent's runs, as a sub-agent too: agent, run_id, started_at, cluster
    # `id` is its problem's. `source` is "check", "ending" or "tool", and `subject` says which.
    # `detail` is a finding's tool, or a signature.
    errors: pl.DataFrame
    signals: dict[str, Signal]  # by the id of their problem; their rows are in order of `started_at`
    reasons: dict[str, Reason]  # by the name of their signal

    @property
    def end(self) -> datetime:
        """When the newest run started. Windows end there, as logs may be ingested long after they were written."""
        newest = self.starts["started_at"].max()
        return newest if isinstance(newest, datetime) else self.now


def load(database: Database, now: datetime, progress: Progress) -> History:
    sql = """
        SELECT run_id, agent, started_at FROM runs WHERE started_at IS NULL OR started_at
        BETWEEN (SELECT max(started_at) FROM runs WHERE started_at <= $latest) - $length AND $latest
    """
    with database.reading() as connection:
        starts = frame(connection, sql, {"latest": now + _CLOCK_ERROR, "length": LENGTH})
    starts = starts.with_columns(pl.col("started_at").dt.convert_time_zone("UTC"))
    analysis = runner.analyse(database, Selection(run_ids=starts["run_id"].to_list()), (), progress)
    runs = (
        signals.stacked([analysis])
        .with_columns(pl.col("started_at").dt.convert_time_zone("UTC"))
        .with_columns(day=pl.col("started_at").dt.date())
        .sort("started_at", "batch", "run_id", nulls_last=True)
    )
    worked = analysis.outlines.collect(lambda piece: piece.invocations.select("run_id", "agent"))
    agents = pl.concat([runs.select("run_id", "agent"), worked])
    work = _in_order(
        runs.select("run_id", "started_at", "cluster", "batch").join(agents.unique(), on="run_id")
    )
    followed = list(_reasons(database, analysis))
    measures = [
        *(each for each in signals.of_outcomes(runs) if each.agent is not None),
        *(
            each
            for each in signals.of_checks(runs, analysis.diagnosis.findings, [analysis])
            if not each.is_minor
        ),
        *(signal for signal, _ in followed),
    ]
    times = runs.select("run_id", "started_at").drop_nulls()
    by_id = {
        problem_id("reason" if each.is_reason else "worse", each.agent, each.name): dataclasses.replace(
            each, rows=each.rows.join(times, on="run_id").sort("started_at", "run_id")
        )
        for each in measures
    }
    reasons = {reason.id: reason for _, reason in followed}
    errors = _errors(database, analysis)
    return History(now, analysis, runs, starts.drop("run_id").drop_nulls(), work, errors, by_id, reasons)


def _in_order(work: pl.DataFrame) -> pl.DataFrame:
    """By time, without the runs that have none. If most of an agent's have none, all go by when they were stored."""
    time = pl.col("started_at")
    is_dated = (time.count() * 2 >= pl.len()).over("agent")
    kept = work.filter(~is_dated | time.is_not_null()).with_columns(pl.when(is_dated).then(time))
    return kept.sort("started_at", "batch", "run_id")


def _errors(database: Database, analysis: Analysis) -> pl.DataFrame:
    runs, findings = analysis.runs, analysis.diagnosis.findings
    with database.reading() as connection:
        register_ids(connection, "chosen", runs.filter(pl.col("tool_errors") > 0)["run_id"])
        sql = f"""
            SELECT run_id, agent, name AS subject, step, left(coalesce(error, result), {_QUOTED}) AS text FROM steps
            WHERE {in_batches(runs["batch"].unique())} AND kind = 'tool' AND status = 'failed' AND run_id IN (FROM chosen)
        """
        calls = frame(connection, sql)
    ended = ("run_id", "agent", "exit_reason", "error")
    of_sub_agents = analysis.outlines.collect(
        lambda piece: piece.invocations.select(ended).join(piece.runs, on=["run_id", "agent"], how="anti")
    )
    endings = pl.concat([runs.select(ended), of_sub_agents])
    detail = signature(pl.col("text"))
    parts = (
        findings.filter(pl.col("run_id").is_not_null(), severity="error").with_columns(
            source=pl.lit("check"),
            subject="check",
            detail=pl.col("evidence").str.json_path_match("$.tool"),
            step=pl.col("steps").list.first(),
            text="message",
        ),
        endings.filter(pl.col("exit_reason").is_in(BAD_EXITS))
        .with_columns(text="error")
        .with_columns(
            source=pl.lit("ending"), subject="exit_reason", detail=detail, step=pl.lit(None, pl.Int64)
        ),
        calls.with_columns(source=pl.lit("tool"), detail=detail),
    )
    errors = pl.concat(each.select("run_id", *_KIND, "step", "text") for each in parts)
    errors = errors.with_columns(pl.col("subject", "detail").fill_null(""))
    kinds = errors.select(_KIND).unique()
    ids = pl.Series([problem_id("new-error", *kind) for kind in kinds.iter_rows()], dtype=pl.String)
    return errors.join(kinds.with_columns(id=ids), on=_KIND)


def _reasons(database: Database, analysis: Analysis) -> Iterator[tuple[Signal, Reason]]:
    """The reasons for failure in the last day, and in the rest of the last week. They quote no run."""
    if "reason" not in database.settings.alerts.kinds:
        return
    time, quoting = pl.col("started_at"), Screen(database.settings, content=False).quoting()
    periods = [
        _part(analysis, (time.max() - time).is_between(newest, oldest, "left"))
        for oldest, newest in itertools.pairwise((LENGTH + DAY, WEEK, DAY, timedelta(0)))
    ]
    if explained := reason_trends.explain(database, periods[-1], quoting):
        followed = reason_trends.follow(database, periods, explained, quoting)
        # Bad endings have measures of their own.
        yield from ((signal, reason) for signal, reason in followed if not reason.id.startswith("exit-"))


def _part(analysis: Analysis, which: pl.Expr) -> Analysis:
    runs = analysis.runs.filter(which)
    findings = analysis.diagnosis.findings.join(runs, on="run_id", how="semi", maintain_order="left")
    return dataclasses.replace(
        analysis, runs=runs, diagnosis=dataclasses.replace(analysis.diagnosis, findings=findings)
    )
