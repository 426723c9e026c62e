"""Diagnose a selection of runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import polars as pl

from tracekit.checks import registry, topology
from tracekit.checks.agents import AgentData, by_agent
from tracekit.checks.pieces import Piece, Pieces
from tracekit.checks.results import Finding, NotEvaluated
from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import plural
from tracekit.core.progress import Progress, no_progress
from tracekit.diagnosis import causes, checked, coverage, dismissals, execution, ladder, loading, mast
from tracekit.diagnosis.chunks import ChunkResult, as_frame
from tracekit.diagnosis.result import RANK, Analysis, Diagnosis, SummaryInputs
from tracekit.diagnosis.scheduling import CheckJob, findings_in
from tracekit.store.database import Database
from tracekit.store.selection import Selection

_SKIPPED_SCHEMA = pl.Schema(
    dict.fromkeys(("check", "agent", "reason", "fix"), pl.String) | {"runs": pl.Int64}
)
_AGENT_SCHEMA: dict[str, Any] = {
    "agent": pl.String,
    "runs": pl.Int64,
    "rung": pl.Int64,
    "calls_for": pl.Int64,
    "why": pl.String,
    "completed": pl.Int64,
    "known_exits": pl.Int64,
    "outcomes": pl.Int64,
    "successes": pl.Int64,
    "cap_hits": pl.Int64,
    "median_turns": pl.Float64,
    "cost_usd": pl.Float64,
    "topology": pl.String,
    "depth": pl.Int64,
    "fan_out": pl.Int64,
    "critical_path": pl.List(pl.String),
}


def diagnose(
    database: Database, selection: Selection, check_ids: Iterable[str], progress: Progress
) -> Diagnosis:
    return analyse(database, selection, check_ids, progress).diagnosis


def analyse(
    database: Database,
    selection: Selection,
    check_ids: Iterable[str],
    progress: Progress,
    per_run_only: bool = False,
) -> Analysis:
    settings, asked = database.settings, list(check_ids)
    checks = registry.chosen(asked, settings)
    # A comparison reads every column of the runs, and so may a user's check.
    is_slim = not per_run_only and all(check.is_built_in for check in checks)
    with database.reading() as connection:
        runs = (loading.select_slim_runs if is_slim else loading.select_runs)(connection, selection)
        selected, runs = runs.height, loading.settled(runs, settings)
        verdicts = loading.verdicts(connection, runs)
    with CheckJob(database, runs, [check for check in checks if check.scope == "run"]) as checking:
        outlines = loading.outlines(database, runs)
        agent_checks = _AgentChecks(checks, asked)
        if not per_run_only:
            agent_checks.check_all(outlines)
        singly = checked.add_up(
            (run_ids, found if asked else _only_switched_on(found, settings))
            for run_ids, found in checking.results(progress)
        )

    found = pl.concat([as_frame(agent_checks.findings), singly.findings])
    findings = _without_dismissed(database, found)
    turns = pl.concat([causes.wasted_turns(findings), *agent_checks.wasted]).unique()
    costs, at_fault, examined, endings = (
        pl.concat(parts)
        for parts in zip(
            *(
                (
                    causes.costs(turns, piece.steps, piece.invocations),
                    mast.at_fault(piece.invocations, piece.steps, checks),
                    mast.examined(
                        piece.runs, piece.invocations, singly.unchecked[piece.places], checks, settings
                    ),
                    _endings(piece),
                )
                for piece in outlines
            ),
            strict=True,
        )
    )
    priced_turns = turns.join(costs, on=["run_id", "turn"], how="left")
    findings = ranked(causes.joined(causes.with_waste(findings, priced_turns), runs))
    notes = [f"{gap.problem} {gap.fix}" for gap in coverage.gaps(runs) if gap.skews_results]
    if checking.changed:
        notes.append(
            f"{plural(checking.changed, 'run')} changed in the store before the checks got there, "
            "so findings may be missing. Run the command again."
        )
    diagnosis = Diagnosis(
        findings=findings,
        not_evaluated=pl.concat(
            [pl.DataFrame(agent_checks.skipped, _SKIPPED_SCHEMA, orient="row"), singly.skipped]
        ).sort(pl.all()),
        agents=_agents(agent_checks.agents, endings),
        claims=singly.claims,
        notes=notes,
        runs=runs.height,
        in_flight=selected - runs.height,
        dismissed=found.height - findings.height,
        crashed=sorted(singly.crashed | agent_checks.crashed),
        _inputs=SummaryInputs(
            priced_turns,
            verdicts,
            mast.evidence(findings, at_fault, verdicts),
            examined,
            {each.finding_id: each.run_ids for each in agent_checks.findings if each.run_ids is not None},
        ),
        _settings=settings,
    )
    return Analysis(diagnosis, runs, outlines, singly.unchecked, settings)


def with_check_run(database: Database, selection: Selection, progress: Progress) -> Selection:
    """Run the check that a selection filters by, so that the filter does not depend on what is stored."""
    if selection.check is None:
        return selection
    analysis = analyse(database, dataclasses.replace(selection, check=None), [selection.check], progress)
    findings = analysis.diagnosis.findings
    about_many = findings.filter(pl.col("run_id").is_null())["finding_id"]
    run_ids = pl.concat([findings["run_id"].drop_nulls(), *map(analysis.runs_showing, about_many)])
    if findings.height and run_ids.is_empty():
        raise TracekitError(
            f"{selection.check} is about an agent as a whole, and points at no runs.",
            f"see `tracekit diagnose --check {selection.check}`.",
        )
    return dataclasses.replace(selection, check_run_ids=run_ids.unique().sort().to_list())


def findings_of(database: Database, run_id: str) -> pl.DataFrame:
    """The findings about one run."""
    with database.reading() as connection:
        runs = loading.select_runs(connection, Selection(run_ids=[run_id]))
    return findings_by_cause(database, runs)


def findings_by_cause(database: Database, runs: pl.DataFrame) -> pl.DataFrame:
    """The findings about those of these runs that have settled, with one `cause_id` for each cause."""
    return ranked(causes.joined(findings_about(database, loading.settled(runs, database.settings)), runs))


def findings_about(database: Database, runs: pl.DataFrame, progress: Progress = no_progress) -> pl.DataFrame:
    """The findings about each of these runs, worst first, without the work of the checks over many."""
    checks = [check for check in registry.chosen((), database.settings) if check.scope == "run"]
    found = findings_in(database, runs, checks, progress)
    return ranked(_without_dismissed(database, _switched_on(found, database.settings)))


def _without_dismissed(database: Database, findings: pl.DataFrame) -> pl.DataFrame:
    with database.reading() as connection:
        return findings.filter(~pl.col("finding_id").is_in(dismissals.load(connection, findings)))


class _AgentChecks:
    """Collects what the checks over many runs say of each agent."""

    def __init__(self, checks: list[registry.Check], asked: list[str]) -> None:
        self._checks = {check.id: check for check in checks if check.scope == "agent"}
        self._asked = asked
        self._ladder_checks = registry.with_role("fixed-turns", "fixed-paths")
        # The verdict rests on the ladder's checks, whether or not their findings were asked for.
        self._every = {id: registry.named(id) for id in self._ladder_checks} | self._checks
        self.findings: list[Finding] = []
        self.wasted: list[pl.DataFrame] = []
        self.skipped: list[tuple[Any, ...]] = []
        self.crashed: set[str] = set()
        self.agents: list[dict[str, Any]] = []

    def check_all(self, outlines: Pieces) -> None:
        for agent in by_agent(outlines):
            self._check(agent)
            del agent  # before the next is loaded

    def _check(self, agent: AgentData) -> None:
        every = self._every
        found = {
            id: execution.of_agent(check, agent, forced=id in self._asked) for id, check in every.items()
        }
        for id, each in ((key, each) for key in self._checks for each in found[key]):
            if isinstance(each, NotEvaluated):
                if isinstance(each, execution.Crashed):
                    self.crashed.add(id)
                self.skipped.append((id, agent.agent, each.reason, each.fix, agent.runs.height))
            elif isinstance(each, Finding):
                self.findings.append(each)
                if each.wasted_across is not None:
                    turns = each.wasted_across.drop_nulls()
                    self.wasted.append(
                        turns.select(pl.lit(each.finding_id).alias("finding_id"), "run_id", "turn")
                    )
        signs = [each for id in self._ladder_checks for each in found[id] if isinstance(each, Finding)]
        is_evaluated = any(
            (id in self._asked or every[id].options(agent.settings, agent.agent)["enabled"])
            and not any(isinstance(each, NotEvaluated) for each in found[id])
            for id in self._ladder_checks
        )
        self.agents.append(_summary(agent, ladder.verdict(agent, signs, is_evaluated)))


def ranked(findings: pl.DataFrame) -> pl.DataFrame:
    order = [RANK, pl.col("run_id").is_null(), pl.col("wasted_usd").round(9), pl.col("wasted_tokens")]
    # Of one check's findings about many runs, the one that touches most runs comes first.
    evidence = pl.when(pl.col("run_id").is_null()).then("evidence")
    sizes = [
        -evidence.str.json_path_match(f"$.{key}").cast(pl.Float64, strict=False) for key in ("runs", "count")
    ]
    ties = [
        *map(pl.col, ("check", "agent", "run_id")),
        *sizes,
        pl.col("turns").list.first(),
        pl.col("finding_id"),
    ]
    return findings.sort(*order, *ties, descending=[True] * len(order) + [False] * len(ties), nulls_last=True)


def _only_switched_on(found: ChunkResult, settings: Settings) -> ChunkResult:
    return ChunkResult(_switched_on(found.findings, settings), _switched_on(found.notes, settings))


def _switched_on(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    pairs = rows.select("check", "agent").unique()
    checks = {id: registry.named(id) for id in pairs["check"].unique()}
    is_on = [checks[id].options(settings, agent)["enabled"] for id, agent in pairs.iter_rows()]
    return (
        rows if all(is_on) else rows.join(pairs.filter(pl.Series(is_on)), on=["check", "agent"], how="semi")
    )


def _summary(agent: AgentData, verdict: ladder.Verdict) -> dict[str, Any]:
    costs = agent.invocations["cost_usd"]
    return {
        "agent": agent.agent,
        "runs": agent.runs.height,
        **vars(verdict),
        "outcomes": agent.led["success"].count(),
        "successes": agent.led["success"].sum(),
        "cost_usd": costs.sum() if costs.count() else None,
        **(vars(topology.shape(agent)) if agent.led.height else {}),
    }


def _endings(piece: Piece) -> pl.DataFrame:
    """How many of each agent's finished runs ended in each way, and after how many turns."""
    ending, finished = pl.col("exit_reason"), piece.runs["run_id"].filter(piece.runs["finished"])
    return (
        piece.invocations.lazy()
        .filter(pl.col("via") != "tool", pl.col("run_id").is_in(finished.implode()))
        .group_by("agent", "run_id")
        .agg(ending.last(), causes.known_sum(pl.col("turns")), is_capped=(ending == "max_turns").any())
        .group_by("agent", "exit_reason", "turns", "is_capped")
        .agg(runs=pl.len())
        .collect()
    )


def _agents(summaries: list[dict[str, Any]], endings: pl.DataFrame) -> pl.DataFrame:
    """The summaries, with how each agent's runs ended. That is counted for all agents at once."""
    ending, runs = pl.col("exit_reason"), pl.col("runs")
    counts = endings.group_by("agent").agg(
        completed=runs.filter(ending == "completed").sum(),
        known_exits=runs.filter(ending != "unknown").sum(),
        cap_hits=runs.filter("is_capped").sum(),
        median_turns=pl.col("turns").repeat_by("runs").explode().median(),
    )
    agents = pl.DataFrame(summaries, _AGENT_SCHEMA).update(counts, on="agent").cast(pl.Schema(_AGENT_SCHEMA))
    return agents.sort("runs", "agent", descending=[True, False])
