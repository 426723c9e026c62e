"""Follow the reasons for failure from period to period, as measures for `changes.detect`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from tracekit.compare import signals
from tracekit.compare.signals import Signal
from tracekit.diagnosis.result import Analysis
from tracekit.explain import evidence as gathering
from tracekit.explain import expectations, loading, runner
from tracekit.explain.evidence import Evidence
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
    runs = signals.comparable_outcomes(signals.stacked(periods)).filter(pl.col("success").is_not_null())
    runs = runs.filter(
        (pl.col("is_now").n_unique().over("agent") == 2) & ~pl.col("success").all().over("agent")
    )
    if runs.is_empty():
        return []
    # Loaded as one set, so that every period is compared with the same successful runs and usual tools.
    findings = pl.concat(each.diagnosis.findings for each in periods)
    evidence = gathering.gather(loading.load(database, runs, findings))
    previous = evidence.only(pl.col("part") == pl.col("part").filter(~pl.col("is_now")).max().over("agent"))
    followed: dict[str, tuple[Signal, Reason]] = {}
    for source in (now, Explained(runner.of(previous, quoting), previous)):
        for agent, reason in _main_reasons(source.why):
            if reason.id not in followed and (rows := _rows(evidence, source, agent, reason))["value"].sum():
                followed[reason.id] = Signal(agent, reason.id, rows, is_reason=True), reason
    return list(followed.values())


def _main_reasons(why: Why) -> Iterator[tuple[str, Reason]]:
    for agent in why.agents:
        yield from ((agent.agent, each) for each in agent.reasons if each.failed and not each.check)


def _rows(evidence: Evidence, source: Explained, agent: str, reason: Reason) -> pl.DataFrame:
    trait, own = source.trait(reason), source.traits(reason)
    runs, traits = evidence.runs.filter(agent=agent), evidence.traits.filter(agent=agent)
    if trait.kind in expectations.KINDS:
        # Tools that only other periods got wrong count too, or the reason's own period would always look worst.
        seen = source.evidence.traits.join(source.evidence.shown, on="trait", how="semi")
        harmless = seen.filter(agent=agent).join(own, on=KEY, how="anti")
        traits = traits.filter(kind=trait.kind, value=trait.value).join(harmless, on=KEY, how="anti")
        runs = runs.join(evidence.compared.filter(value=trait.value), on="row", how="semi")
    else:
        traits = traits.join(own, on=KEY, how="semi")
    if trait.kind == "exit":
        runs = runs.filter(pl.col("exit_reason") != "unknown")
    elif trait.kind != "setting":
        runs = runs.filter("records_tools", pl.col("has_content") | (trait.kind not in _IN_CONTENT))
    shows = pl.col("row").is_in(evidence.shown.join(traits, on="trait", how="semi")["row"].implode())
    return runs.select("run_id", "cluster", "is_now", value=(shows & ~pl.col("success")).cast(pl.Float64))
