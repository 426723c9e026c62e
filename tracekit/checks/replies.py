"""What surrounds an agent's replies, which are the turns that call no tool."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.checks.inputs import Runs
from tracekit.checks.results import Finding
from tracekit.checks.run_tree import Invocation, Row, RunView
from tracekit.checks.writes import is_handoff
from tracekit.checks.written_calls import WrittenCall, written_call
from tracekit.claims.calls import leaves
from tracekit.claims.sentences import sentences
from tracekit.core.jsontext import parsed
from tracekit.lexicon.names import split_name

_ESCALATION = frozenset(("escalate", "human", "handoff", "handover"))


@dataclass
class Reply:
    run: RunView
    step: Row

    @property
    def work(self) -> Invocation:
        return self.run.work_of(self.step)

    @property
    def before(self) -> list[Row]:
        return self.run.steps[: self.step["step"] - 1]

    @property
    def after(self) -> list[Row]:
        return self.run.steps[self.step["step"] :]

    @functools.cached_property
    def calls(self) -> list[Row]:
        """The calls made for this request before the reply."""
        return [call for call in self.work.calls if call["step"] < self.step["step"]]

    @functools.cached_property
    def request(self) -> str:
        """The latest user message before it."""
        return next((step["text"] or "" for step in reversed(self.before) if step["kind"] == "user"), "")

    @functools.cached_property
    def tools(self) -> frozenset[str]:
        """The tools that the agent was offered, or that it called in any run."""
        return frozenset((*(self.work.row["tools_offered"] or ()), *self.run.row["known_tools"]))

    @functools.cached_property
    def written_call(self) -> WrittenCall | None:
        return written_call(self.step["text"] or "", self.tools)

    @functools.cached_property
    def text(self) -> str:
        return spoken(self.step["text"])

    @property
    def is_handed_over(self) -> bool:
        """Whether the run called for a person or another agent."""
        names = {call["name"] or "" for call in self.run.calls}
        return any(is_handoff(name) or not _ESCALATION.isdisjoint(split_name(name)) for name in names)

    def finding(self, message: str, *others: Row, **more: Any) -> Finding:
        """Findings about one reply share a cause."""
        cause = f"reply:{self.step['run_id']}:{self.step['step']}"
        return self.work.finding(message, [self.step, *others], cause_id=cause, **more)


def spoken(text: str | None) -> str:
    """A reply's words. Those of a JSON reply are its longer strings."""
    value = parsed(text or "")
    if isinstance(value, str):
        return value
    return "\n".join(leaf for _, leaf in leaves(value) if isinstance(leaf, str) and leaf.count(" ") > 1)


def said(text: str) -> list[str]:
    """The sentences of a text, without code, quoted blocks or reasoning."""
    return [sentence.text for sentence in sentences(text)]


def each_reply(data: Runs, rows: pl.DataFrame) -> Iterator[Reply]:
    runs = {run.row["run_id"]: run for run in data.view(rows)}
    for run_id, step in rows.select("run_id", "step").iter_rows():
        yield Reply(runs[run_id], runs[run_id].steps[step - 1])


def has(pattern: re.Pattern[str], text: pl.Expr = pl.col("text")) -> pl.Expr:  # noqa: B008
    """Narrow rows by a case-blind pattern, which must not look ahead or behind."""
    return text.str.contains(f"(?i){pattern.pattern}")
