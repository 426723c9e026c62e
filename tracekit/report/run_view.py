"""One run as a transcript with a timeline, its findings marked at their steps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.core.formatting import clip, duration, ending, money, plural
from tracekit.core.jsontext import loads
from tracekit.report.document import Badge, Block, Document, Line, Link, Step, Text
from tracekit.report.screening import Screen
from tracekit.store.connection import Connection, frame

Row = dict[str, Any]
_STATUS = {"succeeded": "", "failed": "failed", "requested": "no result"}
_MARKS_PER_STEP = 3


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

    def to_dict(self) -> Row:
        """What `tracekit show --json` prints."""
        return {
            "run": self.run,
            "invocations": self.invocations.to_dicts(),
            "steps": self.steps.to_dicts(),
            "findings": [row | {"evidence": loads(row["evidence"])} for row in self.findings.to_dicts()],
        }


def load(connection: Connection, run_id: str, findings: pl.DataFrame) -> RunDetail:
    row = frame(connection, "FROM runs WHERE run_id = ?", [run_id]).row(0, named=True)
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


def page(detail: RunDetail, screen: Screen) -> Document:
    title = f"{clip(detail.run['agent'], 60)}, run {detail.run['run_id'][:12]}"
    return Document(title, [Text(summary(detail.run), "quiet"), *blocks(detail, screen, 5000, 4000)])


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


def blocks(detail: RunDetail, screen: Screen, most_steps: int, length: int) -> Iterator[Block]:
    """At most `most_steps` steps, those with findings first, each text cut to `length` characters."""
    if url := screen.url(detail.run):
        yield Text(Link("Open in your trace viewer", url))
    if error := screen.content(detail.run["error"], length):
        yield Text(error, "quote")
    marks, steps = _marks(detail, screen), detail.steps
    yield from (Text(mark) for mark in marks.pop(None, [])[:_MARKS_PER_STEP])
    anchors = [*list(marks)[: most_steps // 4], 1, steps.height]
    distance = pl.min_horizontal((pl.col("step") - at).abs() for at in anchors)
    shown = steps.sort(distance, "step").head(most_steps).sort("step")
    depths = dict(detail.invocations.select("invocation", "depth").iter_rows())
    last, is_team = 0, detail.run["agents"] > 1
    for step in shown.iter_rows(named=True):
        if gap := step["step"] - last - 1:
            yield Text(
                f"… {plural(gap, 'step')} left out; tracekit show {detail.run['run_id'][:12]} has them all",
                "quiet",
            )
        last = step["step"]
        body = [screen.content(step[name], length) for name in ("text", "arguments")]
        answer = screen.content(step["error"] or step["result"], length)
        yield Step(
            _label(step, is_team),
            _facts(step),
            [text for text in (*body, answer and f"→ {answer}") if text],
            depths.get(step["invocation"], 0),
            _bar(step, detail.run),
            step["status"] == "failed",
            marks.get(step["step"], [])[:_MARKS_PER_STEP],
        )


def _marks(detail: RunDetail, screen: Screen) -> dict[int | None, list[Line]]:
    marks: dict[int | None, list[Line]] = {}
    for found in detail.findings.iter_rows(named=True):
        line: Line = [
            Badge(found["check"], found["severity"]),
            f" {clip(screen.finding(found), 300)}",
        ]
        marks.setdefault(next(iter(found["steps"]), None), []).append(line)
    capped = detail.steps.join(
        detail.invocations.filter(exit_reason="max_turns"), on="invocation", how="semi"
    )
    for step in capped.group_by("invocation", maintain_order=True).agg(pl.col("step").max())["step"]:
        marks.setdefault(step, []).append(
            [Badge("turn limit", "error"), " The agent ran out of turns here, before it had finished."]
        )
    return marks


def _label(step: Row, is_team: bool) -> str:
    if step["kind"] == "user":
        return clip(step["name"], 40) or "User"
    if step["kind"] == "model":
        return f"Turn {step['turn']}" + f", {clip(step['agent'], 40)}" * is_team
    return ("Earlier: " if step["kind"] == "history" else "") + clip(step["name"], 60)


def _facts(step: Row) -> str:
    facts = (
        _STATUS.get(step["status"]) if step["kind"] != "user" else "",
        step["empty"] and "found nothing",
        step["kind"] == "model" and clip(step["name"], 40),
        step["input_tokens"] is not None and f"{step['input_tokens']:,} tokens in",
        step["duration_ms"] and duration(step["duration_ms"]),
    )
    return ", ".join(str(fact) for fact in facts if fact)


def _bar(step: Row, run: Row) -> tuple[float, float] | None:
    if not (step["started_at"] and run["started_at"] and run["duration_ms"]) or step["kind"] == "user":
        return None
    start = (step["started_at"] - run["started_at"]).total_seconds() * 1000 / run["duration_ms"]
    return min(max(start, 0), 0.99), min((step["duration_ms"] or 0) / run["duration_ms"], 1)
