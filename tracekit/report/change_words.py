"""Describe a change between periods in words."""

from __future__ import annotations

from collections.abc import Callable

from tracekit.checks import registry
from tracekit.compare.changes import Change
from tracekit.core.formatting import clip, duration, listed, money, percent
from tracekit.report.document import Badge
from tracekit.report.periods import day

_NAMES = {
    "failures": "failed runs",
    "errors": "runs that ended in an error",
    "cost": "cost per run",
    "tokens": "tokens per run",
    "latency": "time per run",
}
_FORMATTERS: dict[str, Callable[[float], str]] = {
    "cost": money,
    "tokens": "{:,.0f}".format,
    "latency": duration,
}
_TONES = {"new": "error", "worse": "error", "better": "good", "gone": "good"}


def badge(status: str | None) -> Badge | str:
    return Badge(status, _TONES.get(status, "")) if status else ""


def name(change: Change) -> str:
    return (
        _NAMES.get(change.signal) or registry.named(change.signal).trend.name
    ) + " (info)" * change.is_minor


def figure(change: Change, value: float) -> str:
    if (check := registry.all_checks().get(change.signal)) and check.trend.unit:
        return f"{value:,.0f} {check.trend.unit}"
    return _FORMATTERS.get(change.signal, percent)(value)


def who(change: Change) -> str:
    return "all agents" if change.agent is None else clip(change.agent, 60)


def moved(change: Change) -> str:
    """As in "failed runs rose from 4% to 12%"."""
    verb = "rose" if change.now > change.before else "fell"
    return f"{name(change)} {verb} from {figure(change, change.before)} to {figure(change, change.now)}"


def where(change: Change) -> str:
    for key, value in change.mix.items():
        slice_ = f"{clip(key, 40)} = {clip(value, 40)}" if value else f"no {clip(key, 40)}"
        return f"A shift in traffic, not in behaviour: more runs have {slice_}."
    parts = [f"It began about {day(change.began)}."] if change.began else []
    if change.concentrated_in:
        slices = [f"{clip(key, 40)} = {clip(value, 40)}" for key, value in change.concentrated_in.items()]
        parts.append(f"Most of it is in runs with {listed(slices)}.")
    return " ".join(parts)


def advice(signal: str) -> str:
    if check := registry.all_checks().get(signal):
        return check.page.get("What to do", "")
    return "Look for what was deployed when it began; `tracekit compare --by version` compares two versions."
