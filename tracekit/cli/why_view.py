"""Print how many runs failed and why, so that each reason could be pasted into a ticket."""

from __future__ import annotations

from tracekit.cli import output
from tracekit.core.formatting import SHORT_ID, clip, listed, percent, plural
from tracekit.explain import summary
from tracekit.explain.result import AgentReasons, Reason, Why

_AGENTS_SHOWN, _REVIEWED, _REVIEWED_WITH_ALL = 4, 5, 25
_REASONS_SHOWN, _REASONS_WITH_OTHER_AGENTS = 4, 2
_REASONS_IN_LEAD = 3
_NO_OUTCOMES = (
    "None has an outcome, so tracekit cannot say how many failed. To give some: `tracekit label RUN success=false` "
    "(or --file with many), a `success` field in the log, or `run.outcome(success=...)` in your agent."
)


def print_why(why: Why, list_command: str, everything: bool = False) -> None:
    if not why.runs:
        output.say(
            f"No runs to explain.{'' if why.notes else ' Check the filters, or see `tracekit doctor`.'}"
        )
    elif not why.outcomes:
        output.paragraph(f"{plural(why.runs, 'run')}. {_NO_OUTCOMES}", bold=True)
    else:
        output.paragraph(summary.headline(why.agents), bold=True)
        output.paragraph(summary.sources(why.agents))
    troubled = [agent for agent in why.agents if agent.failed or agent.reasons]
    shown = troubled if everything else troubled[:_AGENTS_SHOWN]
    for agent in shown:
        if len(why.agents) > 1:
            output.say()
            counts = summary.headline([agent]) if why.outcomes else f"{plural(agent.runs, 'run')}."
            output.paragraph(f"{clip(agent.agent, 60)}: {counts}", bold=True, hang=2)
        most = _REASONS_SHOWN if len(shown) == 1 else _REASONS_WITH_OTHER_AGENTS
        _print_agent(agent, agent.reasons if everything else summary.leading(agent, most), everything)
    if why.runs:
        output.say()
    if len(troubled) > len(shown):
        output.say(f"... and {plural(len(troubled) - len(shown), 'more agent')} (--all)")
    if quiet := [clip(agent.agent, 30) for agent in why.agents if not (agent.failed or agent.reasons)]:
        output.paragraph(f"No known failure, finding or bad ending: {listed(quiet, 8)}.", hang=2)
    _print_review(why, _REVIEWED_WITH_ALL if everything else _REVIEWED)
    for note in why.notes:
        output.paragraph(note, hang=2)
    if any(agent.unexplained for agent in why.agents):
        output.say(
            "Read a run: tracekit show RUN    Have a model read the unexplained: tracekit judge --unexplained"
        )
    if any(agent.reasons for agent in why.agents):
        output.paragraph(f"List the runs of an [ID]: {list_command}", hang=2)


def print_lead(why: Why) -> None:
    """The count of failed runs and their main reasons, a line each, to open a diagnosis."""
    output.paragraph(summary.headline(why.agents), bold=True)
    for agent, reason in summary.top(why.agents, _REASONS_IN_LEAD):
        who = f"{clip(agent.agent, 40)}: " * (len(why.agents) > 1)
        weak = "; weak evidence" * bool(reason.caveat)
        output.paragraph(f"{who}{reason.title} ({summary.size(reason)}{weak})", 2, hang=2)
    if why.failed:
        output.say("`tracekit why` gives each reason's runs and what to try.")
    output.say()


def _print_agent(agent: AgentReasons, reasons: list[Reason], everything: bool) -> None:
    for note in agent.notes:
        output.paragraph(note, hang=2)
    for number, reason in enumerate(reasons, 1):
        _print_reason(number, reason, everything)
    rest = [reason for reason in agent.reasons if reason not in reasons]
    if rest or agent.unexplained or (everything and agent.ruled_out):
        output.say()
    if rest:
        more = sum(reason.adds for reason in rest)
        covers = f", for {plural(more, 'more failed run')}" if more else ""
        output.say(f"`--all` lists {plural(len(rest), 'more reason')}{covers}.")
    if agent.unexplained:
        examples = listed([run_id[:SHORT_ID] for run_id in agent.unexplained_examples])
        which = "," if agent.unexplained == len(agent.unexplained_examples) else ", such as"
        output.paragraph(f"Unexplained: {plural(agent.unexplained, 'failed run')}{which} {examples}.", hang=2)
    for each in agent.ruled_out if everything else ():
        output.paragraph(
            f"Not a reason here: {each.name} ({each.failed:,} failed, {each.succeeded:,} successful) [{each.id}]",
            hang=2,
        )


def _print_reason(number: int, reason: Reason, everything: bool) -> None:
    output.say()
    output.paragraph(f"{number}. {reason.title} [{reason.id}]", bold=True, hang=3)
    output.paragraph(" ".join(filter(None, (reason.summary, summary.cost(reason), reason.caveat))), 3)
    if everything:
        for part in reason.parts:
            output.paragraph(f"{part.name}: {summary.size(part)} [{part.id}]", 5, hang=2)
    elif reason.parts:
        output.paragraph(summary.parts(reason), 3)
    examples = reason.examples[: None if everything else 1]
    places = [each.run_id[:SHORT_ID] + (f" (step {each.step})" if each.step else "") for each in examples]
    if all(example.text for example in examples):
        for place, example in zip(places, examples, strict=True):
            output.paragraph(f"In run {place}: {example.text}", 3)
    else:
        output.paragraph(f"See {'runs' if len(places) > 1 else 'run'} {listed(places)}.", 3)
    output.paragraph(f"Try: {reason.advice}", 3)


def _print_review(why: Why, count: int) -> None:
    if why.ranking is None:
        return
    if not why.review["signs"].list.len().sum():
        output.say("Nothing stands out in the runs without an outcome, so any will do for review.")
        return
    output.paragraph(f"Runs without an outcome ({why.review.height:,}), riskiest first:", bold=True)
    for run in why.review.head(count).iter_rows(named=True):
        who = f"{clip(run['agent'], 30)}, " * (len(why.agents) > 1)
        signs = "; ".join(sign[:1].lower() + sign[1:] for sign in run["signs"]) or "nothing stands out"
        output.paragraph(
            f"{run['run_id'][:SHORT_ID]} ({who}risk {percent(run['risk'])}): {signs}.", 2, hang=2
        )
    output.paragraph(summary.quality(why.ranking))
    output.say()
