"""The calls that a case expects: those that its task states, or else a successful run's changes."""

from __future__ import annotations

from dataclasses import dataclass, field

from tracekit.cases import calls
from tracekit.checks.writes import action_of
from tracekit.core.jsontext import as_list
from tracekit.explain.arguments import wrong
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
    """The test repeats the conversation from its start, so the changes made earlier in it are expected too."""
    run = incident.run
    successes = [] if run["expected"] is not None or run["success"] else _successes(database, incident)
    if run["expected"] is None and not successes:
        return None
    stated = [Call(each["tool"], each.get("arguments")) for each in as_list(run["expected"])]
    history = (earlier or [incident])[0].steps.filter(kind="history").to_dicts()
    named = [call.tool for call in stated]
    named += [step["name"] for step in history if action_of(database.settings, step["name"] or "")]
    writes = calls.writing_tools(database, [incident, *earlier, *successes], named)
    made = calls.compared(calls.tool_steps([incident]))

    def changes(steps: list[calls.Row]) -> list[Call]:
        done = calls.compared(steps)
        return [Call(call.tool, call.arguments) for call in done if call.tool in writes and not call.failed]

    before = changes(history + calls.tool_steps(earlier))

    def expecting(wanted: list[Call], success: RunDetail | None) -> Expectation:
        impossible = [call for call in wanted if _only_failed(call, incident)]
        wanted = [call for call in wanted if call not in impossible]
        found = differences(wanted, made, writes.__contains__)
        return Expectation(PEERS if success else STATED, before + wanted, found, success, impossible)

    if not successes:
        return expecting(stated, None)
    return min(
        (expecting(changes(calls.tool_steps([each])), each) for each in successes),
        key=lambda e: len(e.differences),
    )


def _successes(database: Database, incident: RunDetail) -> list[RunDetail]:
    with database.reading() as connection:
        run_ids = column(connection, _SUCCESSES, [incident.run["agent"], incident.run["task_id"]])
        return [run_view.load(connection, run_id, incident.findings) for run_id in run_ids]


def _only_failed(wanted: Call, incident: RunDetail) -> bool:
    """Whether the run made this call, and it failed every time."""
    statuses = {
        step["status"]
        for step in calls.tool_steps([incident])
        if step["name"] == wanted.tool and not wrong(calls.arguments_of(step) or {}, wanted.arguments or {})
    }
    return statuses == {"failed"}
