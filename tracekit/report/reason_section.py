"""What the weekly report says about each reason for failure."""

from __future__ import annotations

from collections.abc import Iterator

from tracekit.core.formatting import clip, listed, plural
from tracekit.explain import summary
from tracekit.explain.result import AgentReasons
from tracekit.report import change_words, failures
from tracekit.report.document import Badge, Block, Code, Fold, Heading, Items, Line, Strong, Text
from tracekit.report.entries import FOR_EXAMPLE
from tracekit.report.failures import AGENTS_SHOWN, Cause, Failures
from tracekit.report.weekly import Weekly

_PARTS_SHOWN = 8


def blocks(weekly: Weekly) -> Iterator[Block]:
    found = weekly.failures
    if not (found and found.failed):
        return
    yield Heading("Why runs failed")
    failing = [agent for agent in found.agents if agent.failed]
    for agent in failing[:AGENTS_SHOWN]:
        if len(found.agents) > 1:
            yield Heading(clip(agent.agent, 60), 4)
            yield Text(failures.headline([agent]))
        yield from _agent(weekly, found, agent)
    if rest := len(failing[AGENTS_SHOWN:]):
        yield Text(f"The JSON report has {plural(rest, 'more agent')} with failed runs.", "quiet")


def growth(cause: Cause) -> Iterator[Line]:
    if cause.change and cause.change.status != "unchanged":
        yield f"{failures.moved(cause.change, 'Runs that failed this way')}. {change_words.where(cause.change)}"


def details(weekly: Weekly, cause: Cause, is_whole: bool = False) -> Iterator[Line]:
    """Enough for a ticket: how many runs, which tools, an example, what to try and how to list the runs."""
    reason = cause.reason
    counts, entry = reason.summary, next(iter(cause.entries), None)
    if not is_whole and weekly.failures and len(weekly.failures.agents) > 1:
        counts = f"Of the {clip(cause.agent, 40)} agent's runs: {counts[0].lower()}{counts[1:]}"
    more = [summary.cost(reason)] if is_whole else [summary.parts(reason)] if reason.parts else []
    if entry and not reason.check and not entry.message.startswith(FOR_EXAMPLE):
        more.append(entry.message)
    yield " ".join(filter(None, (counts, *more)))
    if reason.caveat:
        yield reason.caveat if is_whole else reason.caveat.partition(". ")[0].rstrip(".") + "."
    for each in reason.examples[:1]:
        place = f", step {each.step}" if each.step else ""
        words = f"{place}: {each.text} " if each.text else f"{place}. "
        yield ["See ", weekly.examples.link(reason.id), words, weekly.examples.others(reason.id)]
    yield [Strong("Fix:"), f" {reason.advice}"]
    yield Code(f"tracekit runs --reason {reason.id}{weekly.flags}")


def _agent(weekly: Weekly, found: Failures, agent: AgentReasons) -> Iterator[Block]:
    yield from (Text(note, "quiet") for note in agent.notes)
    shown = found.shown(agent)
    yield from (_reason(weekly, cause) for cause in shown)
    told = {cause.reason.id for cause in shown}
    if rest := [reason for reason in agent.reasons if reason.failed and reason.id not in told]:
        more = sum(reason.adds for reason in rest)
        covers = f", for {plural(more, 'more failed run')}" if more else ""
        command = Code(f"tracekit why --all{weekly.flags}")
        yield Text([command, f" lists {plural(len(rest), 'more reason')}{covers}."], "quiet")
    if agent.unexplained:
        key = failures.key(agent.agent)
        yield Text(
            [
                Strong(f"No reason was found for {plural(agent.unexplained, 'failed run')}."),
                " See ",
                weekly.examples.link(key),
                ". ",
                weekly.examples.others(key),
            ]
        )
        if weekly.earlier:
            yield Text([Code("tracekit why"), " searches every period's runs, and may find more."], "quiet")
    if names := [f"{part.name} ({summary.size(part)})" for part in agent.ruled_out[:3]]:
        yield Text(
            f"Not reasons, as failed runs do not show them clearly more often: {'; '.join(names)}.", "quiet"
        )


def _reason(weekly: Weekly, cause: Cause) -> Fold:
    reason = cause.reason
    inner: list[Block] = [Text(line) for line in (*growth(cause), *details(weekly, cause, is_whole=True))]
    if reason.parts:
        rows: list[list[Line]] = [
            [[f"{part.name}: {summary.size(part)}. ", Code(f"--reason {part.id}")]]
            for part in reason.parts[:_PARTS_SHOWN]
        ]
        inner += [Text(Strong("Runs by tool")), Items(rows)]
        if rest := [part.name for part in reason.parts[_PARTS_SHOWN:]]:
            inner.append(Text(f"Also: {listed(rest)}.", "quiet"))
    marks = [Badge("weak evidence") if reason.caveat else "", " ", change_words.badge(cause.status)]
    above = reason.failed - reason.adds
    size = plural(reason.failed, "failed run")
    size += f", {format(above, ',') if reason.adds else 'all'} also counted above" * bool(above)
    return Fold([Strong(cause.title), f": {size} ", *marks], inner)
