"""A diagnosis, and the reasons why runs failed, as pages."""

from __future__ import annotations

from collections.abc import Iterator

from tracekit.core.formatting import SHORT_ID, clip, listed, money, percent, plural
from tracekit.diagnosis import tallies
from tracekit.diagnosis.result import Diagnosis, Problem
from tracekit.explain import summary
from tracekit.explain.result import AgentReasons, Reason, Why
from tracekit.report.document import (
    Badge,
    Block,
    Code,
    Document,
    Fold,
    Heading,
    Items,
    Line,
    Strong,
    Table,
    Text,
    known,
    waste,
)
from tracekit.report.screening import Screen

_MOST_ROWS, _MOST_MESSAGES, _MOST_REVIEWED, _MOST_IN_LEAD = 50, 3, 10, 3


def of_diagnosis(diagnosis: Diagnosis, screen: Screen) -> Document:
    return Document("Diagnosis", list(_diagnosis(diagnosis, screen)))


def of_why(why: Why, screen: Screen) -> Document:
    return Document("Why runs failed", list(_why(why, screen)))


def _masked(text: str, screen: Screen, length: int = 600) -> str:
    return clip(screen.quoting().name(text), length)


def _rest(count: int, noun: str, attribute: str) -> Iterator[Block]:
    if count > _MOST_ROWS:
        yield Text([f"{plural(count - _MOST_ROWS, f'more {noun}')}: see ", Code(attribute), "."], "quiet")


def _diagnosis(diagnosis: Diagnosis, screen: Screen) -> Iterator[Block]:
    running = f" ({diagnosis.in_flight:,} more still running)" if diagnosis.in_flight else ""
    found = diagnosis.problems()
    problems = [each for each in found if not each.is_measurement]
    if not diagnosis.runs:
        yield Text(f"No runs to diagnose{running}.", "lead")
    else:
        count = plural(len(problems), "problem") if problems else "No findings"
        yield Text(f"{count} in {plural(diagnosis.runs, 'run')}{running}.", "lead")
    if diagnosis.why:
        yield Text(summary.headline(diagnosis.why.agents))
        yield Items(
            [
                [
                    f"{_masked(agent.agent, screen, 40)}: {_masked(reason.title, screen)} ({summary.size(reason)})"
                ]
                for agent, reason in summary.top(diagnosis.why.agents, _MOST_IN_LEAD)
            ]
        )
    if problems:
        yield Heading("Findings")
        yield Items([list(_problem(each, screen)) for each in problems[:_MOST_ROWS]], numbered=True)
        yield from _rest(len(problems), "problem", "problems()")
    if diagnosis.runs:
        yield Heading("Agents")
        yield _agents(diagnosis, screen)
        yield from _rest(diagnosis.agents.height, "agent", "agents")
    if measurements := [each for each in found if each.is_measurement][:_MOST_ROWS]:
        yield Fold(
            "Measurements (not problems)", [Items([list(_problem(each, screen)) for each in measurements])]
        )
    if diagnosis.not_evaluated.height:
        yield Fold("Checks that could not run", [_not_evaluated(diagnosis, screen)])
    if diagnosis.dismissed:
        yield Text(f"Dismissed: {plural(diagnosis.dismissed, 'finding')}.", "quiet")
    yield from (Text(_masked(note, screen), "quiet") for note in diagnosis.notes[:_MOST_ROWS])


def _problem(problem: Problem, screen: Screen) -> Iterator[Line]:
    wasted = waste(problem.wasted_usd, problem.wasted_tokens)
    facts = ", ".join(
        filter(None, (plural(problem.runs, "run") * bool(problem.runs), wasted and f"{wasted} wasted"))
    )
    yield [
        Badge(problem.severity, problem.severity),
        " ",
        Strong(f"{_masked(problem.agent, screen, 40)}: {_masked(problem.title, screen)}"),
        f" ({facts}) " if facts else " ",
        Code(", ".join(problem.checks)),
    ]
    run = f"In run {(problem.example_run_id or '')[:SHORT_ID]}: " if problem.is_example else ""
    for message in problem.messages[:_MOST_MESSAGES]:
        yield run + _masked(message, screen)
    if rest := problem.rest(_MOST_MESSAGES):
        yield _masked(rest, screen)
    if problem.advice:
        yield [Strong("Fix: "), _masked(problem.advice, screen)]


def _agents(diagnosis: Diagnosis, screen: Screen) -> Table:
    rows = [
        (
            _masked(row["agent"], screen, 40),
            f"{row['runs']:,}",
            tallies.share(row["successes"], row["outcomes"], row["runs"]),
            tallies.share(row["completed"], row["known_exits"], row["runs"]),
            known(row["median_turns"], "{:g}".format),
            known(row["cost_usd"], money),
        )
        for row in diagnosis.agents.head(_MOST_ROWS).iter_rows(named=True)
    ]
    return Table(("Agent", "Runs", "Did the task", "Ended normally", "Median turns", "Cost"), rows)


def _not_evaluated(diagnosis: Diagnosis, screen: Screen) -> Table:
    gaps = diagnosis.not_evaluated.group_by("reason", "fix", maintain_order=True).agg("check", "agent")
    rows = [
        [
            _masked(text, screen)
            for text in (listed(sorted(set(checks)), 5), listed(sorted(set(agents)), 3), reason, fix or "")
        ]
        for reason, fix, checks, agents in gaps.head(_MOST_ROWS).iter_rows()
    ]
    return Table(("Checks", "Agents", "Why not", "What to do"), rows)


def _why(why: Why, screen: Screen) -> Iterator[Block]:
    if not why.runs:
        yield Text("No runs to explain.", "lead")
    elif not why.outcomes:
        yield Text(
            f"{plural(why.runs, 'run')}. None has an outcome, so it is unknown how many failed.", "lead"
        )
        yield Text(["Give some an outcome with ", Code("store.label(run, success=False)"), "."])
    else:
        yield Text(summary.headline(why.agents), "lead")
        yield Text(summary.sources(why.agents), "quiet")
    troubled = [agent for agent in why.agents if agent.failed or agent.reasons]
    for agent in troubled[:_MOST_ROWS]:
        yield Heading(_masked(agent.agent, screen, 60))
        if len(why.agents) > 1 and why.outcomes:
            yield Text(summary.headline([agent]))
        yield from _reasons(agent, screen)
    yield from _rest(len(troubled), "agent", "agents")
    if why.ranking and why.review["signs"].list.len().sum():
        yield Heading("Runs without an outcome, riskiest first")
        rows = [
            (
                Code(run["run_id"][:SHORT_ID]),
                _masked(run["agent"], screen, 40),
                percent(run["risk"]),
                _masked("; ".join(run["signs"]), screen),
            )
            for run in why.review.head(_MOST_REVIEWED).iter_rows(named=True)
        ]
        yield Table(("Run", "Agent", "Risk", "Signs"), rows)
        yield Text(summary.quality(why.ranking), "quiet")
    yield from (Text(_masked(note, screen), "quiet") for note in why.notes[:_MOST_ROWS])


def _reasons(agent: AgentReasons, screen: Screen) -> Iterator[Block]:
    yield from (Text(_masked(note, screen), "quiet") for note in agent.notes)
    if agent.reasons:
        yield Items([list(_reason(reason, screen)) for reason in agent.reasons[:_MOST_ROWS]], numbered=True)
    if agent.unexplained:
        examples = listed([run_id[:SHORT_ID] for run_id in agent.unexplained_examples])
        which = "," if agent.unexplained == len(agent.unexplained_examples) else ", such as"
        yield Text(f"Unexplained: {plural(agent.unexplained, 'failed run')}{which} {examples}.")


def _reason(reason: Reason, screen: Screen) -> Iterator[Line]:
    yield [Strong(_masked(reason.title, screen)), " ", Code(reason.id)]
    yield _masked(" ".join(filter(None, (reason.summary, summary.cost(reason), reason.caveat))), screen)
    if reason.parts:
        yield _masked(summary.parts(reason), screen)
    for example in reason.examples[:1]:
        place = example.run_id[:SHORT_ID] + (f" (step {example.step})" if example.step else "")
        # An expected value is quoted apart from its name, and only the name shows that it is a secret.
        can_quote = example.text and reason.kind != "expectation"
        yield f"In run {place}: {_masked(example.text or '', screen)}" if can_quote else f"See run {place}."
    yield [Strong("Try: "), _masked(reason.advice, screen)]
