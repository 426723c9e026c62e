"""A period's failed runs and their reasons, joined with how they changed and with the findings that say the same."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from tracekit.checks.rates import MIN_RUNS
from tracekit.compare.changes import Change
from tracekit.compare.reason_trends import Explained
from tracekit.core.formatting import percent, plural
from tracekit.diagnosis.result import Analysis
from tracekit.diagnosis.tallies import ENDED_NORMALLY
from tracekit.explain import summary
from tracekit.explain.result import AgentReasons, Reason
from tracekit.explain.traits import Trait
from tracekit.report import example
from tracekit.report.entries import Entry
from tracekit.report.example import Example
from tracekit.report.gallery import LISTED, Sample
from tracekit.report.screening import Screen

AGENTS_SHOWN = 8
_REASONS_SHOWN, _REASONS_EACH = 16, 6
SAME = 0.8  # Two things that share this much of their runs are one.


@dataclass(frozen=True)
class Cause:
    """A reason that some failed runs show."""

    agent: str
    reason: Reason
    trait: Trait
    failed_runs: pl.Series = field(compare=False)  # their ids
    entries: list[Entry]  # the findings that are the same thing
    change: Change | None  # None for a check's findings, and where nothing could be compared

    @property
    def title(self) -> str:
        """A finding words a bad ending better than the ending's own name does."""
        return self.entries[0].title if self.entries and self.trait.kind == "exit" else self.reason.title

    @property
    def status(self) -> str | None:
        own = status(self.change) if self.change else None
        others = [entry.status for entry in self.entries[:1] if entry.status]
        return next(
            (each for each in (*others, own) if each not in (None, "unchanged")),
            own or next(iter(others), None),
        )


@dataclass(frozen=True)
class Failures:
    agents: list[AgentReasons]
    causes: dict[str, Cause]  # by the id of the reason
    changes: list[tuple[Change, Reason]]  # also of the previous period's reasons
    unexplained: dict[str, pl.Series]  # the ids of the runs, by agent
    ended_normally: int  # of the failed runs

    @property
    def failed(self) -> int:
        return sum(agent.failed for agent in self.agents)

    @property
    def outcomes(self) -> int:
        return sum(agent.failed + agent.succeeded for agent in self.agents)

    @property
    def are_few(self) -> bool:
        """Whether the runs with an outcome are too few to stand for the rest."""
        return self.outcomes < min(MIN_RUNS, sum(agent.runs for agent in self.agents))

    @property
    def headline(self) -> str:
        return headline(self.agents)

    @property
    def moved(self) -> list[tuple[Change, Reason]]:
        """The reasons that changed, unless a finding's change says so already."""
        told = {id for id, cause in self.causes.items() if any(entry.changes for entry in cause.entries)}
        return [
            (c, reason) for c, reason in self.changes if c.status != "unchanged" and reason.id not in told
        ]

    def top(self, most: int) -> list[Cause]:
        return [self.causes[reason.id] for _, reason in summary.top(self.agents, most)]

    def shown(self, agent: AgentReasons) -> list[Cause]:
        """The reasons of an agent that the page has room for."""
        failing = min(sum(bool(each.failed) for each in self.agents), AGENTS_SHOWN)
        own: list[Cause] = []
        for cause in (self.causes[reason.id] for reason in agent.reasons if reason.failed):
            # Findings with one cause make one entry, and so one reason here.
            is_told = cause.entries and any(cause.entries[0] in each.entries for each in own)
            if cause.reason.adds or not is_told:
                own.append(cause)
        return own[: min(_REASONS_SHOWN // max(failing, 1), _REASONS_EACH)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "failed": self.failed,
            "outcomes": self.outcomes,
            "unexplained": sum(agent.unexplained for agent in self.agents),
            "failed_but_ended_normally": self.ended_normally,
            "agents": self.agents,
            "statuses": {id: cause.status for id, cause in self.causes.items()},
            "changes": [
                {"title": reason.title, "change": change}
                for change, reason in self.changes
                if change.status != "unchanged"
            ],
        }


def headline(agents: Sequence[AgentReasons]) -> str:
    failed, runs = sum(each.failed for each in agents), sum(each.runs for each in agents)
    known = failed + sum(each.succeeded for each in agents)
    if known >= min(MIN_RUNS, runs):
        return summary.headline(agents)
    which = f"{failed or 'none'} of them failed" if known > 1 else f"it {'failed' if failed else 'succeeded'}"
    return (
        f"Only {known} of {plural(runs, 'run')} {'has' if known == 1 else 'have'} an outcome "
        f"(succeeded or failed), too few for a failure rate; {which}."
    )


def failed_in(causes: Sequence[Cause]) -> int:
    """How many failed runs show any of these."""
    return pl.concat(cause.failed_runs for cause in causes).n_unique() if causes else 0


def status(change: Change) -> str | None:
    return ("traffic mix" if change.mix else change.status) if change.has_enough_runs else None


def measure(title: str) -> str:
    """A reason's title as the name of a measure, such as "runs that failed and left out a required write"."""
    return f"runs that failed and {title.removeprefix('The agent ').removeprefix('The run ')}"


def moved(change: Change, subject: str) -> str:
    verb = "rose" if change.now > change.before else "fell"
    return f"{subject} {verb} from {percent(change.before)} to {percent(change.now)}"


def build(
    explained: Explained, changes: list[tuple[Change, Reason]], entries: Sequence[Entry], analysis: Analysis
) -> Failures:
    why, runs = explained.why, analysis.runs
    has_failed, by_id = runs["success"].eq_missing(False), {reason.id: change for change, reason in changes}
    problems = [each for each in entries if each.checks] if has_failed.any() else []
    flagged = _Flagged(problems, analysis)
    causes = {}
    for agent in why.agents:
        for reason in agent.reasons:
            if reason.failed:
                trait, rows = explained.trait(reason), why._rows(reason.id)
                own = runs["run_id"].gather(rows.filter(has_failed.gather(rows)))
                same = _same(reason, trait, len(rows), flagged.overlaps(runs["run_id"].gather(rows)))
                causes[reason.id] = Cause(agent.agent, reason, trait, own, same, by_id.get(reason.id))
    left = runs.select("agent", "run_id")[why._unexplained].group_by("agent").agg("run_id")
    unexplained = dict(zip(left["agent"], left["run_id"], strict=True))
    ended_normally = runs.select((ENDED_NORMALLY & has_failed).sum()).item()
    return Failures(why.agents, causes, changes, unexplained, ended_normally)


class _Flagged:
    """The runs behind each entry, as hashes of their ids."""

    def __init__(self, entries: list[Entry], analysis: Analysis) -> None:
        self._entries = entries
        lists = pl.Series([_runs_of(each, analysis) for each in entries], dtype=pl.List(pl.UInt64))
        self._sizes = lists.list.len().to_list()
        self._runs = lists.to_frame("run").with_row_index("entry").explode("run")

    def overlaps(self, run_ids: pl.Series) -> Iterator[tuple[Entry, int, int]]:
        """The entries about any of these runs, each with the number of those and of all its runs."""
        shared = self._runs.filter(pl.col("run").is_in(run_ids.hash().implode())).group_by("entry").len()
        return ((self._entries[at], size, self._sizes[at]) for at, size in shared.sort("entry").iter_rows())


def _runs_of(entry: Entry, analysis: Analysis) -> pl.Series:
    own = analysis.diagnosis.findings.select("agent", "check", "severity", "run_id", "finding_id").filter(
        agent=entry.agent, check=entry.checks[0], severity=entry.severity
    )
    general = own.filter(pl.col("run_id").is_null())["finding_id"]
    return pl.concat([own["run_id"].drop_nulls(), *map(analysis.runs_showing, general)]).hash().unique()


def _same(reason: Reason, trait: Trait, runs: int, overlaps: Iterable[tuple[Entry, int, int]]) -> list[Entry]:
    """The entries that report the reason's check, or the endings or errors that it is about. The closest first."""
    found: list[tuple[bool, float, int, Entry]] = []
    for entry, shared, own in overlaps:
        either = runs + own - shared
        if reason.check:
            is_same = reason.check in entry.checks
        elif trait.kind in ("error", "any-error") and "failing-tool" in entry.checks:
            is_same = shared >= SAME * runs
        else:
            is_same = trait.kind == "exit" and entry.severity != "info" and shared >= SAME * either
            is_same |= trait.subject == "max_turns" and "turn-cap-tail" in entry.checks
        if is_same:
            found.append((not entry.is_regression, -shared / either, len(found), entry))
    return [entry for *_, entry in sorted(found)]


def key(agent: str) -> Hashable:
    """What an agent's unexplained runs are kept under in the gallery. A reason's are under its id."""
    return "unexplained", agent


def samples(
    failures: Failures, first: Sequence[Cause], analysis: Analysis, screen: Screen
) -> Iterator[tuple[Hashable, Sample]]:
    """Failed runs for each reason on the page. Those of the `first` screen get more than one transcript."""
    agents = failures.agents[:AGENTS_SHOWN]
    for cause in (*first, *(each for agent in agents for each in failures.shown(agent) if each not in first)):
        own = [_example(cause, at, analysis, screen) for at in range(len(cause.reason.examples))]
        shown = min(len(own), 2 if cause in first else 1)
        named = {each.run_id for each in own}
        rest = [Example(run_id, "") for run_id in cause.failed_runs[:LISTED] if run_id not in named]
        yield cause.reason.id, Sample([*own, *rest], cause.reason.failed, shown)
    for agent in agents:
        if (run_ids := failures.unexplained.get(agent.agent)) is not None:
            fault = "This run failed, and shows none of the reasons."
            listed = [Example(run_id, fault, label="unexplained", tone="info") for run_id in run_ids[:LISTED]]
            yield key(agent.agent), Sample(listed, len(run_ids), 1)


def _example(cause: Cause, at: int, analysis: Analysis, screen: Screen) -> Example:
    reason, each = cause.reason, cause.reason.examples[at]
    steps = analysis.outlines.of_runs([each.run_id]).steps
    if reason.check:
        found = analysis.diagnosis.findings.filter(run_id=each.run_id, check=reason.check)
        return example.of_finding(found.row(0, named=True), screen, steps)
    marked = [] if each.step is None else [each.step]
    if not marked and cause.trait.kind != "setting":  # What never happened shows where the agent stopped.
        marked = steps.filter(run_id=each.run_id, kind="model")["step"].sort().tail(1).to_list()
    if marked and (cause.trait.kind, cause.trait.subject) == ("exit", "max_turns"):
        return example.out_of_turns(each.run_id, marked[0])
    tone = "warning" if reason.caveat else "error"
    return Example(each.run_id, each.text or f"{reason.title}.", tuple(marked), reason.title, "reason", tone)
