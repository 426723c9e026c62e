"""A diagnosis on about one screen."""

from __future__ import annotations

from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.checks.rungs import RUNGS
from tracekit.cli import output
from tracekit.core.formatting import clip, duration, listed, money, path, percent, plural
from tracekit.diagnosis.result import Diagnosis, Problem

_AGENTS_SHOWN = 7
_PROBLEMS_SHOWN = 5
_FEW_AGENTS = 3
_INFO_UP_TO = 4
_GAPS_SHOWN = 3
_FAMILY_WORDS = {"1": "specification", "2": "misalignment", "3": "verification"}
SHORT_ID = 12


def print_diagnosis(diagnosis: Diagnosis, show_command: str, everything: bool = False) -> None:
    in_flight = f" ({diagnosis.in_flight:,} more in flight)" if diagnosis.in_flight else ""
    if not diagnosis.runs:
        output.say(f"No runs to diagnose{in_flight}. Check the filters, or see `tracekit doctor`.")
        return
    output.say(
        f"{plural(diagnosis.runs, 'run')}{in_flight}, {plural(diagnosis.agents.height, 'agent')}\n", bold=True
    )
    agents = diagnosis.agents if everything else diagnosis.agents.head(_AGENTS_SHOWN)
    for agent in agents.iter_rows(named=True):
        output.paragraph(_verdict(agent, everything or agents.height <= _FEW_AGENTS), hang=4)
    _more(diagnosis.agents.height - agents.height, "agent")

    problems = diagnosis.problems()
    faults = [problem for problem in problems if not problem.is_measurement]
    serious = [problem for problem in faults if problem.severity != "info"]
    # What is only suggestive gets the space that is left.
    room = _PROBLEMS_SHOWN - max(agents.height - _FEW_AGENTS, 0) // 2
    shown = problems if everything else serious[:room] + faults[len(serious) : min(room, _INFO_UP_TO)]
    for problem in shown:
        _print_problem(problem, diagnosis)
    if not faults:
        output.say("\nNo findings.", bold=True)
    output.say()
    _print_rest([problem for problem in problems if problem not in shown])
    _print_totals(diagnosis, everything)
    for note in diagnosis.notes:
        output.paragraph(f"Note: {note}", hang=4)
    _print_not_evaluated(diagnosis, everything)
    if faults:
        output.say(f"See a run: {show_command}    About a check: tracekit checks ID")


def _print_rest(problems: list[Problem]) -> None:
    faults = [f"{p.checks[0]} ({clip(p.agent, 30)}, {p.severity})" for p in problems if not p.is_measurement]
    measured = sum(problem.is_measurement for problem in problems)
    parts = [listed(faults, 4)] * bool(faults) + [plural(measured, "measurement")] * bool(measured)
    if parts:
        output.paragraph(f"With --all: {'; '.join(parts)}.", hang=4)


def _print_totals(diagnosis: Diagnosis, everything: bool) -> None:
    tokens, dollars, ms = diagnosis.waste.values()
    if parts := [
        part
        for part in (dollars and money(dollars), tokens and plural(tokens, "token"), ms and duration(ms))
        if part
    ]:
        output.say(f"Wasted in all, counted once: {listed(parts)}.")
    seen = diagnosis.families.filter(pl.col("runs") > 0).sort("runs", "agent", descending=[True, False])
    for (agent,), rows in list(seen.group_by("agent", maintain_order=True))[: None if everything else 2]:
        rates = [
            f"{_FAMILY_WORDS[row['family']]} {percent(row['rate'])} ({percent(row['low'])[:-1]}–{percent(row['high'])})"
            for row in rows.iter_rows(named=True)
        ]
        output.paragraph(f"MAST, {clip(agent, 30)}: {', '.join(rates)}. {rows['remedy'][0]}", hang=4)
    if diagnosis.dismissed:
        output.say(f"Dismissed: {plural(diagnosis.dismissed, 'finding')}.")


def _more(count: int, noun: str) -> None:
    if count > 0:
        output.say(f"... and {plural(count, f'more {noun}')} (--all)")


def _verdict(agent: dict[str, Any], has_room: bool) -> str:
    rung, calls_for = agent["rung"], agent["calls_for"]
    facts = [plural(agent["runs"], "run"), f"{percent(agent['completed'] / agent['runs'])} completed"]
    facts += [plural(agent["cap_hits"], "cap hit")] if agent["cap_hits"] else []
    facts += [money(agent["cost_usd"])] if agent["cost_usd"] else []
    if agent["topology"] not in (None, "single"):
        waits = path([clip(name, 24) for name in agent["critical_path"]], 4)
        facts += [
            f"{agent['topology']}, depth {agent['depth']}, fan-out {agent['fan_out']}, critical path {waits}"
        ]
    if calls_for == rung and not has_room:
        return f"{clip(agent['agent'], 40)} ({', '.join(facts)}): rung {rung}, {RUNGS[rung]}, which fits."
    if calls_for is None:
        advice = ";"
    elif calls_for == rung:
        advice = ", which fits:"
    else:
        advice = f", but behaves like rung {calls_for}, {RUNGS[calls_for]}:"
    return (
        f"{clip(agent['agent'], 40)} ({', '.join(facts)}): rung {rung}, {RUNGS[rung]}{advice} {agent['why']}."
    )


def _print_problem(problem: Problem, diagnosis: Diagnosis) -> None:
    facts = [plural(problem.runs, "run")] if problem.runs else []
    if problem.wasted_usd or problem.wasted_tokens:
        facts += [
            f"{money(problem.wasted_usd) if problem.wasted_usd else plural(problem.wasted_tokens or 0, 'token')} wasted"
        ]
    facts += [f"e.g. {problem.example_run_id[:SHORT_ID]}"] if problem.example_run_id else []
    output.say()
    heading = (
        f"{problem.severity.upper()} {clip(problem.agent, 40)}: {problem.title} [{', '.join(problem.checks)}]"
    )
    output.paragraph(
        f"{heading} ({', '.join(facts)})" if facts else heading,
        colour=output.COLOURS[problem.severity],
        hang=2,
    )
    for message in problem.messages[:3]:
        output.paragraph(clip(message, 400), 2)
    if set(registry.with_role("claims")) & set(problem.checks):
        claims = diagnosis.claims.filter(pl.col("phantom") > 0, agent=problem.agent)
        rates = [
            f"{clip(row['tool'] or 'no tool', 40)} {row['phantom']:,} of {row['phantom'] + row['supported']:,} "
            f"({percent(row['phantom_rate'])})"
            for row in claims.iter_rows(named=True)
        ]
        output.paragraph(f"Phantoms among checkable claims: {listed(rates, 3)}.", 2)
    output.paragraph(f"Do: {problem.advice}", 2)


def _print_not_evaluated(diagnosis: Diagnosis, everything: bool) -> None:
    reasons = diagnosis.not_evaluated.group_by("reason", "fix", maintain_order=True).agg(
        pl.col("check").unique(maintain_order=True),
        pl.col("agent").unique(maintain_order=True),
        pl.col("runs").max(),
    )
    reasons = reasons.sort(
        pl.col("check").list.eval(pl.element().is_in(diagnosis.crashed)).list.any(),
        "runs",
        descending=True,
        maintain_order=True,
    )
    shown = reasons if everything else reasons.head(_GAPS_SHOWN)
    for reason, fix, checks, agents, runs in shown.iter_rows():
        who = (
            f"{plural(runs, 'run')} of {clip(agents[0], 30)}"
            if len(agents) == 1
            else listed([clip(a, 30) for a in agents], 3)
        )
        output.paragraph(
            f"Not evaluated: {listed(checks, 3)} ({who}): {reason}{f'; {fix}' if fix else ''}.", hang=4
        )
    _more(reasons.height - shown.height, "gap")
