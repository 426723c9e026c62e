"""One variant's error-level findings, and the runs in which the checks could not look for them."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tracekit.checks import facts, rates, registry
from tracekit.checks.agents import by_agent
from tracekit.checks.registry import Check
from tracekit.checks.results import Finding, NotEvaluated
from tracekit.claims import finder
from tracekit.core.progress import no_progress
from tracekit.diagnosis import coverage, dismissals, execution
from tracekit.diagnosis.chunks import as_frame
from tracekit.diagnosis.result import Analysis
from tracekit.diagnosis.scheduling import findings_in
from tracekit.store.database import Database

_TOOL = pl.col("evidence").str.json_path_match("$.tool")
_NO_CONTENT = ~pl.col("has_content") & pl.col("turns").ne_missing(0)
_NO_TOOLS = ~pl.col("records_tools")


@dataclass(frozen=True)
class Gap:
    """Runs in which a check could not look."""

    check: str
    run_ids: frozenset[str]
    reason: str
    fix: str
    crashed: bool = False
    lacks_tools: bool = False  # No tools are recorded, which is normal for an agent that has none.
    lacks_runs: bool = False  # A check of a rate was given too few runs.


@dataclass(frozen=True)
class ErrorFindings:
    # check, agent, tool, action, message, severity, run_id, task_id, is_dismissed. A finding about many runs has
    # a row for each that it names, and is here at any severity: with more runs, the same rate would be an error.
    found: pl.DataFrame
    gaps: list[Gap]  # of every check; `watched` says which of them matter
    watched: frozenset[str]  # the checks whose findings are errors
    titles: dict[str, str]  # by check


def load(database: Database, analysis: Analysis) -> ErrorFindings:
    """`analysis` has the checks of single runs. Of those over many runs, only the few that give errors are run."""
    settings, runs, work = analysis.settings, analysis.runs, analysis.outlines.whole.invocations
    checks = registry.chosen((), settings)
    agents = {*runs["agent"], *work["agent"]}
    strict = {check.id: [name for name in agents if _gives_errors(check, analysis, name)] for check in checks}
    per_run = [check for check in checks if check.scope == "run"]
    # A check from another package may choose each finding's severity.
    over_many = [c for c in checks if c.scope == "agent" and (strict[c.id] or not c.is_built_in)]
    many, gaps = _check_agents(analysis, over_many)
    single = analysis.diagnosis.findings
    if analysis.diagnosis.dismissed:
        every = findings_in(database, runs, per_run, no_progress)
        single = pl.concat([single, _marked(database, every).filter("is_dismissed")], how="diagonal_relaxed")
    named = pl.DataFrame(
        [(each.finding_id, id) for each in many for id in _runs_named(each)],
        dict.fromkeys(("finding_id", "run_id"), pl.String),
        orient="row",
    )
    parts = (
        _marked(database, single.filter(severity="error")),
        _marked(database, as_frame(many)).drop("run_id").join(named, on="finding_id", how="left"),
    )
    found = pl.concat(
        part.select(
            "check",
            "agent",
            "message",
            "severity",
            "run_id",
            "is_dismissed",
            tool=_TOOL,
            action=_actions(part),
        )
        for part in parts
    ).join(runs.select("run_id", "task_id"), on="run_id", how="left", maintain_order="left")
    for check in per_run:
        gaps += _gaps(check, analysis, strict[check.id])
    watched = {id for id, names in strict.items() if names} | set(found.filter(severity="error")["check"])
    return ErrorFindings(found, gaps, frozenset(watched), {check.id: check.title for check in checks})


def _gives_errors(check: Check, analysis: Analysis, agent: str) -> bool:
    options = check.options(analysis.settings, agent)
    return bool(options["enabled"]) and (options["severity"] or check.severity) == "error"


def _marked(database: Database, findings: pl.DataFrame) -> pl.DataFrame:
    if findings.is_empty():
        return findings.with_columns(is_dismissed=pl.lit(False))
    with database.reading() as connection:
        ids = pl.Series(dismissals.load(connection, findings), dtype=pl.String)
    return findings.with_columns(is_dismissed=pl.col("finding_id").is_in(ids.implode()))


def _actions(findings: pl.DataFrame) -> pl.Series:
    """What each false claim that names no tool says was done, such as "refund". Only that tells them apart."""
    is_bare_claim = pl.col("check").is_in(registry.with_role("claims")) & _TOOL.is_null()
    quotes = findings.select(
        pl.when(is_bare_claim).then(pl.col("evidence").str.json_path_match("$.quote"))
    ).to_series()
    actions = {
        quote: next((claim.action for claim in finder.find(quote) or () if claim.action), None)
        for quote in quotes.drop_nulls().unique()
    }
    return pl.Series([actions.get(quote) for quote in quotes], dtype=pl.String)


def _runs_named(finding: Finding) -> list[str]:
    return list(finding.run_ids if finding.run_ids is not None else filter(None, [finding.run_id]))


def _check_agents(analysis: Analysis, checks: list[Check]) -> tuple[list[Finding], list[Gap]]:
    findings, gaps = [], []
    for agent in by_agent(analysis.outlines) if checks else ():
        for check in checks:
            for each in execution.of_agent(check, agent, forced=False):
                if isinstance(each, Finding) and (each.severity != "info" or each.run_ids is not None):
                    findings.append(each)
                elif isinstance(each, NotEvaluated):
                    gaps.append(
                        Gap(
                            check.id,
                            frozenset(agent.runs["run_id"]),
                            each.reason,
                            each.fix,
                            crashed=isinstance(each, execution.Crashed),
                            lacks_runs=each.fix == rates.too_few(0).fix,
                        )
                    )
    return findings, gaps


def _gaps(check: Check, analysis: Analysis, agents: list[str]) -> list[Gap]:
    """What the check says that it lacks, and what it declares that it needs: most skip such runs in silence."""
    gaps = []
    if skipped := frozenset(analysis.missed_by(check.id)):
        crashed = check.id in analysis.diagnosis.crashed
        reasons = analysis.diagnosis.not_evaluated.filter(check=check.id)
        first = reasons.sort(pl.col("reason").str.starts_with("the check crashed"), "runs", "reason")
        gaps.append(Gap(check.id, skipped, first["reason"][-1], first["fix"][-1], crashed))
    if not agents:
        return gaps
    work = analysis.outlines.whole.invocations
    # Its other needs, such as a team, say whether it applies at all.
    applies = [
        need(work, analysis.settings)
        for need in check.facts.needs
        if need not in (facts.CONTENT, facts.TOOLS)
    ]
    took_part = pl.col("run_id").is_in(work.filter(pl.col("agent").is_in(agents))["run_id"].implode())
    runs = analysis.runs.filter(took_part | pl.col("agent").is_in(agents), *applies)
    for need, lacking, id, reason in (
        (facts.CONTENT, _NO_CONTENT, "no-content", "messages are not recorded"),
        (facts.TOOLS, _NO_TOOLS, "no-tools", "tool calls are not recorded"),
    ):
        if need in check.facts.needs and (blind := runs.filter(lacking)).height:
            fix = next(gap.fix for gap in coverage.gaps(blind) if gap.id == id)
            fix = fix[0].lower() + fix[1:].removesuffix(".")
            gaps.append(Gap(check.id, frozenset(blind["run_id"]), reason, fix, lacks_tools=id == "no-tools"))
    return gaps
