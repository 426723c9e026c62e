"""What alerts remember in the store: the problems, the messages that are owed, and mutes."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

import msgspec
import polars as pl

from tracekit.alerts.problems import Problem
from tracekit.alerts.result import Mute
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.formatting import age
from tracekit.store import migrations
from tracekit.store.connection import column, frame, insert
from tracekit.store.database import Database
from tracekit.store.selection import moment

_LOOKED = "alerts_looked_at"  # in `meta`


class Notice(msgspec.Struct):
    """A problem as it was when it began or ended. It is kept until every destination has had it."""

    problem: Problem
    made_at: datetime
    meant_for: list[str] = []  # digests of URLs
    sent_to: list[str] = []
    was_printed: bool = False  # by a look that had no destination


@dataclass
class State:
    problems: dict[str, Problem] = field(default_factory=dict)
    outbox: list[Notice] = field(default_factory=list)
    mutes: list[Mute] = field(default_factory=list)
    has_looked: bool = False

    def is_muted(self, problem: Problem) -> bool:
        return any(mute.target in (problem.id, problem.agent) for mute in self.mutes)


def load(database: Database, now: datetime) -> State:
    with database.reading() as connection:
        stored = column(connection, "SELECT problem FROM alerts ORDER BY id")
        notices = column(connection, "SELECT notice FROM alert_outbox ORDER BY number")
        mutes = frame(connection, "FROM alert_mutes WHERE until IS NULL OR until > ? ORDER BY target", [now])
        has_looked = migrations.get(connection, _LOOKED) is not None
    problems = (msgspec.json.decode(text, type=Problem) for text in stored)
    return State(
        {each.id: each for each in problems},
        [msgspec.json.decode(text, type=Notice) for text in notices],
        [Mute(*row) for row in mutes.iter_rows()],
        has_looked,
    )


def save(database: Database, state: State, now: datetime) -> None:
    """In one transaction, so that no problem counts as announced without its message in the outbox."""
    problems = [(id, _json(each.changed(quote=None))) for id, each in state.problems.items()]
    notices = [
        (number, _json(msgspec.structs.replace(each, problem=each.problem.changed(quote=None))))
        for number, each in enumerate(state.outbox)
    ]
    with database.writing() as connection:
        connection.execute("DELETE FROM alerts; DELETE FROM alert_outbox")
        insert(connection, "alerts", pl.DataFrame(problems, ["id", "problem"], orient="row"))
        insert(connection, "alert_outbox", pl.DataFrame(notices, ["number", "notice"], orient="row"))
        migrations.put(connection, _LOOKED, now.isoformat())


def _json(value: msgspec.Struct) -> str:
    return msgspec.json.encode(value).decode()


def mute(database: Database, target: str, until: datetime | str | None, undo: bool, now: datetime) -> None:
    length = age(until) if isinstance(until, str) else None
    end = None if until is None else now + length if length is not None else moment(until)
    if end is not None and end <= now:
        raise TracekitError(
            f"a mute until {until} would be over already.", "give a length of time, such as 7d."
        )
    with database.reading() as connection:
        sql = "SELECT id FROM alerts WHERE (problem ->> 'status') != 'known' UNION SELECT agent FROM invocations"
        known = column(
            connection, "SELECT target FROM alert_mutes" if undo else f"{sql} UNION SELECT agent FROM runs"
        )
    if target not in known:
        problem = "is not muted" if undo else "is neither an alert's id nor an agent"
        raise TracekitError(f"{target!r} {problem}.", suggest(target, known))
    with database.writing() as connection:
        connection.execute("DELETE FROM alert_mutes WHERE target = ? OR until <= ?", [target, now])
        if not undo:
            connection.execute("INSERT INTO alert_mutes VALUES (?, ?)", [target, end])
