"""One run with its faults in place, from which any stretch of steps can be shown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl
from markupsafe import Markup

from tracekit.derive.tool_calls import MAX_STEP_TEXT
from tracekit.report import speakers, transcript
from tracekit.report.document import Text
from tracekit.report.example import Example
from tracekit.report.run_view import RunDetail, with_masked_names
from tracekit.report.screening import Screen
from tracekit.store import search
from tracekit.ui.filters import url
from tracekit.ui.reading.writer import CUT_NOTE, StepWriter

Row = dict[str, Any]
TEXTS = ("text", "arguments", "result", "error")
WHOLE = 4 * MAX_STEP_TEXT  # Masking can make a text longer.
_LENGTH = 3000  # characters of a text that come with the page


class Reader:
    def __init__(
        self,
        detail: RunDetail,
        screen: Screen,
        more_faults: Sequence[Example] = (),
        query: str = "",
        is_alone: bool = True,
    ) -> None:
        """`query` is text to mark. A run that `is_alone` on its page has ids on its steps."""
        self.detail = detail = with_masked_names(detail, screen)
        self.address = url("/runs", detail.run["run_id"])
        self._screen, self._is_alone = screen, is_alone
        self.own_faults = list(transcript.own_faults(detail, screen))
        self.places: dict[str, int] = {}  # the step at which each fault is shown, by its anchor
        self._all = transcript.Excerpt(
            detail, detail.steps, speakers.of_steps(detail.steps, detail.invocations), {}, {}
        )
        for anchor, each in {each.anchor: each for each in (*self.own_faults, *more_faults)}.items():
            first, *rest = transcript.agents_steps(each.steps, self._all.speakers) or [transcript.START]
            self.places[anchor] = first
            self._all.faults.setdefault(first, []).append(each)
            for step in rest:
                self._all.part_of.setdefault(step, []).append(each.label)
        self.matches: list[int] = []
        pattern = search.pattern(query) if query else None
        if pattern:
            holds = pl.any_horizontal(pl.col(TEXTS).str.contains(pattern))
            self.matches = detail.steps.filter(holds)["step"].to_list()
        if (
            pattern and (masked := screen.name(query)) != query
        ):  # Such as an email address: mark its stand-in.
            pattern += f"|{re.escape(masked)}"
        self._pattern = re.compile(pattern) if pattern else None
        self.writer = StepWriter(self.address, self._pattern, is_alone)

    def excerpt(self, first: int, count: int) -> transcript.Excerpt:
        return replace(self._all, steps=self.detail.steps.slice(first - 1, count))

    def row(self, number: int) -> Row:
        return self.detail.steps.row(number - 1, named=True)

    def faults_of_the_run(self) -> Markup:
        return self.writer.markup(
            [transcript.fault_block(each) for each in self._all.faults.get(transcript.START, ())]
        )

    def error(self) -> Markup:
        text = self._screen.content(self.detail.run["error"], WHOLE)
        return self.writer.markup([Text(text, "code")] if text else [])

    def steps(self, first: int, count: int) -> Markup:
        return Markup("\n").join(map(self.step, self.excerpt(first, count).steps.iter_rows(named=True)))

    def step(self, row: Row, is_whole: bool = False) -> Markup:
        number = row["step"]
        if self._pattern and not is_whole:  # A match is never in the part that is left out.
            start = _LENGTH // 2
            is_whole = any(self._pattern.search(row[name] or "", start) for name in TEXTS)
        if row["error"] and row["result"] and row["result"] not in row["error"]:
            both = row["result"] if row["error"] in row["result"] else f"{row['error']}\n{row['result']}"
            row = row | {"error": both}
        texts = transcript.body(row, self._screen, WHOLE if is_whole else _LENGTH, CUT_NOTE)
        faults = [transcript.fault_block(each) for each in self._all.faults.get(number, ())]
        block = transcript.step_block(self._all, row, texts, faults)
        return self.writer.step(number, replace(block, anchor=f"step-{number}" if self._is_alone else None))
