"""A test's runs as the text of a failure: steps marked, secrets masked and control characters escaped."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from tracekit.core.config import Settings
from tracekit.core.formatting import clip, plural, printable
from tracekit.core.jsontext import as_text
from tracekit.report import run_text
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen

_WIDTH = 110
_MOST_RUNS, _MOST_STEPS, _MOST_MARKS = 5, 40, 10
_NEARBY = 3  # In a long run, this many steps are shown at each end, and on each side of a mark.
_POINTER = ">> "


class Mark(NamedTuple):
    run_id: str
    step: int | None = None  # None marks the whole run
    finding_id: str | None = None


def failure(message: str, runs: Sequence[RunDetail], marks: Iterable[Mark], settings: Settings) -> str:
    screen, marks = Screen(settings, content=True), list(marks)
    marked = {mark.run_id for mark in marks}
    shown = sorted(runs, key=lambda detail: detail.run["run_id"] not in marked)[:_MOST_RUNS]
    shown_ids = {detail.run["run_id"] for detail in shown}
    lines = [screen.name(message)] if message else []
    for detail in (detail for detail in runs if detail.run["run_id"] in shown_ids):
        own = [mark for mark in marks if mark.run_id == detail.run["run_id"]]
        lines += ["", *_lines(_masked(detail, screen), own, screen)]
    if len(runs) > len(shown):
        lines += ["", f"… and {plural(len(runs) - len(shown), 'more run')}"]
    return printable("\n".join(lines)).strip("\n")


def _masked(detail: RunDetail, screen: Screen) -> RunDetail:
    """Before anything is shortened, since half a secret fits no pattern."""

    def mask(text: str | None) -> str | None:
        return text and screen.name(as_text(screen.value("", text)) or "")

    texts = ("text", "arguments", "result", "error")
    steps = detail.steps.with_columns(pl.Series(n, map(mask, detail.steps[n]), pl.String) for n in texts)
    messages = pl.Series(map(screen.finding, detail.findings.to_dicts()), dtype=pl.String)
    run = detail.run | {"error": mask(detail.run["error"])}
    return replace(detail, run=run, steps=steps, findings=detail.findings.with_columns(message=messages))


def _lines(detail: RunDetail, marks: list[Mark], screen: Screen) -> Iterator[str]:
    tree = list(run_text.tree(detail, _WIDTH))
    findings = {mark.finding_id for mark in marks}
    steps = {mark.step for mark in marks if not mark.finding_id}
    steps |= {line.step for line in tree if line.finding and line.finding["finding_id"] in findings}
    blank = " " * len(_POINTER)
    yield blank + screen.name(run_text.title(detail.run))
    yield (_POINTER if None in steps else blank) + screen.name(run_text.facts(detail.run))
    if detail.run["error"]:
        yield blank + clip(detail.run["error"], 400)
    total, last = detail.steps.height, 0
    anchors = [0, total + 1, *sorted(step for step in steps if step)[:_MOST_MARKS]]
    for line in tree:
        if line.step and total > _MOST_STEPS and all(abs(line.step - at) > _NEARBY for at in anchors):
            continue
        if line.step and line.step > last + 1:
            yield f"{blank}┊ {plural(line.step - last - 1, 'step')} left out"
        last = line.step or last
        is_marked = line.kind != "agent" and line.step in steps
        if line.finding:
            is_marked = line.finding["finding_id"] in findings
        yield (_POINTER if is_marked else blank) + screen.name(line.text)
