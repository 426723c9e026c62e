"""Follow the reasons for failure from period to period, as measures for `changes.detect`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from tracekit.compare import signals
from tracekit.compare.signals import Signal
from tracekit.diagnosis.result import Analysis
from tracekit.explain import evidence as gathering
from tracekit.explain import expectations, loading, runner
from tracekit.explain.evidence import Evidence
from tracekit.explain.pieces import mask
from tracekit.explain.result import Reason, Why
from tracekit.explain.traits import KEY, Trait
from tracekit.explain.wording import Quoting
from tracekit.store.database import Database

_IN_CONTENT = ("wrong-argument", "value", "error")  # Runs whose content was pruned cannot show these.


@dataclass(frozen=True)
class Explained:
    """One period's reasons, and what they were found in."""

    why: Why
    evidence: Evidence

    def traits(self, reason: Reason) -> pl.DataFrame:
        return self.evidence.traits[self.why._traits[reason.id]]

    def trait(self, reason: Reason) -> Trait:
        """The reason's trait, or that of one of its parts."""
        return Trait(*self.traits(reason).select(KEY).row(0))


def explain(database: Database, analysis: Analysis, quoting: Quoting) -> Explained | None:
    """None where no run has an outcome."""
    if not analysis.runs["success"].count():
        return None
    evidence = gathering.gather(loading.load(database, analysis.runs, analysis.diagnosis.findings))
    return Explained(runner.of(evidence, quoting), evidence)


def follow(
    database: Database, periods: Sequence[Analysis], now: Explained, quoting: Quoting
) -> list[tuple[Signal, Reason]]:
    """For each reason of the last two periods, which runs with an outcome failed and show it.

    A check's findings are left out, as they have a measure already. A signal's name is its reason's id.
    """
    runs = signals.stacked(periods)
    outcomes = signals.comparable_outcomes(runs.select("agent", "part", "is_now", "success"))["success"]
    is_known, is_now = pl.col("success").is_not_null(), pl.col("is_now")
    can_change = (is_known & is_now).any() & (is_known & ~is_now).any() & ~pl.col("success").all()
    runs = loading.only(runs.with_columns(outcomes), is_known & can_change.over("agent"))
    if not runs["success"].count():
        return []
    # Loaded as one set, so that every period is compared with the same successful runs and usual tools.
    findings = pl.concat(each.diagnosis.findings for each in periods)
    evidence = gathering.gather(loading.load(database, runs, findings))
    previous = evidence.only(pl.col("part") == pl.when(~is_now).then("part").max().over("agent"))
    sources = (now, Explained(runner.of(previous, quoting), previous))
    followed: dict[str, tuple[Signal, Reason]] = {}
    measures = _Measures(evidence)
    for source in sources:
        for agent, reason in _main_reasons(source.why):
            if reason.id not in followed and (rows := measures.of(source, agent, reason))["value"].sum():
                followed[reason.id] = Signal(agent, reason.id, rows, is_reason=True), reason
    return list(followed.values())


def _main_reasons(why: Why) -> Iterator[tuple[str, Reason]]:
    for agent in why.agents:
        yield from ((agent.agent, each) for each in agent.reasons if each.failed and not each.check)


class _Measures:
    """The rows of each reason's `Signal`. Reasons that the same runs could show share all columns but `value`."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._runs: dict[str, list[tuple[pl.Series, pl.DataFrame]]] = defaultdict(list)  # by agent

    def of(self, source: Explained, agent: str, reason: Reason) -> pl.DataFrame:
        evidence, trait, own = self._evidence, source.trait(reason), source.traits(reason)
        traits, could = evidence.traits.filter(agent=agent), pl.col("agent").eq_missing(agent)
        if trait.kind in expectations.KINDS:
            # Tools that only other periods got wrong count too, or the reason's own period would always look worst.
            seen = source.evidence.traits.filter(source.evidence.shown.list.len() > 0, agent=agent)
            harmless = seen.join(own, on=KEY, how="anti")
            traits = traits.filter(kind=trait.kind, value=trait.value).join(harmless, on=KEY, how="anti")
            could &= pl.col("basis").eq_missing(trait.value)
        else:
            traits = traits.join(own, on=KEY, how="semi")
        if trait.kind == "exit":
            could &= pl.col("exit_reason") != "unknown"
        elif trait.kind != "setting":
            could &= pl.col("records_tools") & (pl.col("has_content") | (trait.kind not in _IN_CONTENT))
        among = evidence.runs.select(could).to_series()
        counted = mask(len(among), evidence.rows(traits["trait"])) & ~evidence.runs["success"]
        return self._shared(agent, among).with_columns(value=counted.filter(among).cast(pl.Float64))

    def _shared(self, agent: str, among: pl.Series) -> pl.DataFrame:
        for other, runs in self._runs[agent]:
            if other.equals(among):
                return runs
        runs = self._evidence.runs.select("run_id", "cluster", "is_now").filter(among)
        self._runs[agent].append((among, runs))
        return runs
