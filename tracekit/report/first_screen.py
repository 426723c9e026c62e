"""The top of the weekly report: how many runs failed, one chart, and the things to fix first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tracekit.core.formatting import clip, listed, plural
from tracekit.explain import summary
from tracekit.report import change_words, reason_section, samples
from tracekit.report.document import Block, Code, Line, Picture, Strong, Text, Ticket, Tickets, waste
from tracekit.report.entries import Entry
from tracekit.report.failures import Failures, failed_in
from tracekit.report.fixes import FIXES, Fix
from tracekit.report.weekly import Weekly

_NO_OUTCOMES: Line = [
    "How many runs failed is unknown: none has an outcome (succeeded or failed). ",
    Code("tracekit label"),
    " gives them one.",
]
_WRITE = re.compile(r"\bwrite\b(?! \()")


def lead(weekly: Weekly) -> Iterator[Block]:
    found = weekly.failures
    if not found:
        yield Text(weekly.headline, "lead")
        if weekly.diagnosis.runs:
            yield Text(_NO_OUTCOMES, "quiet")
        return
    yield Text(found.headline, "lead")
    if weekly.regression:
        yield Text(weekly.regression, "lead")
    ended = f" {found.ended_normally:,} of the failed runs still ended normally, with no error or limit."
    yield Text(summary.sources(found.agents) + ended * bool(found.ended_normally), "quiet")


def chart(weekly: Weekly) -> Iterator[Picture]:
    """Failed runs by reason or, where outcomes cannot show that, runs by problem."""
    found = weekly.failures
    if found and found.failed and not (found.are_few and weekly.actions):
        bars = list(_reason_bars(weekly, found))
        notes = ["A run can have several reasons."] * (sum(bar["runs"] for bar in bars) > found.failed)
        notes += ["Weak evidence: it goes with failure, but may not cause it."] * any(
            bar["kind"] == "weak" for bar in bars
        )
        yield _picture("Failed runs, by reason", bars, "failed run", notes + _terms(weekly))
    elif weekly.actions:
        bars = [
            _bar(
                _named(weekly, e.agent, e.title),
                e.runs,
                "main" if e.severity == "error" else "weak",
                e.severity,
            )
            for e in weekly.actions[:FIXES]
        ]
        notes = [f"Of {plural(weekly.diagnosis.runs, 'run')} in all.", *_terms(weekly)]
        yield _picture("Runs, by problem", bars, "run", notes)


def tickets(weekly: Weekly) -> Iterator[Tickets]:
    if weekly.fixes:
        yield Tickets("What to fix first", [_ticket(weekly, fix) for fix in weekly.fixes])


def _terms(weekly: Weekly) -> list[str]:
    titles = [fix.title for fix in weekly.fixes if fix.cause and fix.cause.reason.kind == "expectation"]
    return ["A write is a tool call that changes something."] * any(map(_WRITE.search, titles))


def _named(weekly: Weekly, agent: str | None, title: str) -> str:
    """A title, with its agent's name if there are several agents."""
    if len(weekly.agent_names) == 1:
        return title
    return f"{'all agents' if agent is None else clip(agent, 40)}: {title}"


def _bar(name: str, runs: int, kind: str, remark: str = "") -> dict[str, Any]:
    return {
        "name": name,
        "runs": runs,
        "kind": kind,
        "count": plural(runs, "run") + f" ({remark})" * bool(remark),
    }


def _reason_bars(weekly: Weekly, found: Failures) -> Iterator[dict[str, Any]]:
    names = {fix.cause.reason.id: fix.agent for fix in weekly.fixes if fix.cause}
    chosen = {id: found.causes[id] for id in names} | {c.reason.id: c for c in found.top(FIXES)}
    causes = sorted(list(chosen.values())[:FIXES], key=lambda cause: -cause.reason.failed)
    for cause in causes:
        reason, is_weak = cause.reason, bool(cause.reason.caveat)
        name = _named(weekly, names.get(reason.id, cause.agent), cause.title)
        yield _bar(name, reason.failed, "weak" if is_weak else "main", "weak evidence" * is_weak)
    unexplained = sum(agent.unexplained for agent in found.agents)
    if others := found.failed - unexplained - failed_in(causes):
        yield _bar("Only other reasons", others, "rest")
    if unexplained:
        yield _bar("No reason found", unexplained, "rest")


def _picture(title: str, bars: list[dict[str, Any]], unit: str, notes: list[str]) -> Picture:
    rows = [bar | {"tip": f"{bar['name']}: {plural(bar['runs'], unit)}"} for bar in bars]

    def draw() -> Any:
        from tracekit.report import charts  # Altair is slow to load.

        return charts.ranked_bars(rows)

    return Picture(title, "; ".join(row["tip"] for row in rows) + ".", draw, " ".join(notes))


def _ticket(weekly: Weekly, fix: Fix) -> Ticket:
    lines: list[Line] = []
    if fix.cause and fix.growth:
        lines += reason_section.growth(fix.cause)
    changes = fix.entry.changes if fix.entry else []
    if fix.growth:  # Several reasons can share one rise in failed runs, which the headline has.
        changes = [each for each in changes if change_words.moved(each) not in (weekly.regression or "")]
    if changes:
        moves = listed([change_words.moved(change) for change in changes], 5)
        where = "" if fix.growth else change_words.where(changes[0])
        lines.append(f"{moves[0].upper()}{moves[1:]}. {where}")
    if fix.cause:
        lines += reason_section.details(weekly, fix.cause)
    elif fix.entry:
        lines += _finding(weekly, fix.entry)
    badge = change_words.badge(None if fix.status in ("unchanged", "not tested") else fix.status)
    return Ticket([Strong(f"{_named(weekly, fix.agent, fix.title)}."), " ", badge], lines)


def _finding(weekly: Weekly, entry: Entry) -> Iterator[Line]:
    if entry.message:
        yield entry.message
    wasted = waste(entry.wasted_usd, entry.wasted_tokens)
    size = plural(entry.runs, "run") + f", {wasted} wasted" * bool(wasted)
    yield [Strong("Fix:"), f" {entry.advice}"]
    link, others = weekly.examples.link(samples.key(entry)), weekly.examples.others(samples.key(entry))
    yield [f"{size}. ", *(["See ", link, ". ", others] if link else [])]
