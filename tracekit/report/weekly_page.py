"""The weekly report as a page."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import polars as pl

from tracekit.checks.agents import by_agent
from tracekit.checks.rates import MIN_RUNS
from tracekit.compare.changes import Change
from tracekit.core.formatting import clip, listed, money, number, percent, plural
from tracekit.diagnosis import coverage, tallies
from tracekit.report import (
    agent_section,
    change_words,
    cost_section,
    failures,
    first_screen,
    periods,
    reason_section,
    samples,
)
from tracekit.report.document import (
    Badge,
    Block,
    Document,
    Figures,
    Fold,
    Heading,
    Items,
    Line,
    Link,
    Overview,
    Strong,
    Table,
    Text,
    known,
    waste,
)
from tracekit.report.entries import Entry
from tracekit.report.weekly import ENTRIES_SHOWN, Weekly

# These limits keep the file under 3 MB.
_CHARTED, _DESCRIBED, _LISTED, _CHANGES, _GAPS = 8, 40, 200, 40, 20


def brief(weekly: Weekly) -> Document:
    """A summary that is short enough for a chat message."""
    blocks = [*_top(weekly)]
    entries = [fix.entry for fix in weekly.fixes if fix.entry]
    told = {(e.agent, name) for e in entries for name in (*e.checks, *(c.signal for c in e.changes))}
    told |= {(fix.growth.agent, fix.growth.signal) for fix in weekly.fixes if fix.growth}
    moves = [(c, change_words.moved(c)) for c in weekly.moved]
    moves += [(c, failures.moved(c, name)) for c, name in _moved_reasons(weekly)]
    moves.sort(key=lambda each: not each[0].is_regression)
    if lines := [
        [f"{change_words.who(c)}: {words}. {change_words.where(c) if c.mix else ''}"]
        for c, words in moves
        if (c.agent, c.signal) not in told or c.mix
    ][:5]:
        blocks += [Heading("Also changed"), Items(lines)]
    blocks += [Text(note, "quiet") for note in weekly.notes[-4:]]
    return weekly.mask_names(Document(_title(weekly), blocks))


def full(weekly: Weekly) -> Document:
    blocks = [*_top(weekly)]
    if weekly.diagnosis.runs:
        blocks += [*reason_section.blocks(weekly), *_changes(weekly), *_findings(weekly)]
        blocks += [*cost_section.section(weekly.cost, weekly.screen.name), *_agents(weekly)]
    blocks += [*_gaps(weekly), *weekly.examples.blocks(weekly.screen)]
    return weekly.mask_names(Document(_title(weekly), blocks))


def _title(weekly: Weekly) -> str:
    return f"Agent report: {weekly.period.label}{' (partial)' if weekly.period.partial else ''}"


def _top(weekly: Weekly) -> Iterator[Block]:
    period, labels = weekly.period, [label for label, _ in weekly.earlier]
    scope = [weekly.scope]
    if period.is_week and period.since and period.until:
        last = period.until - timedelta(days=1)
        scope.insert(0, f"{periods.day(period.since)} to {periods.day(last)} {last.year}, {weekly.zone}.")
    if labels:
        scope.append(
            f"Compared with {plural(len(labels), 'earlier week' if period.is_week else 'earlier period')}."
        )
    if any(scope):
        yield Text(" ".join(filter(None, scope)), "quiet")
    yield from first_screen.lead(weekly)
    if weekly.diagnosis.runs:
        yield Overview([*first_screen.chart(weekly), *first_screen.tickets(weekly), _figures(weekly)])
    trend = weekly.failures and not weekly.regression and weekly.trend
    if rest := [
        each
        for each in (trend, period.why, period.partial and f"The period is partial: {period.partial}.")
        if each
    ]:
        yield Text(" ".join(rest), "quiet")


def _moved_reasons(weekly: Weekly) -> list[tuple[Change, str]]:
    moved = weekly.failures.moved if weekly.failures else []
    return [(change, failures.measure(reason.title)) for change, reason in moved]


def _figures(weekly: Weekly) -> Figures:
    now, before, lost = weekly.totals(), weekly.totals(earlier=True), weekly.diagnosis.waste
    usual = (
        f"{weekly.usual_runs:,.0f} on average before"
        if weekly.usual_runs is not None
        else plural(len(weekly.agent_names), "agent")
    )
    figures = [
        ("Runs", f"{now['runs']:,}", usual),
        ("Did the task", *_rate(now, before, "success_rate", "outcomes", "an outcome")),
        ("Ended normally", *_rate(now, before, "completed_rate", "known_exits", "a recorded ending")),
    ]
    if now["cost_usd"] is None:
        figures.append(
            (
                "Cost",
                "unknown",
                known(now["tokens"], lambda n: plural(n, "token")).replace("–", "no usage recorded"),
            )
        )
    else:
        each = [f"{money(now['cost_per_run'])} a run"] + (
            [f"{money(before['cost_per_run'])} before"] if before["cost_per_run"] is not None else []
        )
        each += [f"{now['unpriced_runs']:,} not fully priced"] * bool(now["unpriced_runs"])
        figures.append(
            ("Cost, at least" if now["unpriced_runs"] else "Cost", money(now["cost_usd"]), ", ".join(each))
        )
    if wasted := waste(lost["wasted_usd"], lost["wasted_tokens"]):
        share = (
            f"{percent(lost['wasted_usd'] / now['cost_usd'])} of cost"
            if lost["wasted_usd"] and now["cost_usd"]
            else ""
        )
        figures.append(("Wasted on faults" + ", at least" * bool(now["unpriced_runs"]), wasted, share))
    return Figures(figures)


def _rate(now: dict[str, Any], before: dict[str, Any], key: str, base: str, having: str) -> tuple[str, str]:
    """A tile's value and remark. A few runs that record something do not stand for the rest."""
    count, runs = now[base], now["runs"]
    if not count:
        return "unknown", f"no run has {having}"
    if count < min(MIN_RUNS, runs):
        return "unknown", f"only {count:,} of {runs:,} runs {'has' if count == 1 else 'have'} {having}"
    hits = f"{round(now[key] * count):,} of {count:,}"
    earlier = [f"{percent(before[key])} before"] if before[base] >= MIN_RUNS else []
    if count < MIN_RUNS:
        return hits, ", ".join(earlier)
    return percent(now[key]), ", ".join([hits + f" with {having}" * (count < runs), *earlier])


def _name(entry: Entry) -> str:
    return "all agents" if entry.agent is None else clip(entry.agent, 60)


def _changes(weekly: Weekly) -> Iterator[Block]:
    tests = weekly.tests
    if not tests:
        return
    yield Heading("What changed")
    moved = [*((change, change_words.name(change)) for change in weekly.moved), *_moved_reasons(weekly)]
    moved.sort(key=lambda each: (not each[0].is_regression, each[0].is_minor, each[0].p))
    if moved:
        rows: list[list[Line]] = [
            [
                f"{change_words.who(c)}: {name}",
                change_words.badge("traffic mix" if c.mix else c.status),
                change_words.figure(c, c.before),
                change_words.figure(c, c.now),
                change_words.where(c),
            ]
            for c, name in moved[:_CHANGES]
        ]
        yield Table(("Measure", "Change", "Before", "Now", "Where"), rows)
    yield Text(
        f"Of {plural(tests, 'measure')} tested, {len(moved) or 'none'} changed by an amount "
        "that is both large and statistically significant.",
        "quiet" if moved else "",
    )
    absent = [c for c in weekly.changes if c.status == "unchanged" and c.agent and c.before and not c.now]
    if absent:
        names = [f"{change_words.name(c)} ({change_words.who(c)})" for c in absent]
        yield Text(f"Not seen this time, but too rare to call gone: {listed(names, 6)}.", "quiet")


def _findings(weekly: Weekly) -> Iterator[Block]:
    if not weekly.entries:
        return
    yield Heading("All findings")
    dated = slice(None) if weekly.period.since else slice(0)
    rows: list[list[Line]] = [
        [
            f"{_name(e)}: {e.title}",
            Badge(e.severity, e.severity),
            f"{e.runs:,}",
            waste(e.wasted_usd, e.wasted_tokens) or "–",
            *[change_words.badge(e.status) or "too few runs", e.first_seen or "–"][dated],
            [weekly.examples.link(samples.key(e)), weekly.examples.others(samples.key(e))],
        ]
        for e in weekly.entries[:ENTRIES_SHOWN]
    ]
    yield Table(("Finding", "Severity", "Runs", "Wasted", *("Change", "First seen")[dated], "Example"), rows)
    if len(weekly.entries) > ENTRIES_SHOWN:
        yield Text(f"The JSON report has {len(weekly.entries) - ENTRIES_SHOWN:,} more.", "quiet")


def _agents(weekly: Weekly) -> Iterator[Block]:
    from tracekit.report import agent_charts

    with_problems = list(
        dict.fromkeys(
            entry.agent
            for entry in weekly.entries
            if entry.severity == "error" or (entry.severity == "warning" and entry.runs > 1)
        )
    )
    rows = weekly.diagnosis.agents.to_dicts()
    rows.sort(
        key=lambda row: (
            with_problems.index(row["agent"]) if row["agent"] in with_problems else len(with_problems)
        )
    )
    yield Heading("Agents")
    overview: list[list[Line]] = [
        [
            Link(clip(row["agent"], 50), f"#agent-{at}") if at < _DESCRIBED else clip(row["agent"], 50),
            f"{row['runs']:,}",
            tallies.share(row["successes"], row["outcomes"], row["runs"]),
            tallies.share(row["completed"], row["known_exits"], row["runs"]),
            f"{row['cap_hits']:,}",
            known(row["median_turns"], number),
            known(row["cost_usd"], money),
        ]
        for at, row in enumerate(rows[:_LISTED])
    ]
    if len(rows) > 1:
        yield Table(
            (
                "Agent",
                "Runs",
                "Did the task",
                "Ended normally",
                "Ran out of turns",
                "Median turns per run",
                "Cost without sub-agents",
            ),
            overview,
        )
    for at, row in enumerate(rows[:_DESCRIBED]):
        (agent,) = by_agent(weekly.analysis.outlines, [row["agent"]])
        name, verdict = clip(row["agent"], 60), Text(agent_section.verdict(row))
        pictures = [picture for _, picture in agent_charts.pictures(weekly, agent)]
        if at < _CHARTED:
            drawn = pictures if row["runs"] > 1 else []
            yield from (
                Heading(name, 3, f"agent-{at}"),
                verdict,
                *drawn,
                *agent_section.tables(weekly, agent),
            )
        else:
            words = [Text(f"{picture.title}: {picture.description}") for picture in pictures]
            yield Fold(
                [Strong(name), f" {plural(row['runs'], 'run')}"],
                [verdict, *words, *agent_section.tables(weekly, agent)],
                f"agent-{at}",
            )
    if len(rows) > _CHARTED:
        yield Text(
            f"Charts are drawn for the first {_CHARTED} agents. For another's, use --agent NAME.", "quiet"
        )


def _gaps(weekly: Weekly) -> Iterator[Block]:
    skipped = weekly.diagnosis.not_evaluated.group_by("reason", "fix", maintain_order=True).agg(
        pl.col("check", "agent").unique(maintain_order=True)
    )
    items: list[list[Line]] = [[note] for note in weekly.notes]
    items += [
        [f"{gap.problem} {gap.fix}"] for gap in coverage.gaps(weekly.analysis.runs) if not gap.skews_results
    ]
    for reason, fix, checks, agents in skipped.head(_GAPS).iter_rows():
        why = clip(
            weekly.screen.reason(reason, checks, not set(checks).isdisjoint(weekly.diagnosis.crashed)), 300
        )
        items.append(
            [
                [
                    Strong(listed(checks)),
                    f", for {listed([clip(a, 40) for a in agents], 3)}: {why}{f'; {fix}' if fix else ''}.",
                ]
            ]
        )
    if items or weekly.diagnosis.runs:
        yield Heading("What could not be checked" if weekly.diagnosis.runs else "Notes")
        yield (
            Items([[clip(i[0], 600)] if isinstance(i[0], str) else i for i in items])
            if items
            else Text("Every check had what it needs.")
        )
