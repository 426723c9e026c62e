"""What people have said about one run, for the controls on its page."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tracekit.checks import registry
from tracekit.core.jsontext import loads
from tracekit.core.progress import no_progress
from tracekit.diagnosis import loading
from tracekit.diagnosis.scheduling import check_runs
from tracekit.store import labels, refresh
from tracekit.store.connection import Connection
from tracekit.store.selection import Selection
from tracekit.ui.explorer import Explorer

# The modes of `diagnosis.mast`, for someone who has not read the paper.
FAMILIES = {"1": "Following the task", "2": "Working with others", "3": "Finishing and checking"}
MODES = {
    "1.1": "Broke the task's rules",
    "1.2": "Acted outside its role",
    "1.3": "Repeated steps needlessly",
    "1.4": "Forgot what was said earlier",
    "1.5": "Did not know when to stop",
    "2.1": "Started the conversation over",
    "2.2": "Guessed instead of asking",
    "2.3": "Drifted away from the task",
    "2.4": "Withheld what others needed",
    "2.5": "Ignored what another agent said",
    "2.6": "Said one thing and did another",
    "3.1": "Stopped before the task was done",
    "3.2": "Did not check all of its work",
    "3.3": "Checked its work, but wrongly",
}


@dataclass(frozen=True)
class Dismissed:
    finding_id: str
    message: str
    reason: str


@dataclass(frozen=True)
class RunLabels:
    """Its text has secrets masked."""

    modes: list[str]
    note: str
    dismissed: list[Dismissed]
    mode_names = MODES
    family_names = FAMILIES


def of(explorer: Explorer, run: Mapping[str, Any]) -> RunLabels:
    """`run` is a row of `runs`."""
    with explorer.database.reading() as connection:
        sql = "SELECT kind, key, value FROM labels WHERE list_contains(?::VARCHAR[], trace_id) ORDER BY labelled_at"
        rows = connection.execute(sql, [run["trace_ids"]]).fetchall()
        kinds = {kind for kind, _, _ in rows}
        failures, notes = (
            _latest(connection, kind, run["run_id"]) if kind in kinds else {}
            for kind in (labels.FAILURE, labels.NOTE)
        )
    reasons = {key: value for kind, key, value in rows if kind == labels.DISMISSAL}
    return RunLabels(
        [mode for mode in MODES if mode in failures and loads(failures[mode])["present"]],
        explorer.screen.name(notes.get(labels.NOTE, "")),
        _dismissed(explorer, run["run_id"], reasons) if reasons else [],
    )


def findings(explorer: Explorer, run_id: str) -> dict[str, dict[str, Any]]:
    """The run's findings by id, dismissed or not. No other run is checked."""
    database = explorer.database
    with database.reading() as connection:
        runs = loading.select_runs(connection, Selection(run_ids=[run_id]))
    checks = [check for check in registry.chosen((), database.settings) if check.scope == "run"]
    found = check_runs(database, runs, checks, no_progress).findings
    return {row["finding_id"]: row for row in found.iter_rows(named=True)}


def _latest(connection: Connection, kind: str, run_id: str) -> dict[str, str]:
    return dict(labels.on_runs(connection, kind, [run_id]).select("key", "value").iter_rows())


def _dismissed(explorer: Explorer, run_id: str, reasons: dict[str, str]) -> list[Dismissed]:
    known, screen = findings(explorer, run_id), explorer.screen
    with explorer.database.reading() as connection:
        may_be_a_siblings = refresh.rules_of(connection).group_by == "agent"
    return [
        Dismissed(id, screen.finding(known[id]) if id in known else f"Finding {id}", screen.name(reason))
        for id, reason in reasons.items()
        if id in known or not may_be_a_siblings
    ]
