"""Whether an agent needs as much autonomy as it has."""

from __future__ import annotations

from dataclasses import dataclass

from tracekit.checks import registry
from tracekit.checks.inputs import AgentRuns
from tracekit.checks.results import Finding
from tracekit.checks.rungs import CHAIN_SHARE, declared_rung, model_chooses_steps, paths, rung
from tracekit.core.formatting import percent, plural


@dataclass(frozen=True)
class Verdict:
    rung: int
    calls_for: int | None  # None where the evidence does not tell
    why: str


def verdict(agent: AgentRuns, findings: list[Finding], evaluated: bool) -> Verdict:
    """`evaluated` says whether the checks of turn variance and tool sequences had what they need."""
    stands = rung(agent)
    is_plain = stands == 0 or (stands < 3 and declared_rung(agent) is not None)
    if not is_plain and not agent.runs["records_tools"].any():
        return Verdict(stands, None, "its rung was not evaluated, as tool calls are not recorded")
    if stands < 3:
        why = ("it makes one model call", "its steps are already in code", "it picks a route in one call")[
            stands
        ]
        return Verdict(stands, stands, why)
    if not model_chooses_steps(agent):
        return Verdict(stands, stands, "it has hardly any tools to choose from")
    if not evaluated:
        return Verdict(stands, None, "whether it needs this rung was not evaluated")
    found = paths(agent)
    count, unit = agent.invocations.height, agent.unit
    top, top_three = found["count"][0] / count, int(found["count"].head(3).sum()) / count
    fired = {registry.named(finding.check).facts.role for finding in findings}
    if not fired:
        why = f"{plural(found.height, 'tool sequence')}, of which the top three cover {percent(top_three)} of {unit}s"
        return Verdict(stands, stands, why)
    if top >= CHAIN_SHARE:
        return Verdict(stands, 1, f"one tool sequence covers {percent(top)} of {unit}s")
    if "fixed-paths" in fired:
        return Verdict(
            stands, 2, f"{min(found.height, 3)} tool sequences cover {percent(top_three)} of {unit}s"
        )
    return Verdict(stands, 2, "it varies its tools, but not the number of steps")
