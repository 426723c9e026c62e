"""Why runs failed: each agent's reasons, the failures without one, and the runs to read next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tracekit.core.formatting import percent, plural
from tracekit.explain import summary
from tracekit.explain.result import AgentReasons, Reason
from tracekit.mcp.analysis import Analysis
from tracekit.mcp.pages import Reply
from tracekit.mcp.reader import Call
from tracekit.store.selection import Selection
from tracekit.validation import model_labels

_REASONS, _REVIEWED, _CAUSES = 4, 5, 10


def no_runs(found: Analysis) -> Reply:
    running = found.diagnosis.in_flight
    advice = (
        f"Still in progress: {plural(running, 'run')}." if running else "Widen the filters, if there are any."
    )
    return Reply((), [f"There are no finished runs to analyse. {advice}"])


def reply(call: Call, selection: Selection, full: bool, may_label: bool) -> Reply:
    found = call.analysis(selection)
    why = found.why
    if not why.runs:
        return no_runs(found)
    with call.reader.database.reading() as connection:
        given = model_labels.on_runs(connection, found.run_ids)
    examples = [each for _, reason in summary.top(why.agents, 1) for each in reason.examples[:1]]
    notes = [f"Next: {call.read_run(each.run_id, each.step)} shows an example." for each in examples]
    if any(agent.reasons for agent in why.agents):
        notes.append("find_runs(reason=ID) lists a reason's runs, each with its step.")
        notes += ["why(full=true) gives every reason, part and example, and the whole review order."] * (
            not full
        )
    if why.unexplained:
        then = ", and label_run records what went wrong in one" * may_label
        notes.append(f'find_runs(reason="unexplained") lists the failures without a reason{then}.')
    return Reply(_body(call, found, Counter(each.cause for each in given.values()), full), notes)


def _body(call: Call, found: Analysis, causes: Counter[str], full: bool) -> Iterator[str]:
    why, masker = found.why, call.masker
    yield summary.headline(why.agents)
    if why.outcomes:
        yield summary.sources(why.agents)
    else:
        yield "So how many failed is unknown, and what follows are problems, not known failures."
    if running := found.diagnosis.in_flight:
        yield f"Left out as still in progress: {plural(running, 'run')}."
    if causes:
        yield "\nModel-labelled causes, which no person has confirmed and no count here uses:"
        shown = causes.most_common(None if full else _CAUSES)
        yield from (f"- {masker.line(cause)} ({plural(count, 'run')})" for cause, count in shown)
        yield from [f"And {len(causes) - len(shown):,} more."] * (len(causes) > len(shown))
    advised: set[str] = set()
    for agent in why.agents:
        if agent.failed or agent.reasons:
            counts = f" {summary.headline([agent])}" * (len(why.agents) > 1)
            yield f"\nAgent {masker.name(agent.agent)}:{counts}"
            yield from _agent(call, agent, advised, full)
    if quiet := sum(not (agent.failed or agent.reasons) for agent in why.agents):
        yield f"\nNo known failure, finding or bad ending: {plural(quiet, 'agent')}."
    if why.ranking and why.review["signs"].list.len().sum():
        yield f"\nRuns without an outcome ({why.review.height:,}), riskiest first. {summary.quality(why.ranking)}"
        for run in (why.review if full else why.review.head(_REVIEWED)).iter_rows(named=True):
            signs = masker.line("; ".join(run["signs"])) or "nothing stands out"
            yield f"- {call.place(run['run_id'])} ({masker.name(run['agent'])}, risk {percent(run['risk'])}): {signs}"


def _agent(call: Call, agent: AgentReasons, advised: set[str], full: bool) -> Iterator[str]:
    line = call.masker.line
    yield from (line(note, None) for note in agent.notes)
    shown = agent.reasons if full else summary.leading(agent, _REASONS)
    for reason in shown:
        yield "\n  ".join(_reason(call, reason, advised, full))
    if rest := len(agent.reasons) - len(shown):
        yield f"And {plural(rest, 'lesser reason')}."
    if agent.unexplained:
        examples = ", ".join(map(call.place, agent.unexplained_examples))
        yield f"Unexplained: {plural(agent.unexplained, 'failed run')}, e.g. {examples}."
    for each in agent.ruled_out if full else ():
        yield f"Not a reason here: {line(each.name)} ({summary.size(each)}) [reason {each.id}]"


def _reason(call: Call, reason: Reason, advised: set[str], full: bool) -> Iterator[str]:
    line, most = call.masker.line, None if full else 400
    yield f"- {line(reason.title, most)} [reason {reason.id}]"
    yield line(" ".join(filter(None, (reason.summary, summary.cost(reason), reason.caveat))), most)
    if full:
        yield from (f"{line(part.name)}: {summary.size(part)} [reason {part.id}]" for part in reason.parts)
    elif reason.parts:
        yield line(summary.parts(reason))
    for each in reason.examples[: None if full else 1]:
        place = call.place(each.run_id, each.step)
        yield f"In {place}: {line(each.text, most)}" if each.text else f"For example {place}."
    if reason.advice not in advised:
        advised.add(reason.advice)
        yield f"Try: {line(reason.advice, most)}"
