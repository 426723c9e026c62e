"""Run one check with the user's settings, and complete what it yields."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any

import msgspec

from tracekit.checks.agents import AgentData
from tracekit.checks.inputs import AgentRuns, Runs
from tracekit.checks.registry import Check
from tracekit.checks.results import SEVERITIES, Finding, NotEvaluated, Outcome
from tracekit.core.config import Settings
from tracekit.core.config_loading import VARIABLES
from tracekit.core.jsontext import digest

log = logging.getLogger("tracekit")

# These settings are about storing and recording. New prices re-derive the runs, which checks them again.
_NO_BEARING = {*VARIABLES.values(), "redact", "file", "prices", "checks", "plugins", "alerts"}


class Crashed(NotEvaluated):
    """The check raised an exception. Its runs are checked again next time."""


def key_of(check: Check, settings: Settings) -> str:
    """Changes whenever the check's stored findings could: with its code, or the settings that it reads."""
    options = {
        name: check.options(settings, name) for name, a in settings.agents.items() if check.id in a.checks
    }
    parts = (check.version, check.source, check.options(settings), options, _settings_read(check, settings))
    return f"{check.id}@{digest(*parts, size=4)}"


def _settings_read(check: Check, settings: Settings) -> Any:
    if not check.is_built_in:  # It may read any of them.
        return {key: value for key, value in msgspec.to_builtins(settings).items() if key not in _NO_BEARING}
    sections = {
        "claims": settings.claims,
        "tools": settings.tools,
        "budgets": {name: agent.budget for name, agent in settings.agents.items() if agent.budget},
        "contracts": {name: agent.contract for name, agent in settings.agents.items() if agent.contract},
    }
    # Which tools only read is part of every check's input.
    return msgspec.to_builtins([settings.claims.read_only, *map(sections.get, check.facts.reads)])


def of_agent(check: Check, agent: AgentData, forced: bool) -> list[Outcome]:
    options = check.options(agent.settings, agent.agent)
    if not (options["enabled"] or forced):
        return []
    data = agent if check.is_built_in else agent.whole
    found = [msgspec.structs.replace(each, agent=agent.agent) for each in _guarded(check, data, options)]
    return [_completed(check, each, options) if isinstance(each, Finding) else each for each in found]


def of_runs(check: Check, data: Runs) -> Iterator[Outcome]:
    """An agent with settings of its own gets a pass of its own, of which only its outcomes are kept."""
    settings = data.settings
    special = [name for name, agent in settings.agents.items() if check.id in agent.checks]
    leads = data.leads
    for agent in (None, *special):
        options = check.options(settings, agent)
        for each in _guarded(check, data, options):
            if each.run_id is None and isinstance(each, NotEvaluated):
                yield from (
                    msgspec.structs.replace(each, run_id=run, agent=lead) for run, lead in leads.items()
                )
                continue
            each.agent = each.agent or leads.get(each.run_id, "")
            if each.run_id in leads and (
                each.agent == agent or (agent is None and each.agent not in special)
            ):
                yield (
                    _completed(check, each, options, data.anchor(each)) if isinstance(each, Finding) else each
                )


def _guarded(check: Check, data: Runs | AgentRuns | AgentData, options: dict[str, Any]) -> list[Outcome]:
    try:
        found = list(check.function(data, **{name: options[name] for name in check.defaults}))
        for each in found:
            _validate(each, data)
        return found
    except Exception as error:  # One faulty check must not cost the user the others' findings.
        log.debug("check %s crashed", check.id, exc_info=True)
        return [
            Crashed(
                f"the check crashed: {type(error).__name__}: {str(error)[:200]}", "report this to its author"
            )
        ]


def _validate(outcome: object, data: Runs | AgentRuns | AgentData) -> None:
    if not isinstance(outcome, Outcome):
        raise TypeError("a check must yield Finding, NotEvaluated or Tally")
    if not isinstance(outcome, Finding):
        return
    if outcome.severity not in (None, *SEVERITIES):
        raise ValueError(f"severity must be one of {', '.join(SEVERITIES)}, not {outcome.severity!r}")
    if isinstance(data, Runs) and outcome.run_id not in data.leads:
        raise ValueError(f"a finding needs the run_id of one of the runs given, not {outcome.run_id!r}")


def _completed(check: Check, finding: Finding, options: dict[str, Any], anchor: object = None) -> Finding:
    finding.check = check.id
    finding.severity = options["severity"] or finding.severity or check.severity
    finding.mast = finding.mast or check.mast
    is_measurement = finding.evidence.get("measurement") and finding.severity == "info"
    finding.advice = finding.advice or ("" if is_measurement else check.page.get("What to do", ""))
    # Anchored to a span where there is one, so that a dismissal outlasts regrouping and late spans.
    where = anchor or [finding.run_id, finding.steps[:1] or finding.turns[:1]]
    if finding.run_id and not (finding.steps or finding.turns):
        where = [finding.run_id, finding.message]  # Nothing else tells two of these apart.
    finding.finding_id = finding_id(check.id, finding.agent, where, finding.evidence | finding.id_evidence)
    finding.cause_id = finding.cause_id or finding.finding_id
    return finding


def finding_id(check_id: str, agent: str, where: object, evidence: dict[str, Any]) -> str:
    mark = next(filter(None, map(evidence.get, ("quote", "tool", "path", "limit"))), None)
    return digest(check_id, agent, where, mark, evidence.get("problem"), evidence.get("tool"), size=6)
