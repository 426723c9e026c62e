"""The weekly report's first screen as an alert, once for each week."""

from __future__ import annotations

from datetime import datetime

from tracekit.alerts.problems import DAY, WEEK, Problem, Problems
from tracekit.core.formatting import clip, money, plural
from tracekit.core.progress import Progress
from tracekit.report import weekly
from tracekit.store.database import Database
from tracekit.store.selection import Selection


def look(database: Database, problems: Problems, now: datetime, progress: Progress) -> Problem | None:
    """The week that ended last, unless it has been summarised, or its last runs may still be on their way."""
    week = f"{now - WEEK - DAY / 4:%G-W%V}"
    if (id := f"weekly-{week}") in problems:
        return None
    report = weekly.gather(database, Selection(), week, "UTC", False, False, progress)
    if not report.diagnosis.runs:
        return None
    totals = report.totals()
    cost = (
        ""
        if totals["cost_usd"] is None
        else f", which cost {'at least ' * bool(totals['unpriced_runs'])}{money(totals['cost_usd'])}"
    )
    fixes = [
        f"{number}. {clip(fix.agent, 60) or 'All agents'}: {fix.title}"
        + f" ({fix.status})" * fix.is_regression
        for number, fix in enumerate(report.fixes, 1)
    ]
    lines = [
        report.headline,
        f"{plural(totals['runs'], 'run')} of {plural(len(report.agent_names), 'agent')}{cost}.",
        *(["To fix first:", *fixes] if fixes else []),
        f"The full report: tracekit report --week {week}",
    ]
    assert report.period.since and report.period.until
    return Problem(
        id=id,
        kind="weekly",
        agent=None,
        title=f"Your agents in {week}",
        details="\n".join(report.screen.name(clip(line, 1000)) for line in lines),
        filters={"until": f"{report.period.until:%Y-%m-%d}"},
        began_at=report.period.since,
    )
