"""A run's tool calls, as a case replays them and an assertion compares them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from tracekit.cases.data import Result
from tracekit.core.jsontext import dumps, parsed
from tracekit.explain import loading
from tracekit.explain.expectations import Call
from tracekit.privacy.dropping import DROPPED
from tracekit.report.run_view import RunDetail
from tracekit.spans.content import HIDDEN
from tracekit.spans.tool_results import state_of
from tracekit.store.connection import frame
from tracekit.store.database import Database

Row = dict[str, Any]


def tool_steps(details: Iterable[RunDetail]) -> list[Row]:
    return [step for detail in details for step in detail.steps.filter(kind="tool").iter_rows(named=True)]


def stops_without_answer(detail: RunDetail) -> bool:
    """Whether its last act was a tool call, other than a handoff or a closing one such as `final_answer`."""
    if detail.run["exit_reason"] != "completed":
        return bool(detail.run["exit_reason"] == "unknown")
    if not detail.run["turns"]:  # Without model calls, an answer would not show.
        return False
    last = detail.steps.filter(pl.col("kind").is_in(["model", "tool"]))["invocation"].tail(1)
    return bool(detail.invocations.filter(pl.col("invocation").is_in(last.implode()))["last_tool"].count())


def is_recorded(text: str | None) -> bool:
    return text is not None and not text.startswith(DROPPED) and text not in HIDDEN


def arguments_of(step: Row) -> dict[str, Any] | None:
    """None where they were not recorded. A bare value, such as a shell command, is named "input"."""
    if not is_recorded(step["arguments"]):
        return None
    value = parsed(step["arguments"] or {})
    if isinstance(value, dict):
        return None if any(key.startswith(DROPPED) for key in value) else value
    return {"input": value}


def compared(steps: list[Row]) -> list[Call]:
    """Each call, with its place in `steps` as its step. One that never ran counts as failed."""
    return [
        Call(step["name"] or "", arguments_of(step), at, step["status"] != "succeeded")
        for at, step in enumerate(steps)
    ]


def writing_tools(database: Database, details: list[RunDetail], expected: Iterable[str]) -> frozenset[str]:
    """Which of the tools that were called or are expected change something, as `tracekit why` decides it."""
    with database.reading() as connection:
        columns = "batch, run_id, agent, task_id, conversation_id, success, tool_calls"
        sql = f"SELECT {columns} FROM runs WHERE run_id IN ?"
        runs = frame(connection, sql, [[detail.run["run_id"] for detail in details]])
    runs = runs.with_columns(expected=pl.lit(dumps([{"tool": tool} for tool in expected])))
    return loading.load(database, runs, details[0].findings).writes


def results(steps: list[Row], from_run: str | None = None) -> Iterator[Result]:
    """What each call gave, where that is known."""
    for step in steps:
        text = step["result"] if is_recorded(step["result"]) else None
        found = Result(tool=step["name"] or "", arguments=arguments_of(step), from_run=from_run)
        # A failure is returned only if its text alone still reads as one.
        if step["status"] == "failed" and (
            text is None
            or (step["error"] and step["error"] not in text)
            or state_of(text, found.tool, step["arguments"]) != "failed"
        ):
            found.error = step["error"] or text or "the tool failed"
        elif text is not None:
            found.result = parsed(text)
        else:
            continue
        yield found
