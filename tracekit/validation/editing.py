"""Change one label of a known run, in one short transaction that can be undone. The inbox is left alone."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import canonical
from tracekit.diagnosis.mast import MODES
from tracekit.store import labels, refresh
from tracekit.store.connection import Connection
from tracekit.store.database import Database

_WAIT_SECONDS = 1  # Someone is watching, and the caller can try again.


class _Row(NamedTuple):
    trace_id: str
    span_id: str | None
    kind: str
    key: str
    value: str
    labelled_at: str


class _Run(NamedTuple):
    trace_id: str
    trace_ids: list[str]
    turns: int | None


@dataclass(frozen=True)
class Edit:
    """The rows of the labels table that one change took out and put in."""

    run_id: str
    kind: str
    key: str
    removed: frozenset[_Row]
    added: frozenset[_Row]


def set_outcome(database: Database, run_id: str, success: bool | None) -> Edit:
    """With None, the run has the outcome of its log again, if that gives one."""
    value = None if success is None else str(success).lower()
    return _edit(database, run_id, labels.VALUE, "success", lambda _: value)


def set_mode(database: Database, run_id: str, mode: str, is_set: bool) -> Edit:
    """A mode that is taken off is unknown again, not absent."""
    if mode not in MODES:
        raise TracekitError(f"{mode[:40]!r} is not a failure mode.", f"choose from: {', '.join(MODES)}.")

    def value(run: _Run) -> str | None:
        return canonical({"present": True, "run_id": run_id, "run_turns": run.turns}) if is_set else None

    return _edit(database, run_id, labels.FAILURE, mode, value)


def set_note(database: Database, run_id: str, text: str | None) -> Edit:
    return _edit(database, run_id, labels.NOTE, labels.NOTE, lambda _: (text or "").strip() or None)


def set_dismissal(database: Database, run_id: str, finding_id: str, reason: str | None) -> Edit:
    """A reason of None reports the finding again. The caller knows that the finding is this run's."""
    return _edit(database, run_id, labels.DISMISSAL, finding_id, lambda _: reason)


def undo(database: Database, edit: Edit) -> None:
    """Put back the very rows that were there. Refuses if that would overwrite a later change."""
    with _changing(database, edit.run_id, edit.kind) as (connection, run):
        places = {row[:2] for row in edit.added | edit.removed}
        if {row for row in _rows(connection, run, edit.kind, edit.key) if row[:2] in places} != edit.added:
            raise TracekitError("this label has been changed since, so nothing was undone.")
        same = "trace_id = ? AND span_id IS NOT DISTINCT FROM ? AND kind = ? AND key = ?"
        for row in edit.added:
            connection.execute(f"DELETE FROM labels WHERE {same}", row[:4])
        for row in edit.removed:
            connection.execute("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?)", row)


def _edit(database: Database, run_id: str, kind: str, key: str, value: Callable[[_Run], str | None]) -> Edit:
    with _changing(database, run_id, kind) as (connection, run):
        before = _rows(connection, run, kind, key)
        if kind == labels.DISMISSAL:
            labels.set_dismissal(connection, key, run.trace_id, value(run))
        else:
            splits_traces = refresh.rules_of(connection).group_by == "agent"
            labels.change(connection, [(run_id, kind, key, value(run))], splits_traces)
        after = _rows(connection, run, kind, key)
    return Edit(run_id, kind, key, before - after, after - before)


@contextlib.contextmanager
def _changing(database: Database, run_id: str, kind: str) -> Iterator[tuple[Connection, _Run]]:
    if not database.exists():  # Writing would create it.
        raise TracekitError(f"there is no store at {database.path}.")
    with database.writing(_WAIT_SECONDS) as connection:
        sql = "SELECT trace_id, trace_ids, turns FROM runs WHERE run_id = ?"
        if (found := connection.execute(sql, [run_id]).fetchone()) is None:
            raise TracekitError(f"there is no run {run_id[:64]!r}.", "give the whole id of a stored run.")
        run = _Run(*found)
        yield connection, run
        if kind == labels.VALUE:
            refresh.derive_traces(connection, run.trace_ids)


def _rows(connection: Connection, run: _Run, kind: str, key: str) -> frozenset[_Row]:
    sql = """
        SELECT * REPLACE (labelled_at::VARCHAR AS labelled_at) FROM labels
        WHERE kind = ? AND key = ? AND list_contains(?::VARCHAR[], trace_id)
    """
    return frozenset(_Row(*row) for row in connection.execute(sql, [kind, key, run.trace_ids]).fetchall())
