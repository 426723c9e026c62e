"""What the checks say of each run. Dismissed findings count, or dismissing would improve a score."""

from __future__ import annotations

import polars as pl

from tracekit.checks.agents import by_agent
from tracekit.checks.registry import Check
from tracekit.checks.results import SEVERITIES, Finding, NotEvaluated
from tracekit.core.progress import Progress
from tracekit.diagnosis import execution, loading, mast, scheduling
from tracekit.diagnosis.checked import add_up, is_unchecked
from tracekit.store.database import Database
from tracekit.validation.truth import Answer, Answers


class Predictions:
    def __init__(
        self, database: Database, runs: pl.DataFrame, checks: list[Check], progress: Progress
    ) -> None:
        self._runs, self._checks, self._settings = runs, checks, database.settings
        with database.reading() as connection:
            no_verdicts = loading.verdicts(connection, runs.clear())
        self.outlines = loading.outlines(database, runs)
        with scheduling.CheckJob(database, runs, [c for c in checks if c.scope == "run"]) as checking:
            checked = add_up(checking.results(progress))
        self._unchecked = checked.unchecked
        at_fault = self.outlines.collect(lambda piece: mast.at_fault(piece.invocations, piece.steps, checks))
        self._signs = mast.evidence(checked.findings, at_fault, no_verdicts)
        of_agents = [check.id for check in checks if check.scope == "agent"]
        others = self._signs.filter(pl.col("check").is_in(of_agents)).with_columns(
            turns=pl.concat_list("turn"), mast="mode"
        )
        columns = ("run_id", "check", "mast", "severity", "turns")
        self._findings = pl.concat(
            [checked.findings.select(columns), others.select(columns)], how="vertical_relaxed"
        )

    def of_check(self, check: Check, severity: str | None) -> Answers:
        """A check that only informs is scored on that; any other on its warnings and errors."""
        usual = check.options(self._settings)["severity"] or check.severity
        counted = _at_least(severity or ("info" if usual == "info" else "warning"))
        if not check.is_per_run:
            return self._of_agents(check, counted)
        if check.mast in mast.MODES:
            examined = self._examined([check], check.mast)
        else:
            examined = set(self._runs["run_id"].filter(~is_unchecked(self._unchecked, check.id)))
        return _answers(examined, self._findings.filter(pl.col("severity").is_in(counted), check=check.id))

    def of_mode(self, mode: str, severity: str | None) -> Answers:
        """As in the MAST summary: the checks that are switched on, together."""
        checks = self._switched_on()
        is_counted = (
            pl.col("severity").is_in(_at_least(severity)) if severity else mast.shows_mode(pl.col("mast"))
        )
        found = self._findings.filter(is_counted, pl.col("check").is_in([c.id for c in checks]), mast=mode)
        return _answers(self._examined(checks, mode), found)

    def blame(self, ids: list[str], modes: list[str]) -> Answers:
        """The first sign of trouble, by these checks and modes, or else by all that are on."""
        is_wanted = pl.col("check").is_in([check.id for check in self._switched_on()])
        if ids or modes:
            is_wanted = pl.col("check").is_in(ids) | (is_wanted & pl.col("mode").is_in(modes))
        found = mast.blame(self._signs.filter(is_wanted)).select("run_id", "turn", "agent")
        return {
            id: Answer(True, frozenset([turn] if turn else ()), agent)
            for id, turn, agent in found.iter_rows()
        }

    def _switched_on(self) -> list[Check]:
        return [check for check in self._checks if check.options(self._settings)["enabled"]]

    def _examined(self, checks: list[Check], mode: str) -> set[str]:
        looked = mast.examined(
            self._runs, self.outlines.whole.invocations, self._unchecked, checks, self._settings
        )
        return set(looked.filter(pl.col(mode))["run_id"])

    def _of_agents(self, check: Check, counted: list[str]) -> Answers:
        """A finding about an agent flags all its runs."""
        found: Answers = {}
        for agent in by_agent(self.outlines):
            said = execution.of_agent(check, agent, forced=True)
            if any(isinstance(each, Finding) and each.severity in counted for each in said):
                found |= dict.fromkeys(agent.runs["run_id"], Answer(True))
            elif not any(isinstance(each, NotEvaluated) for each in said):
                found = dict.fromkeys(agent.runs["run_id"], Answer(False)) | found
        return found


def _at_least(severity: str) -> list[str]:
    names: list[str] = list(SEVERITIES)
    return names[names.index(severity) :]


def _answers(examined: set[str], findings: pl.DataFrame) -> Answers:
    turns: dict[str, set[int]] = {}
    for run_id, own in findings.select("run_id", "turns").iter_rows():
        turns.setdefault(run_id, set()).update(filter(None, own))
    return dict.fromkeys(examined, Answer(False)) | {
        id: Answer(True, frozenset(t)) for id, t in turns.items()
    }
