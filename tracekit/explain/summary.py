"""Sentences about a result that the terminal and the pages share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tracekit.core.formatting import listed, money, percent, plural
from tracekit.explain.result import AgentReasons, Part, Ranking, Reason

_SOURCES = {
    "log": "the logs",
    "label": "your labels",
    "feedback": "users' feedback",
    "evaluation": "evaluation results",
}


def count(agents: Sequence[AgentReasons]) -> str:
    """Such as "116 of 200 runs failed (58%)". The share is of the runs that have an outcome."""
    failed, unknown = sum(each.failed for each in agents), sum(each.no_outcome for each in agents)
    known = failed + sum(each.succeeded for each in agents)
    if not known:
        return f"None of {plural(unknown, 'run')} has an outcome."
    runs = plural(known, "run") + " with an outcome" * bool(unknown)
    share = f" ({percent(failed / known)})" if 0 < failed < known and known >= 20 else ""
    rest = f"; {unknown:,} more {'has' if unknown == 1 else 'have'} none" if unknown else ""
    return f"{f'{failed:,}' if failed or known == 1 else 'None'} of {runs} failed{share}{rest}."


def headline(agents: Sequence[AgentReasons]) -> str:
    failed = sum(each.failed for each in agents)
    explained = failed - sum(each.unexplained for each in agents)
    if not failed:
        return count(agents)
    if not explained:
        return f"{count(agents)} No reason was found for {'it' if failed == 1 else 'them'}."
    weak = sum(each.weakly_explained for each in agents)
    which = f"{explained:,} of them" if explained < failed else "it" if failed == 1 else "all of them"
    how = ", on weak evidence" if weak == explained else f", {weak:,} on weak evidence only" * bool(weak)
    return f"{count(agents)} A reason was found for {which}{how}."


def sources(agents: Sequence[AgentReasons]) -> str:
    counts = sum((Counter(each.outcome_sources) for each in agents), Counter[str]())
    names = [_SOURCES[name] + f" ({size:,})" * (len(counts) > 1) for name, size in counts.most_common()]
    return f"Failed means that the run did not do its task, according to {listed(names) or 'the logs'}."


def leading(agent: AgentReasons, most: int) -> list[Reason]:
    """The reasons worth a first look: those that each account for failures that the ones above do not."""
    if agent.no_outcome > agent.failed + agent.succeeded:
        return agent.reasons[:most]
    least = max(agent.failed / 20, 1)
    return ([reason for reason in agent.reasons if reason.adds >= least] or agent.reasons)[:most]


def top(agents: Sequence[AgentReasons], most: int) -> list[tuple[AgentReasons, Reason]]:
    """The reasons, of all agents, that account for the most failed runs."""
    found = [(agent, reason) for agent in agents for reason in leading(agent, most) if reason.adds]
    return sorted(found, key=lambda pair: -pair[1].adds)[:most]


def size(each: Reason | Part) -> str:
    counts = {"failed": each.failed, "successful": each.succeeded, "without an outcome": each.no_outcome}
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)


def parts(reason: Reason, most: int = 3) -> str:
    names = [f"{part.name} ({part.failed if reason.failed else part.no_outcome:,})" for part in reason.parts]
    return f"{'Failed runs' if reason.failed else 'Runs'} by tool: {listed(names, most)}."


def cost(reason: Reason) -> str:
    runs = "The failed ones" if reason.failed else "They"
    if reason.cost_usd:
        return f"{runs} cost {money(reason.cost_usd)}."
    return f"{runs} used {plural(reason.tokens, 'token')}." if reason.tokens else ""


def quality(ranking: Ranking) -> str:
    if ranking.auc is None:
        return f"Risks are learned from {plural(ranking.outcomes, 'outcome')}, too few to measure how good they are."
    score = f"put a failed run above a successful one {percent(ranking.auc)} of the time (50% is chance)"
    if ranking.model == "learned":
        return f"Risks are learned from {plural(ranking.outcomes, 'outcome')}. On runs held out from learning, they {score}."
    return (
        "Risks come from a model trained on public benchmarks, where about half the runs fail, so trust their order "
        f"more than their size. On benchmarks held out from training, they {score}. Your outcomes will improve them."
    )
