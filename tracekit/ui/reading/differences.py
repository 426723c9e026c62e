"""How one run's calls differ from those that its task expects, or else from a successful run's."""

from __future__ import annotations

import polars as pl

from tracekit.explain import expectations, loading, wording
from tracekit.explain.traits import Trait
from tracekit.report.example import Example
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen
from tracekit.store.connection import frame
from tracekit.store.database import Database

_RUN_AND_SUCCESSES = """
    SELECT batch, run_id, agent, task_id, conversation_id, success, expected, records_tools, spans_missing,
        tool_calls
    FROM runs WHERE run_id = $run OR ($has_peers AND agent = $agent AND task_id = $task AND success)
    ORDER BY run_id != $run, started_at DESC, run_id LIMIT 50
"""
_LABELS = {
    "missing-write": "missing call",
    "missing-call": "missing call",
    "extra-write": "unexpected call",
    "wrong-argument": "wrong argument",
}


def of(database: Database, detail: RunDetail, screen: Screen) -> tuple[str | None, list[Example]]:
    """What the run was compared with (`STATED`, `PEERS` or nothing), and the differences."""
    run = detail.run
    has_peers = run["expected"] is None and run["task_id"] is not None and not run["success"]
    if not run["finished"] or (run["expected"] is None and not has_peers):
        return None, []
    parameters = {"run": run["run_id"], "has_peers": has_peers, "agent": run["agent"], "task": run["task_id"]}
    with database.reading() as connection:
        runs = frame(connection, _RUN_AND_SUCCESSES, parameters)
    # A run that made no call at all differs too, though nothing in it shows that calls are recorded.
    runs = runs.with_columns(
        records_tools=pl.col("records_tools").any() | (run["expected"] is not None and run["has_content"])
    )
    pieces = expectations.every_difference(loading.load(database, runs, detail.findings))
    found, compared = map(pl.concat, zip(*pieces, strict=True))
    quoting, tone = screen.quoting(), "info" if run["success"] else "warning"
    examples = [
        Example(
            run["run_id"],
            wording.example(Trait(kind, tool, name, basis), step, seen, expected, quoting) or "",
            (step,) if step else (),
            label=_LABELS[kind],
            tone=tone,
        )
        for _, kind, tool, name, basis, step, seen, expected in found.filter(row=0).iter_rows()
    ]
    examples.sort(key=lambda each: each.steps)
    return next(iter(compared.filter(row=0)["value"]), None), examples
