"""One run in full, and as a page of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from tracekit.core.config import Settings
from tracekit.core.formatting import clip, duration, ending, money, plural
from tracekit.core.jsontext import loads
from tracekit.report import transcript
from tracekit.report.document import Badge, Block, Document, Heading, Items, Line, Link, Text
from tracekit.report.example import Example
from tracekit.report.screening import Screen
from tracekit.store.connection import Connection, frame

Row = dict[str, Any]
_MOST_STEPS, _PAGE_BYTES = 5000, 20_000_000


@dataclass(frozen=True)
class RunDetail:
    """One run with all its steps and findings, as returned by `Store.show`.

    Attributes:
        run: The run's row of the `runs` table, as a dict.
        invocations: One row for each agent's work on one request.
        steps: One row for each user message, model call and tool call, in order.
        findings: What the checks found in this run.

    Example:
        detail = store.show("00c65e38")
        failed_calls = detail.steps.filter(kind="tool", status="failed")
    """

    run: Row
    invocations: pl.DataFrame
    steps: pl.DataFrame
    findings: pl.DataFrame
    _settings: Settings | None = field(default=None, repr=False, compare=False)  # for masking secrets

    def _repr_html_(self) -> str:
        from tracekit.report import notebook

        return notebook.frame(page(self, notebook.screen(self._settings)))

    def to_dict(self) -> Row:
        """What `tracekit show --json` prints."""
        return {
            "run": self.run,
            "invocations": self.invocations.to_dicts(),
            "steps": self.steps.to_dicts(),
            "findings": [row | {"evidence": loads(row["evidence"])} for row in self.findings.to_dicts()],
        }


def load(connection: Connection, run_id: str, findings: pl.DataFrame) -> RunDetail:
    row = frame(connection, "SELECT * EXCLUDE (attributes) FROM runs WHERE run_id = ?", [run_id]).row(
        0, named=True
    )
    key = [row.pop("batch"), run_id]
    invocations, steps = (
        frame(
            connection,
            f"SELECT * EXCLUDE (batch) FROM {table} WHERE batch = ? AND run_id = ? ORDER BY 2",
            key,
        )
        for table in ("invocations", "steps")
    )
    return RunDetail(row | {"tags": loads(row["tags"])}, invocations, steps, findings.filter(run_id=run_id))


def with_masked_names(detail: RunDetail, screen: Screen) -> RunDetail:
    """A secret can be in the name of an agent, a tool or a speaker too."""
    names = pl.concat([detail.steps["name"], detail.steps["agent"], detail.invocations["agent"]])
    masked = {name: shown for name in names.drop_nulls().unique() if (shown := screen.name(name)) != name}
    if not masked:
        return detail
    return replace(
        detail,
        run=detail.run | {"agent": screen.name(detail.run["agent"])},
        steps=detail.steps.with_columns(pl.col("name", "agent").replace(masked)),
        invocations=detail.invocations.with_columns(pl.col("agent").replace(masked)),
    )


def page(detail: RunDetail, screen: Screen, more_faults: Sequence[Example] = ()) -> Document:
    detail = with_masked_names(detail, screen)
    title = f"{clip(detail.run['agent'], 60)}, run {detail.run['run_id'][:12]}"
    excerpt = transcript.excerpt(detail, screen, _MOST_STEPS, more_faults)
    blocks: list[Block] = [Text(summary(detail.run), "quiet")]
    faults: list[list[Line]] = [
        [[Badge(each.label, each.tone), " ", Link(each.title or each.fault, f"#{each.anchor}")]]
        for here in excerpt.faults.values()
        for each in here
    ]
    if faults:
        blocks += [Heading("Findings"), Items(faults)]
    length = transcript.longest_text([excerpt], _PAGE_BYTES)
    return Document(
        title, [*blocks, Heading("Transcript"), *transcript.blocks(excerpt, screen, length, is_alone=True)]
    )


def summary(run: Row) -> str:
    facts = (
        ending(run["exit_reason"]),
        run["success"] is not None and ("task succeeded" if run["success"] else "task failed"),
        run["turns"] is not None and plural(run["turns"], "turn"),
        plural(run["tool_calls"], "tool call"),
        run["cost_usd"] is not None and money(run["cost_usd"]),
        run["duration_ms"] and duration(run["duration_ms"]),
        run["started_at"] and f"{run['started_at']:%Y-%m-%d %H:%M} UTC",
    )
    return ", ".join(str(fact) for fact in facts if fact)
