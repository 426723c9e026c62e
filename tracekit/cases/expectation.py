"""The calls that a case expects: those that its task states, or else a successful run's changes."""

from __future__ import annotations

from dataclasses import dataclass, field

from tracekit.cases import calls
from tracekit.core.jsontext import as_list
from tracekit.explain.expectations import PEERS, STATED, Call, Difference, differences
from tracekit.report import run_view
from tracekit.report.run_view import RunDetail
from tracekit.store.connection import column
from tracekit.store.database import Database

_SUCCESSES = """
    SELECT run_id FROM runs WHERE agent = ? AND task_id = ? AND success AND has_content AND NOT spans_missing
    ORDER BY started_at DESC, run_id LIMIT 10
"""


@dataclass(frozen=True)
class Expectation:
    basis: str  # STATED or PEERS
    calls: list[Call]
    differences: list[Difference]  # of the incident from `calls`
    success: RunDetail | None = None  # the run that they are taken from
    impossible: list[Call] = field(default_factory=list)  # left out, since replaying them can only fail


def of(database: Database, incident: RunDetail, earlier: list[RunDetail]) -> Expectation | None:
    """The test repeats the `earlier` runs of the conversation, so their changes are expected too."""
    run = incident.run
    successes = [] if run["expected"] is not None or run["success"] else _successes(database, incident)
    if run["expected"] is None and not successes:
        return None
    stated = [Call(each["tool"], each.get("arguments")) for each in as_list(run["expected"])]
    writes = calls.writing_tools(database, [incident, *earlier, *successes], [call.tool for call in stated])
    made = calls.compared(calls.tool_steps([incident]))

    def changes(details: list[RunDetail]) -> list[Call]:
        done = calls.compared(calls.tool_steps(details))
        return [Call(call.tool, call.arguments) for call in done if call.tool in writes and not call.failed]

    def expecting(wanted: list[Call], success: RunDetail | None) -> Expectation:
        impossible = [call for call in wanted if _only_failed(call, incident)]
        wanted = [call for call in wanted if call not in impossible]
        found = differences(wanted, made, writes.__contains__)
        return Expectation(
            PEERS if success else STATED, changes(earlier) + wanted, found, success, impossible
        )

    if not successes:
        return expecting(stated, None)
    return min((expecting(changes([each]), each) for each in successes), key=lambda e: len(e.differences))


def _successes(database: Database, incident: RunDetail) -> list[RunDetail]:
    with database.reading() as connection:
        run_ids = column(connection, _SUCCESSES, [incident.run["agent"], incident.run["task_id"]])
        return [run_view.load(connection, run_id, incident.findings) for run_id in run_ids]


def _only_failed(wanted: Call, incident: RunDetail) -> bool:
    """Whether the run made just this call, and it failed every time."""
    statuses = {
        step["status"]
        for step in calls.tool_steps([incident])
        if step["name"] == wanted.tool and calls.arguments_of(step) == wanted.arguments
    }
    return statuses == {"failed"}
