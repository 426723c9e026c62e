"""Print a diagnosis on about one screen."""

from __future__ import annotations

from collections import Counter
from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.cli import output
from tracekit.cli.why_view import print_lead
from tracekit.core.formatting import SHORT_ID, clip, duration, listed, money, path, percent, plural
from tracekit.diagnosis import ladder, tallies
from tracekit.diagnosis.result import Diagnosis, Problem

_AGENTS_SHOWN = 7
_PROBLEMS_SHOWN = 6  # Errors are shown even beyond this.
_FEW_AGENTS = 3
_INFO_UP_TO = 4
_MESSAGES_SHOWN = 3
_GAPS_SHOWN = 3
_SEVERITY_NOUNS = {"error": "error", "warning": "warning", "info": "possible problem"}


def print_diagnosis(diagnosis: Diagnosis, show_command: str, everything: bool = False) -> None:
    running = f" ({diagnosis.in_flight:,} more still running)" if diagnosis.in_flight else ""
    if not diagnosis.runs:
        output.say(f"No runs to diagnose{running}. Check the filters, or see `tracekit doctor`.")
        return
    shared = " (some work together in one run)" if diagnosis.agents["runs"].sum() > diagnosis.runs else ""
    if diagnosis.why:
        print_lead(diagnosis.why)
    output.say(
        f"{plural(diagnosis.runs, 'run')}{running}, {plural(diagnosis.agents.height, 'agent')}{shared}\n",
        bold=True,
    )
    found = diagnosis.problems()
    problems = [each for each in found if not each.is_measurement]
    measurements = [each for each in found if each.is_measurement]
    agents = diagnosis.agents if everything else diagnosis.agents.head(_AGENTS_SHOWN)
    for agent in agents.iter_rows(named=True):
        status = _status(agent, problems, diagnosis)
        output.paragraph(_agent_line(agent, status, everything or agents.height <= _FEW_AGENTS), hang=4)
    _more(diagnosis.agents.height - agents.height, "agent")

    shown = problems if everything else _worst(problems)
    for problem in shown:
        _print_problem(problem, diagnosis, everything)
    if not problems:
        output.say("\nNo findings.", bold=True)
    output.say()
    if everything:
        _print_measurements(measurements)
        _print_failure_kinds(diagnosis)
    else:
        _print_hidden(problems[len(shown) :], len(measurements))
    _print_totals(diagnosis)
    for note in diagnosis.notes:
        output.paragraph(f"Note: {note}", hang=4)
    _print_not_evaluated(diagnosis, everything)
    if problems:
        output.say(f"See a run: {show_command}    Explain a [check]: tracekit checks CHECK")


def _worst(problems: list[Problem]) -> list[Problem]:
    """Every error, then warnings and `info` as far as they fit. `problems` is sorted worst first."""
    limits = {"error": len(problems), "warning": _PROBLEMS_SHOWN, "info": _INFO_UP_TO}
    return [problem for at, problem in enumerate(problems) if at < limits[problem.severity]]


def _more(count: int, noun: str, indent: int = 0) -> None:
    if count > 0:
        output.paragraph(f"... and {plural(count, f'more {noun}')} (--all)", indent)


def _status(agent: dict[str, Any], problems: list[Problem], diagnosis: Diagnosis) -> str:
    name = agent["agent"]
    counts = Counter(problem.severity for problem in problems if problem.agent == name)
    if counts:
        return listed([plural(count, _SEVERITY_NOUNS[severity]) for severity, count in counts.items()])
    shares_cause = pl.col("agent").first().over("cause_id") != name
    if diagnosis.findings.filter(shares_cause, agent=name).height:
        return "part of another agent's problem"
    return "no check found a problem" if agent["successes"] < agent["outcomes"] else "no problems found"


def _agent_line(agent: dict[str, Any], status: str, has_room: bool) -> str:
    facts = [plural(agent["runs"], "run")]
    facts += filter(None, [tallies.did_the_task(agent["successes"], agent["outcomes"], agent["runs"])])
    if has_room or agent["completed"] < agent["runs"]:
        facts.append(tallies.ended_normally(agent["completed"], agent["known_exits"], agent["runs"]))
    facts += [f"{agent['cap_hits']:,} ran out of turns"] if agent["cap_hits"] else []
    facts += [money(agent["cost_usd"])] if agent["cost_usd"] else []
    sentences = [f"{clip(agent['agent'], 40)} ({', '.join(facts)}): {status}."]
    if has_room:
        sentences.append(ladder.describe(agent["rung"], agent["why"]))
    elif agent["calls_for"] not in (None, agent["rung"]):
        sentences.append(f"{agent['why'][:1].upper()}{agent['why'][1:]}.")
    if agent["topology"] not in (None, "single"):
        slowest = path([clip(name, 24) for name in agent["critical_path"]], 4)
        sentences.append(
            f"Its team ({agent['topology']}) is {plural(agent['depth'], 'level')} deep, with "
            f"{plural(agent['fan_out'], 'sub-agent')} per caller; the slowest path is {slowest}."
            if has_room
            else "Its sub-agents and their costs are listed separately."
        )
    return " ".join(sentences)


def _print_problem(problem: Problem, diagnosis: Diagnosis, everything: bool) -> None:
    facts = [plural(problem.runs, "run")] if problem.runs else []
    if problem.wasted_usd:
        facts.append(f"{money(problem.wasted_usd)} wasted")
    elif problem.wasted_tokens:
        facts.append(f"{plural(problem.wasted_tokens, 'token')} wasted")
    run = (problem.example_run_id or "")[:SHORT_ID]
    facts += [f"e.g. run {run}"] if run and not problem.is_example else []
    heading = f"{problem.severity.upper()} {clip(problem.agent, 40)}: {problem.title}"
    heading += f" ({', '.join(facts)})" if facts else ""
    output.say()
    output.paragraph(
        f"{heading} [{', '.join(problem.checks)}]",
        colour=output.COLOURS[problem.severity],
        hang=2,
    )
    is_in_full = everything or problem.severity == "error"
    messages = [clip(each, 400) for each in problem.messages[: None if is_in_full else _MESSAGES_SHOWN]]
    if problem.is_example:
        messages[0] = f"In run {run}: {messages[0]}"
    for message in messages:
        output.paragraph(message, 2)
    if rest := problem.rest(len(messages)):
        output.paragraph(f"{rest} (--all)", 2)
    if set(registry.with_role("claims")) & set(problem.checks):
        _print_false_claims(diagnosis.claims.filter(pl.col("phantom") > 0, agent=problem.agent))
    if problem.advice:
        output.paragraph(f"Fix: {problem.advice}", 2)


def _print_false_claims(claims: pl.DataFrame) -> None:
    rates = [
        f"{row['phantom']:,} of {plural(row['phantom'] + row['supported'], 'claim')} "
        + (f"to have used {clip(row['tool'], 40)}" if row["tool"] else "that match no tool")
        for row in claims.iter_rows(named=True)
    ]
    if rates:
        output.paragraph(f"{listed(rates, 3)} {'was' if claims['phantom'].sum() == 1 else 'were'} false.", 2)


def _print_measurements(measurements: list[Problem]) -> None:
    if measurements:
        output.say("Measurements (not problems):", bold=True)
        for each in measurements:
            output.paragraph(
                f"{clip(each.agent, 40)}: {' '.join(each.messages)} [{each.checks[0]}]", 2, hang=2
            )
        output.say()


def _print_failure_kinds(diagnosis: Diagnosis) -> None:
    seen = diagnosis.families.filter(pl.col("runs") > 0).sort("runs", "agent", descending=[True, False])
    if seen.height:
        output.say("Kinds of failure, by MAST (a published taxonomy), including sub-agents:", bold=True)
        for row in seen.iter_rows(named=True):
            output.paragraph(
                f"{clip(row['agent'], 30)}: {row['name'].lower()} in {percent(row['rate'])} of runs "
                f"(95% interval {percent(row['low'])[:-1]}–{percent(row['high'])}). {row['remedy']}",
                2,
                hang=2,
            )
        output.say()


def _print_hidden(problems: list[Problem], measurements: int) -> None:
    names = [f"{p.checks[0]} ({clip(p.agent, 30)}, {p.severity})" for p in problems]
    parts = [listed(names, 4)] * bool(names) + [plural(measurements, "measurement")] * bool(measurements)
    if parts:
        output.paragraph(f"`tracekit diagnose --all` also shows {'; '.join(parts)}.", hang=4)


def _print_totals(diagnosis: Diagnosis) -> None:
    tokens, dollars, ms = diagnosis.waste.values()
    amounts = (dollars and money(dollars), tokens and plural(tokens, "token"), ms and duration(ms))
    if parts := [amount for amount in amounts if amount]:
        output.say(f"In total, the errors and warnings wasted {listed(parts)}.")
    if diagnosis.dismissed:
        output.say(f"Dismissed: {plural(diagnosis.dismissed, 'finding')}.")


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
            f"Could not check {listed(checks, 3)} ({who}): {reason}{f'; {fix}' if fix else ''}.", hang=4
        )
    _more(reasons.height - shown.height, "reason")
