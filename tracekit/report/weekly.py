"""Gather what the weekly report shows."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import msgspec
import polars as pl

from tracekit.checks import registry
from tracekit.checks.inputs import TOKENS
from tracekit.checks.rates import MIN_RUNS
from tracekit.compare import caps, reason_trends, signals
from tracekit.compare import changes as comparing
from tracekit.compare.changes import Change
from tracekit.core.config import Settings
from tracekit.core.formatting import clip, listed, plural
from tracekit.core.progress import Progress
from tracekit.diagnosis import coverage, runner
from tracekit.diagnosis.result import Analysis, Diagnosis
from tracekit.diagnosis.tallies import ENDED_NORMALLY
from tracekit.report import change_words, entries, failures, first_seen, fixes, gallery, periods, samples
from tracekit.report.entries import Entry
from tracekit.report.failures import Failures
from tracekit.report.fixes import Fix
from tracekit.report.names import NameMask, names_in_store
from tracekit.report.periods import Period
from tracekit.report.screening import Screen
from tracekit.spending import runner as spending
from tracekit.spending.result import Cost
from tracekit.store.connection import column, frame
from tracekit.store.database import Database
from tracekit.store.selection import Selection, parse_condition

ACTIONS = 5
ENTRIES_SHOWN = 60
QUOTES_PER_AGENT = 3


@dataclass(frozen=True)
class Weekly:
    period: Period
    zone: str
    analysis: Analysis
    earlier: list[tuple[str, Analysis]]
    changes: list[Change]
    entries: list[Entry]
    examples: gallery.Gallery
    budgets: list[caps.Caps]
    notes: list[str]
    screen: Screen
    settings: Settings
    scope: str | None  # which runs the filters chose
    usual_runs: float | None  # the mean of the earlier periods that the data covers in full
    failures: Failures | None  # None where no run has an outcome
    fixes: list[Fix]
    flags: str  # what selects the same runs on the command line
    cost: Cost
    mask_names: NameMask

    @property
    def diagnosis(self) -> Diagnosis:
        return self.analysis.diagnosis

    @property
    def actions(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.severity != "info" or entry.is_regression][:ACTIONS]

    @property
    def moved(self) -> list[Change]:
        return [change for change in self.changes if change.status != "unchanged"]

    @property
    def agent_names(self) -> set[str]:
        return {*self.diagnosis.agents["agent"], *self.analysis.runs["agent"].unique()}

    @property
    def tests(self) -> int:
        """How many measures were tested for a change."""
        reasons = [change for change, _ in self.failures.changes] if self.failures else []
        return sum(change.p is not None for change in (*self.changes, *reasons))

    @property
    def headline(self) -> str:
        if not self.diagnosis.runs:
            return f"No runs in this {self._noun}." if self.period.since else "No runs."
        if self.failures:
            return f"{self.failures.headline} {self.regression or self.trend}"
        if self.regression:
            return self.regression
        if not self.actions:
            return f"{self.trend} No warning or error was found."
        top = self.actions[0]
        return (
            f"{self.trend} Still to fix, for {clip(top.agent, 60)}: {top.title[:1].lower()}{top.title[1:]}."
        )

    @property
    def regression(self) -> str | None:
        """The main thing that got worse, as a sentence."""
        if not (self.fixes and (top := self.fixes[0]).is_regression):
            return None
        if top.entry and top.entry.is_regression:
            change = top.entry.changes[0]
            words = change_words.moved(change)
        elif top.growth:
            change = top.growth
            words = failures.moved(change, failures.measure(top.title))
        who = "The agents" if change.agent is None else f"The {change_words.who(change)} agent"
        return f"{who} got worse: {words}."

    @property
    def trend(self) -> str:
        """What changed, if nothing got worse."""
        reasons = [change for change, _ in self.failures.moved] if self.failures else []
        if self.moved or reasons:
            rises = [c for c in (*self.moved, *reasons) if c.now > c.before]
            apart = ["shifts in traffic"] * any(c.mix for c in (*self.moved, *reasons))
            apart += ["info-level findings"] * any(c.is_minor and not c.mix for c in rises)
            apart += ["patterns in failed runs"] * any(c.is_regression for c in reasons)
            return f"Nothing got worse, apart from {listed(apart)}." if apart else "Nothing got worse."
        if min(self.diagnosis.runs, sum(each.runs.height for _, each in self.earlier)) < MIN_RUNS:
            return (
                "Too few runs to tell what changed." if self.earlier else "Nothing earlier to compare with."
            )
        return f"No significant change from earlier {self._noun}s."

    @property
    def _noun(self) -> str:
        return "week" if self.period.is_week else "period"

    def totals(self, earlier: bool = False) -> dict[str, Any]:
        sources = [d for _, d in self.earlier] if earlier else [self.analysis]
        runs = pl.concat([d.runs for d in sources] or [self.analysis.runs.clear()])
        cost = pl.col("cost_usd")
        return runs.select(
            runs=pl.len(),
            outcomes=pl.col("success").count(),
            success_rate=pl.col("success").mean(),
            completed_rate=ENDED_NORMALLY.mean(),
            known_exits=ENDED_NORMALLY.count(),
            tokens=pl.when(TOKENS.count() > 0).then(TOKENS.sum()),
            cost_usd=pl.when(cost.count() > 0).then(cost.sum()),
            cost_per_run=cost.mean(),
            unpriced_runs=(cost.is_null() | pl.col("cost_partial")).sum(),
        ).row(0, named=True)

    def to_dict(self) -> dict[str, Any]:
        diagnosis = self.diagnosis
        data = {
            "period": self.period,
            "tz": self.zone,
            "compared_with": [label for label, _ in self.earlier],
            "headline": self.headline,
            "totals": self.totals() | diagnosis.waste,
            "failures": self.failures and self.failures.to_dict(),
            "fixes": [fix.to_dict() for fix in self.fixes],
            "actions": self.actions,
            "findings": self.entries,
            "changes": self.moved,
            "tests": self.tests,
            "agents": diagnosis.agents.to_dicts(),
            "cost": self.cost.to_dict(),
            "budgets": {each.agent: each.recommended for each in self.budgets},
            "mast": diagnosis.families.to_dicts(),
            "not_evaluated": diagnosis.not_evaluated.to_dicts(),
            "gaps": coverage.gaps(self.analysis.runs),
            "notes": self.notes,
        }
        return self.mask_names(dict(msgspec.to_builtins(data)))


def gather(
    database: Database,
    selection: Selection,
    week: str | None,
    tz: str,
    content: bool,
    everything: bool,
    progress: Progress,
) -> Weekly:
    zone, screen = periods.zone(tz), Screen(database.settings, content)
    with database.reading() as connection:
        condition, parameters = dataclasses.replace(selection, since=None, until=None).sql(connection)
        starts = frame(connection, f"SELECT started_at FROM runs WHERE {condition}", parameters)["started_at"]
    times = starts.drop_nulls().dt.convert_time_zone(zone.key)
    period = (
        Period("all runs")
        if everything or (starts.is_empty() and not (week or selection.since or selection.until))
        else periods.choose(times, week, selection.since, selection.until, zone)
    )

    if period.why and starts.null_count() > len(times) > 0:
        period = Period("all runs", why="Most runs have no timestamp, so this report covers them all.")

    # First, so that the memory which it takes is free again for the rest.
    in_period = dataclasses.replace(selection, since=period.since, until=period.until)
    cost = spending.cost(database, in_period, "agent", screen.name)

    def analyse(each: Period) -> Analysis:
        return runner.analyse(
            database, dataclasses.replace(selection, since=each.since, until=each.until), (), progress
        )

    past = [
        each
        for each in periods.before(period, zone)
        if times.is_between(each.since, each.until, "left").any()
    ]
    before, analysis = [analyse(each) for each in past], analyse(period)
    database.workers.stop_idle()
    diagnosis, diagnoses = analysis.diagnosis, [each.diagnosis for each in (*before, analysis)]
    earlier = [(each.label, found) for each, found in zip(past, before, strict=True)]
    quoting = screen.quoting(None if screen.has_content else _tool_names(database))
    explained = reason_trends.explain(database, analysis, quoting)
    followed = (
        reason_trends.follow(database, [*before, analysis], explained, quoting)
        if explained and before
        else []
    )
    changes = comparing.detect(before, analysis, zone.key, [signal for signal, _ in followed])
    for change in changes:
        change.mix = {key: value and screen.name(value) for key, value in change.mix.items()}
        change.concentrated_in = {key: screen.name(value) for key, value in change.concentrated_in.items()}
    reasons = {reason.id: reason for _, reason in followed}
    of_reasons = [(change, reasons[change.signal]) for change in changes if change.signal in reasons]
    changes = [change for change in changes if change.signal not in reasons]
    seen = first_seen.find(database, selection, list(zip([*past, period], diagnoses, strict=True)), zone)
    found = entries.build(diagnoses, changes, seen, screen)
    failed = failures.build(explained, of_reasons, found, analysis) if explained else None
    first = fixes.choose(found, failed)
    causes = [fix.cause for fix in first if fix.cause]
    wanted = dict(failures.samples(failed, causes, analysis, screen)) if failed else {}
    wanted |= samples.gather(found[:ENTRIES_SHOWN], quotes(diagnosis), analysis, screen)
    with database.reading() as connection:
        examples = gallery.load(connection, wanted, diagnosis.findings)
        mask_names = NameMask(names_in_store(connection), screen.name)
    advised = caps.recommend(analysis.outlines, database)
    budgets = [each for each in advised if each.successes >= MIN_RUNS and any(each.recommended.values())]
    notes = [
        *diagnosis.notes,
        *_absences(analysis, before, times),
        *_unlike_outcomes(past, [*before, analysis]),
    ]
    whole = [
        d.runs.height
        for each, d in zip(past, before, strict=True)
        if each.since and (times < each.since + timedelta(days=1)).any()
    ]
    if period.since and starts.null_count():
        notes.append(
            f"Left out because they have no timestamp: {starts.null_count():,} of {len(starts):,} runs. --all covers every run."
        )
    return Weekly(
        period,
        zone.key,
        analysis,
        earlier,
        changes,
        found,
        examples,
        budgets,
        notes,
        screen,
        database.settings,
        _scope(selection, analysis, screen),
        sum(whole) / len(whole) if whole else None,
        failed,
        first,
        _flags(selection, period, screen),
        cost,
        mask_names,
    )


def _scope(selection: Selection, analysis: Analysis, screen: Screen) -> str | None:
    terms = [
        " ".join(parse_condition(value)) if flag == "--where" else f"{flag.removeprefix('--')} = {value}"
        for flag, value in selection.flags()
        if flag != "--agent"
    ]
    if selection.agent is not None:
        is_member = analysis.runs.height and selection.agent not in analysis.runs["agent"]
        terms.insert(
            0,
            f"{selection.agent} as a sub-agent; the totals are those of the whole runs"
            if is_member
            else f"agent = {selection.agent}",
        )
    return f"Only runs with {clip(screen.name(', '.join(reversed(terms))), 300)}." if terms else None


def _flags(selection: Selection, period: Period, screen: Screen) -> str:
    bounds = {"--since": period.since, "--until": period.until}
    given = [(flag, at.isoformat().removesuffix("T00:00:00+00:00")) for flag, at in bounds.items() if at]
    given += selection.flags()
    return "".join(f" {flag} {shlex.quote(screen.name(value))}" for flag, value in given)


def _unlike_outcomes(past: list[Period], analyses: list[Analysis]) -> Iterator[str]:
    if unlike := signals.unlike_periods(signals.stacked(analyses)):
        agents = list(dict.fromkeys(clip(agent, 40) for agent, _ in unlike))
        labels = [past[part].label for part in sorted({part for _, part in unlike})]
        yield (
            f"Failed runs of {listed(agents)} are not compared with {listed(labels)}, "
            "when a different share of the runs had an outcome."
        )


def _absences(analysis: Analysis, earlier: list[Analysis], times: pl.Series) -> Iterator[str]:
    """Notes on runs and agents that the comparison between periods leaves out."""
    diagnosis = analysis.diagnosis
    if diagnosis.in_flight:
        yield f"Left out as still in progress: {plural(diagnosis.in_flight, 'run')}."
    elif not diagnosis.runs and len(times):
        yield f"The runs date from {' to '.join(dict.fromkeys(times.sort().dt.date().gather([0, -1]).cast(str)))}."
    if diagnosis.runs and earlier:
        *before, now = (set(each.runs["agent"].unique()) for each in (*earlier, analysis))
        sides = {
            "New, with nothing earlier to compare with": now.difference(*before),
            "Ran before, but not this time": before[-1] - now,
        }
        for words, agents in sides.items():
            if agents:
                yield f"{words}: {listed([clip(agent, 40) for agent in sorted(agents)])}."


def quotes(diagnosis: Diagnosis) -> pl.DataFrame:
    """A few false claims of each agent, all different."""
    found = diagnosis.findings.filter(pl.col("check").is_in(registry.with_role("claims"))).unique(
        ["agent", "message"], keep="first", maintain_order=True
    )
    return found.filter(pl.int_range(pl.len()).over("agent") < QUOTES_PER_AGENT)


def _tool_names(database: Database) -> set[str]:
    """Every tool that was called or is expected."""
    sql = """
        SELECT unnest(tool_sequence) FROM runs
        UNION SELECT unnest(json_extract_string(expected, '$[*].tool')) FROM runs WHERE expected IS NOT NULL
    """
    with database.reading() as connection:
        return set(column(connection, sql))
