"""The user's own thresholds: on a measure of each agent, on a check's findings, or on a saved query."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from tracekit.alerts.history import LENGTH, History
from tracekit.alerts.problems import Problem, Problems, is_open, problem_id
from tracekit.checks import registry
from tracekit.checks.inputs import TOKENS
from tracekit.core.config import Rule, Settings
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.formatting import age, clip, duration, money, percent, plural
from tracekit.report import change_words
from tracekit.report.screening import Screen
from tracekit.store import queries
from tracekit.store.connection import literal
from tracekit.store.database import Database
from tracekit.store.selection import Selection


@dataclass(frozen=True)
class _Measure:
    name: str
    value: pl.Expr  # of one run
    words: Callable[[float], str] = "{:,.0f}".format
    is_total: bool = False


_MEASURES = {
    "runs": _Measure("The number of runs", pl.col("is_chosen"), is_total=True),
    "share": _Measure("The share of runs", pl.col("is_chosen"), percent),
    "failure_rate": _Measure("The share of failed runs", ~pl.col("success"), percent),
    "error_rate": _Measure(
        "The share of runs that ended in an error", pl.col("exit_reason").is_in(["error", "timeout"]), percent
    ),
    "cost_usd": _Measure("The cost of the runs", pl.col("cost_usd"), money, is_total=True),
    "cost_per_run": _Measure("The mean cost of a run", pl.col("cost_usd"), money),
    "tokens_per_run": _Measure("The mean number of tokens of a run", TOKENS),
    "seconds_per_run": _Measure(
        "The mean time of a run", pl.col("duration_ms") / 1000, lambda seconds: duration(seconds * 1000)
    ),
}


@dataclass(frozen=True)
class _Reading:
    subject: str | None  # an agent, or the first column of a query's row
    value: float
    sentence: str  # that gives the value
    limit_words: Callable[[float], str]
    example_run: str | None = None
    may_open: bool = True  # False if it reaches back beyond the window, for lack of runs


def look(database: Database, history: History, problems: Problems, screen: Screen) -> Iterator[Problem | str]:
    """The rules' problems, and a note for each rule that could not be applied."""
    for rule in database.settings.alerts.rules:
        try:
            readings = list(_read(rule, database, history, screen))
        except TracekitError as error:
            yield f"The rule {rule.name!r} was not applied: {error.message} {error.hint or ''}".strip()
            continue
        current = {problem_id("rule", rule.name, each.subject): each for each in readings}
        own = {id for id, each in problems.items() if each.kind == "rule" and each.title == rule.name}
        for id in sorted(current.keys() | own):
            if found := _judged(id, rule, current.get(id), problems.get(id), history.now):
                yield found
    names = {rule.name for rule in database.settings.alerts.rules}
    for each in problems.values():
        if each.kind == "rule" and is_open(each) and each.title not in names:
            yield each.changed(status="known")


def _judged(
    id: str, rule: Rule, reading: _Reading | None, earlier: Problem | None, now: datetime
) -> Problem | None:
    crossed = _crossed(rule, reading) if reading else None
    if earlier and is_open(earlier):
        if crossed or (reading is None and not rule.query):  # Too few runs show nothing either way.
            return earlier.changed(figures={})
        calm_since = earlier.figures.get("calm_since", now.timestamp())
        if now.timestamp() - calm_since < earlier.quiet_time.total_seconds():
            return earlier.changed(figures={"calm_since": calm_since})
        return earlier.cleared(
            now, f"{reading.sentence}." if reading else "The query no longer gives that row."
        )
    if not (reading and crossed and reading.may_open):
        return None
    return Problem(
        id=id,
        kind="rule",
        agent=rule.agent if rule.query else reading.subject,
        title=rule.name,
        details=f"{reading.sentence}, which is {crossed}.",
        advice=change_words.advice(rule.check) if rule.check else "",
        example_run=reading.example_run,
        filters={"check": rule.check} if rule.check else {},
        began_at=now - _window(rule),
    ).after(earlier)


def _crossed(rule: Rule, reading: _Reading) -> str | None:
    if rule.above is not None and reading.value > rule.above:
        return f"above the limit of {reading.limit_words(rule.above)}"
    if rule.below is not None and reading.value < rule.below:
        return f"below the limit of {reading.limit_words(rule.below)}"
    return None


def _window(rule: Rule) -> timedelta:
    return age(rule.window) or LENGTH


def _read(rule: Rule, database: Database, history: History, screen: Screen) -> Iterator[_Reading]:
    if _window(rule) > LENGTH:
        raise TracekitError(f"its window is {rule.window}.", "The longest is 4w.")
    with database.reading() as connection:
        Selection(agent=rule.agent).sql(connection)  # Refuses an unknown agent.
    yield from _of_query(rule, database, history, screen) if rule.query else _of_runs(rule, history)


def _of_runs(rule: Rule, history: History) -> Iterator[_Reading]:
    measure, work = _MEASURES[rule.measure or "runs"], history.work
    if rule.agent is None and not rule.check:
        work = history.runs  # Otherwise a run's cost would count again for each of its sub-agents.
    if history.runs.height and not history.runs["started_at"].count():
        raise TracekitError("the runs have no timestamps, so none lies in its window.")
    work = work.select("agent", "run_id").join(history.runs.drop("agent"), on="run_id")
    flagged = _flagged(rule.check, history) if rule.check else work.select("agent", "run_id")
    runs = work.join(flagged.with_columns(is_chosen=True), on=["agent", "run_id"], how="left")
    runs = runs.with_columns(
        pl.col("is_chosen").fill_null(False), is_recent=pl.col("started_at") > history.now - _window(rule)
    )
    if rule.check:
        _require_checked(rule.check, runs.filter("is_recent"), rule.agent, history)
    if rule.measure not in (None, "runs", "share"):
        runs = runs.filter("is_chosen")
    runs = runs.with_columns(value=measure.value.cast(pl.Float64)).drop_nulls("started_at").sort("started_at")
    what = measure.name + (f" with {rule.check}" if rule.check else "")
    for agent in work["agent"].unique().sort() if rule.agent is None else [rule.agent]:
        own = runs.filter(agent=agent)
        known, span, may_open = (
            own.filter("is_recent").drop_nulls("value"),
            f" in the last {rule.window}",
            True,
        )
        if not measure.is_total and known.height < rule.min_runs:
            known, span, may_open = own.drop_nulls("value").tail(rule.min_runs), "", False
        if known.is_empty() and (not measure.is_total or own["is_recent"].any()):
            continue
        value = float(known["value"].sum()) / (1 if measure.is_total else known.height)
        basis = f", over {'' if may_open else 'the last '}{plural(known.height, 'run')}" * (
            not measure.is_total
        )
        example = known.sort("value", "started_at")["run_id"][-1] if value else None
        yield _Reading(
            agent, value, f"{what}{span} is {measure.words(value)}{basis}", measure.words, example, may_open
        )


def _require_checked(check: str, runs: pl.DataFrame, agent: str | None, history: History) -> None:
    ids = (runs if agent is None else runs.filter(agent=agent))["run_id"].unique()
    blind = ids.is_in(history.analysis.missed_by(check).implode()).sum()
    if blind * 2 > len(ids):
        raise TracekitError(
            f"{check} could not look at {blind:,} of the {plural(len(ids), 'run')} in its window.",
            f"`tracekit diagnose --check {check}` says what they lack.",
        )


def _flagged(check: str, history: History) -> pl.DataFrame:
    """Each agent's runs with a warning or an error of this check."""
    settings, analysis = history.analysis.settings, history.analysis
    registry.chosen([check], settings)  # Refuses an unknown id.
    if not registry.named(check).options(settings)["enabled"]:
        raise TracekitError(f"{check} is switched off.", "Enable it in the settings.")
    found = analysis.diagnosis.findings.filter(check=check)
    if registry.named(check).severity != "info":
        found = found.filter(pl.col("severity") != "info")
    about_many = found.filter(pl.col("run_id").is_null()).select("agent", "finding_id").rows()
    parts = [
        analysis.runs_showing(id).to_frame("run_id").select(pl.lit(agent).alias("agent"), "run_id")
        for agent, id in about_many
    ]
    return pl.concat([found.select("agent", "run_id").drop_nulls(), *parts]).unique()


def _of_query(rule: Rule, database: Database, history: History, screen: Screen) -> Iterator[_Reading]:
    """The query sees only the runs of the window, and of the rule's agent."""
    assert rule.query and rule.column
    sql = _query_text(rule.query, database.settings).strip().rstrip(";")
    recent = f"started_at > {literal((history.now - _window(rule)).isoformat())}::TIMESTAMPTZ"
    own = (
        ""
        if rule.agent is None
        else f" AND run_id IN (SELECT run_id FROM invocations WHERE agent = {literal(rule.agent)})"
    )
    tables = ", ".join(
        f"{name} AS (FROM {name} WHERE run_id IN (SELECT run_id FROM runs))"
        for name in ("invocations", "steps", "findings")
    )
    with database.reading() as connection:
        rows = queries.run(
            connection, f"WITH runs AS (FROM runs WHERE {recent}{own}), {tables} FROM (\n{sql}\n)"
        )
    numeric = [name for name, kind in rows.schema.items() if kind.is_numeric()]
    if rule.column not in numeric:
        raise TracekitError(
            f"the query has no column of numbers called {rule.column!r}.", suggest(rule.column, numeric)
        )
    names = [
        name
        for name in rows.columns[: rows.columns.index(rule.column)]
        if name not in numeric and not name.startswith("example")
    ][:2]
    examples = [name for name in rows.columns if name == "run_id" or name.startswith("example")]
    run_ids = set(history.runs["run_id"])  # Anything else in those columns may be content.
    # Of the rows with one name, the last is kept, so the one that is furthest beyond a limit comes last.
    value = pl.col(rule.column).cast(pl.Float64)
    beyond = [value - rule.above] if rule.above is not None else []
    beyond += [rule.below - value] if rule.below is not None else []
    for row in rows.filter(value.is_not_nan()).sort(pl.max_horizontal(beyond)).iter_rows(named=True):
        subject = ", ".join(f"{name} {clip(screen.name(str(row[name])), 60)}" for name in names)
        reading = _Reading(subject, float(row[rule.column]), "", "{:,.4g}".format)
        sentence = f"{rule.column}{f' of {subject}' * bool(subject)} in the last {rule.window} is"
        yield dataclasses.replace(
            reading,
            sentence=f"{sentence} {reading.limit_words(reading.value)}",
            example_run=next((row[name] for name in examples if str(row[name]) in run_ids), None),
        )


def _query_text(query: str, settings: Settings) -> str:
    file = Path(settings.file or ".").parent / query
    if not query.endswith(".sql"):
        return queries.named(query)
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, ValueError):
        raise TracekitError(f"{file} cannot be read.", "Check its path, and save it as UTF-8.") from None
