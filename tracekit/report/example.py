"""A place in a run that shows a fault. Findings, and anything else that a page lists, link to these."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.core.formatting import clip
from tracekit.core.jsontext import as_dict, as_text
from tracekit.report.document import Text
from tracekit.report.screening import Screen


@dataclass(frozen=True)
class Example:
    """Its text is shown as it is, so pass anything that quotes a run through `Screen` first."""

    run_id: str
    fault: str  # a sentence that says what is wrong in this run
    steps: tuple[int, ...] = ()  # a link lands on the first; with none, on the start of the run
    title: str = ""  # the kind of fault
    label: str = ""  # a word or two for a badge, such as the id of a check
    tone: str = "warning"  # error, warning or info
    # Shown where a page is about this run alone. A long run has thousands of faults, and shows a few.
    evidence: Callable[[], tuple[Text, ...]] = field(default=tuple, compare=False)

    @property
    def anchor(self) -> str:
        key = ascii((self.run_id, self.steps, self.fault, self.label))
        return f"example-{hashlib.sha256(key.encode()).hexdigest()[:10]}"


def of_finding(finding: dict[str, Any], screen: Screen, steps: pl.DataFrame) -> Example:
    """The example for a row of `findings`. `steps` has its run's steps, for a finding that names only turns."""
    marked = finding["steps"]
    if finding["turns"] and not marked:
        turns = steps.filter(pl.col("turn").is_in(finding["turns"]), run_id=finding["run_id"], kind="model")
        marked = turns["step"].to_list()
    check = registry.all_checks().get(finding["check"])
    own = as_text(as_dict(finding["evidence"]).get("title")) if screen.has_content else None
    return Example(
        finding["run_id"],
        clip(screen.finding(finding), 400),
        tuple(marked),
        clip(screen.name(own or (check.title if check else "")), 200),
        finding["check"],
        finding["severity"],
    )


def out_of_turns(run_id: str, last_turn_step: int) -> Example:
    fault = "The agent ran out of turns here, before it had finished."
    return Example(run_id, fault, (last_turn_step,), label="turn limit", tone="error")
