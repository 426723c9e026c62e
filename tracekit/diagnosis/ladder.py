"""Whether an agent needs as much autonomy as it has."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tracekit.checks import registry
from tracekit.checks.agents import AgentData
from tracekit.checks.results import Finding
from tracekit.checks.rungs import CHAIN_SHARE, RUNGS, declared_rung, model_chooses_steps, paths, rung
from tracekit.core.formatting import percent, plural


@dataclass(frozen=True)
class Verdict:
    rung: int
    calls_for: int | None  # None where the evidence does not tell
    why: str  # a clause that makes sense on its own


def describe(level: int, why: str) -> str:
    """A verdict as a sentence, such as "It runs as a router; it picks a route in one call."."""
    return f"It runs as {RUNGS[level]}; {why}."


def verdict(agent: AgentData, findings: list[Finding], evaluated: bool) -> Verdict:
    """`evaluated` says whether the checks of turn variance and tool sequences had what they need."""
    current = rung(agent)
    is_plain = current == 0 or (current < 3 and declared_rung(agent) is not None)
    if not is_plain and not agent.runs["records_tools"].any():
        return Verdict(
            current, None, "tool calls are not recorded, so it is unknown whether code could take its steps"
        )
    if current < 3:
        why = ("it makes one model call", "its steps are already in code", "it picks a route in one call")[
            current
        ]
        return Verdict(current, current, why)
    if not model_chooses_steps(agent):
        return Verdict(current, current, "it has hardly any tools to choose from")
    if not evaluated:
        return Verdict(current, None, "there is too little data to tell whether code could take its steps")
    found = paths(agent)
    count, unit = agent.invocations.height, agent.unit
    top, top_three = found["count"][0] / count, int(found["count"].head(3).sum()) / count
    fired = {registry.named(finding.check).facts.role for finding in findings}
    if not fired:
        why = (
            f"its steps vary: the top three of its {plural(found.height, 'tool sequence')} "
            f"cover {percent(top_three)} of {unit}s"
        )
        if 0 in found["path"].head(3).list.len():
            silent = found.filter(pl.col("path").list.len() == 0)["count"][0] / count
            why += f", counting the {percent(silent)} that call no tool"
        return Verdict(current, current, why)
    if top >= CHAIN_SHARE:
        level, sign, then = 1, f"{percent(top)} of {unit}s follow one fixed path", "run it"
    elif "fixed-paths" in fired:
        few = "two" if found.height == 2 else "three"
        level, sign, then = (
            2,
            f"{percent(top_three)} of {unit}s follow one of {few} fixed paths",
            "route them",
        )
    else:
        level, sign, then = 2, "its tools vary but its number of steps does not", "route its work"
    if not any(finding.evidence.get("worth_coding", True) for finding in findings):
        return Verdict(current, level, f"{sign}, but code would save few model calls or none")
    return Verdict(current, level, f"{sign}, so code could {then}")
