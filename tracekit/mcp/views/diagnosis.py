"""The diagnosis: the worst problems first, each with a run and step to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import polars as pl

from tracekit.checks import registry
from tracekit.core.formatting import listed, money, plural
from tracekit.diagnosis import tallies
from tracekit.diagnosis.result import Diagnosis, Problem
from tracekit.explain import summary
from tracekit.mcp.analysis import Analysis
from tracekit.mcp.pages import Reply
from tracekit.mcp.reader import Call
from tracekit.mcp.views import reasons
from tracekit.report.document import waste
from tracekit.store.selection import Selection

_REASONS, _MESSAGES = 3, 3
_IF_CUT = (
    "diagnose(check=ID) and why(full=true) give messages whole, and read_run with full=true gives names."
)
_NOUNS = {"error": "error", "warning": "warning", "info": "possible problem"}


def reply(call: Call, selection: Selection, check: str) -> Reply:
    found = call.analysis(selection, check)
    if not found.diagnosis.runs:
        return reasons.no_runs(found)
    check = check and registry.named(check).id
    problems = [p for p in found.problems if (check in p.checks if check else not p.is_measurement)]
    places = [_place(found, problem) for problem in problems[:1] if check or problem.severity != "info"]
    if not check:
        places += [(e.run_id, e.step) for _, r in summary.top(found.why.agents, 1) for e in r.examples[:1]]
    notes = [f"Next: {call.read_run(run_id, step)} shows an example." for run_id, step in places if run_id][
        :1
    ]
    if check:
        return Reply(
            _of_check(call, found, problems, check), [*notes, f'Its runs: find_runs(check="{check}")']
        )
    if problems:
        notes.append("diagnose(check=ID) explains a [check] in full; find_runs(check=ID) lists its runs.")
    if found.why.failed:
        notes.append("why() gives every reason for failure, with what to try.")
    return Reply(_overview(call, found, problems), notes, _IF_CUT)


def _overview(call: Call, found: Analysis, problems: list[Problem]) -> Iterator[str]:
    diagnosis, line = found.diagnosis, call.masker.line
    counts = Counter(problem.severity for problem in problems)
    found_words = listed([plural(count, _NOUNS[severity]) for severity, count in counts.items()])
    running = f" ({diagnosis.in_flight:,} more still running)" * bool(diagnosis.in_flight)
    yield (
        f"{plural(diagnosis.runs, 'run')}{running} of {plural(diagnosis.agents.height, 'agent')}. "
        f"The checks found {found_words or 'no problem'}."
    )
    if wasted := waste(diagnosis.waste["wasted_usd"], diagnosis.waste["wasted_tokens"]):
        yield f"The errors and warnings wasted {wasted}."
    if diagnosis.dismissed:
        yield f"Dismissed by a person, and left out: {plural(diagnosis.dismissed, 'finding')}."
    if diagnosis.crashed:
        yield f"These checks crashed, so their findings are missing: {line(', '.join(diagnosis.crashed))}."
    yield from (f"Note: {line(note, None)}" for note in diagnosis.notes)
    yield summary.headline(found.why.agents)
    for agent, reason in summary.top(found.why.agents, _REASONS):
        facts = [summary.size(reason), *["weak evidence"] * bool(reason.caveat)]
        facts += [f"e.g. {call.place(each.run_id, each.step)}" for each in reason.examples[:1]]
        yield f"- {call.masker.name(agent.agent)}: {line(reason.title)} ({'; '.join(facts)}) [reason {reason.id}]"
    advised: set[str] = set()
    for problem in problems:
        if problem.severity != "info":
            yield _problem(call, found, problem, advised, is_whole=False)
    if counts["info"]:
        yield "\nPossible problems, which are often harmless:"
    for problem in problems:
        if problem.severity == "info":
            yield f"- {_title(call, problem, 400)}"
    yield "\nAgents:"
    yield from _agents(call, diagnosis)
    if measured := sorted({p.checks[0] for p in found.problems if p.is_measurement}):
        yield f"\nMeasurements, which are not problems: [{', '.join(measured)}]"
    yield from _not_evaluated(call, diagnosis.not_evaluated, is_whole=False)


def _of_check(call: Call, found: Analysis, problems: list[Problem], check: str) -> Iterator[str]:
    for title, text in registry.named(check).page.items():
        yield f"{check if title == 'What' else title}: {call.masker.line(text, None)}"
    advised: set[str] = set()
    for problem in problems:
        yield _problem(call, found, problem, advised, is_whole=True)
    if not problems:
        yield f"\nIt found nothing in {plural(found.diagnosis.runs, 'run')}."
    yield from _not_evaluated(call, found.diagnosis.not_evaluated.filter(check=check), is_whole=True)


def _place(found: Analysis, problem: Problem) -> tuple[str | None, int | None]:
    run_id = problem.example_run_id
    own = found.flagged.filter(pl.col("run_id").eq_missing(run_id), pl.col("check").is_in(problem.checks))
    if problem.is_example:
        own = own.filter(message=problem.messages[0])
    return run_id, next(iter(own["steps"].drop_nulls()), None)


def _title(call: Call, problem: Problem, most: int | None) -> str:
    facts = [plural(problem.runs, "run")] * bool(problem.runs)
    if wasted := waste(problem.wasted_usd, problem.wasted_tokens):
        facts.append(f"{wasted} wasted")
    sizes = f" ({', '.join(facts)})" * bool(facts)
    title = call.masker.line(problem.title, most)
    return f"{call.masker.name(problem.agent)}: {title}{sizes} [{', '.join(problem.checks)}]"


def _problem(call: Call, found: Analysis, problem: Problem, advised: set[str], is_whole: bool) -> str:
    line, most = call.masker.line, None if is_whole else 400
    lines = [f"\n{problem.severity.upper()} {_title(call, problem, most)}"]
    run_id, step = _place(found, problem)
    lead = f"In {call.place(run_id, step)}: " if run_id and problem.is_example else ""
    messages = problem.messages[: None if is_whole else _MESSAGES]
    lines += [lead + line(message, most) for message in messages]
    if rest := len(problem.messages) - len(messages):
        lines.append(f"And {plural(rest, 'more finding')}.")
    if run_id and not lead:
        lines.append(f"For example {call.place(run_id, step)}.")
    if problem.advice and problem.advice not in advised:
        advised.add(problem.advice)
        lines.append(f"Fix: {line(problem.advice, most)}")
    return "\n  ".join(lines)


def _agents(call: Call, diagnosis: Diagnosis) -> Iterator[str]:
    for agent in diagnosis.agents.iter_rows(named=True):
        facts = (
            plural(agent["runs"], "run"),
            tallies.did_the_task(agent["successes"], agent["outcomes"], agent["runs"]),
            tallies.ended_normally(agent["completed"], agent["known_exits"], agent["runs"]),
            agent["cap_hits"] and f"{agent['cap_hits']:,} ran out of turns",
            agent["cost_usd"] and money(agent["cost_usd"]),
        )
        yield f"- {call.masker.name(agent['agent'])}: {', '.join(filter(None, facts))}"


def _not_evaluated(call: Call, rows: pl.DataFrame, is_whole: bool) -> Iterator[str]:
    if rows.height:
        yield "\nNot checked, which does not mean sound:"
    groups = rows.group_by("reason", "fix", maintain_order=True).agg(
        pl.col("check", "agent").unique(maintain_order=True)
    )
    for reason, fix, checks, agents in groups.iter_rows():
        is_named = is_whole or len(agents) == 1
        who = ", ".join(map(call.masker.name, agents)) if is_named else plural(len(agents), "agent")
        words = call.masker.line(
            f"{reason}; {fix}" if fix and is_whole else reason, None if is_whole else 200
        )
        yield f"- [{', '.join(checks)}] for {who}: {words}."
