"""Alerts as plain text, which every service can show and in which a run's text cannot mention or link."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from urllib.parse import quote, urlencode

from tracekit.alerts.problems import Problem
from tracekit.alerts.result import Alert
from tracekit.core.formatting import SHORT_ID, clip, plural, printable
from tracekit.report.markdown import without_mentions
from tracekit.report.screening import Screen

_IN_FULL, _BY_TITLE = 5, 20  # alerts in one message
_QUOTED, _LINE = 300, 600  # characters
_LABELS = {
    "new-error": "New error",
    "worse": "Worse",
    "reason": "Reason for failure",
    "silent": "Silent",
    "rule": "Rule",
}


def alert(problem: Problem, explorer_url: str, screen: Screen) -> Alert:
    """A problem with its links, and with secrets masked."""
    base, run = explorer_url.rstrip("/"), problem.example_run
    agent = problem.agent and screen.name(problem.agent)
    filters = {"agent": problem.agent} | problem.filters
    if problem.kind != "silent":
        filters["since"] = f"{problem.began_at:%Y-%m-%dT%H:%M}" if problem.is_dated else None
    # A name that holds a secret stays out of the link too.
    shown = {
        key: value
        for key, value in filters.items()
        if value and len(value) < 200 and screen.name(value) == value
    }
    step = f"?step={problem.example_step}#step-{problem.example_step}" if problem.example_step else ""
    assert problem.status != "known"
    return Alert(
        id=problem.id,
        kind=problem.kind,
        status=problem.status,
        agent=agent,
        title=problem.title,
        details=problem.details,
        advice=problem.advice,
        began_at=problem.began_at,
        example_run=run,
        example_url=run and f"{base}/runs/{quote(run, safe='')}{step}",
        quote=screen.quoting().content(problem.quote, _QUOTED) or None,
        url=f"{base}/{'runs' * (problem.kind != 'weekly')}?{urlencode(shown)}".removesuffix("?"),
    )


def subject(alerts: Sequence[Alert]) -> str:
    begun = [each for each in alerts if each.status == "open"]
    more = f" (and {plural(len(alerts) - 1, 'more alert')})" * (len(alerts) > 1)
    return f"tracekit: {_safe(clip(heading((begun or alerts)[0]), 150))}{more}"


def heading(alert: Alert) -> str:
    if alert.kind == "weekly":
        return alert.title
    label = _LABELS[alert.kind] if alert.status == "open" else alert.status.capitalize()
    return f"[{label}] " + (f"{clip(alert.agent, 60)}: " if alert.agent else "") + alert.title


def body(alerts: Sequence[Alert]) -> str:
    """The first few in full, and the others by their titles."""
    parts = ["\n".join(lines(each)) for each in alerts[:_IN_FULL]]
    if rest := alerts[_IN_FULL:]:
        titles = [f"- {_safe(heading(each))} ({each.id})" for each in rest[:_BY_TITLE]]
        more = [f"- and {len(rest) - _BY_TITLE:,} more"] * (len(rest) > _BY_TITLE)
        parts.append("\n".join(["Also (tracekit alert --list has the details):", *titles, *more]))
    return "\n\n".join(parts)


def lines(alert: Alert) -> Iterator[str]:
    yield _safe(heading(alert))
    yield from map(_safe, alert.details.split("\n") if alert.kind == "weekly" else [alert.details])
    if alert.status != "open":
        return
    if alert.quote:
        yield f"From the example: {_safe(alert.quote)}"
    if alert.advice:
        yield f"Try: {_safe(alert.advice)}"
    if alert.example_run:
        name = "Last run" if alert.kind == "silent" else "Example run"
        yield f"{name} {_safe(alert.example_run[:SHORT_ID])}: {alert.example_url}"
    yield f"{'Explorer' if alert.kind == 'weekly' else 'The runs'}: {alert.url}"
    if alert.kind != "weekly":
        yield f"To mute it: tracekit alert --mute {alert.id}"


def _safe(text: str) -> str:
    return without_mentions(printable(clip(text, _LINE)))
