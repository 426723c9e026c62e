"""Read a store without changing it, and list its runs a page at a time."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import NoReturn

import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.derive.rules import Rules
from tracekit.store import migrations
from tracekit.store.connection import Connection, column, frame
from tracekit.store.database import Database
from tracekit.store.selection import Selection, key_sql

_HELD = contextvars.ContextVar[tuple[Database, Connection] | None]("held", default=None)


class RuleKeepingDatabase(Database):
    """Uses the store's rules whatever its own settings say. A server saves labels and findings through it."""

    def _rules(self, stored: Rules) -> Rules:
        return stored


class ReadOnlyDatabase(RuleKeepingDatabase):
    """Refuses to write before it opens anything."""

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Within the block, this thread's reads share one connection: they see one state, and open the file once."""
        with self.reading() as connection:
            token = _HELD.set((self, connection))
            try:
                yield
            finally:
                _HELD.reset(token)

    @contextlib.contextmanager
    def reading(self, wait: float | None = None) -> Iterator[Connection]:
        if (held := _HELD.get()) and held[0] is self:
            yield held[1]
            return
        with super().reading(wait) as connection:
            if not migrations.is_current(connection, self.path):
                raise TracekitError(
                    f"{self.path} has an older format, and a read session cannot upgrade it.",
                    "run `tracekit sync` once.",
                )
            yield connection

    def writing(self, wait: float | None = None, engine: Connection | None = None) -> NoReturn:
        raise TracekitError(f"a read session cannot write to {self.path}.")


def list_runs(
    connection: Connection,
    selection: Selection,
    sort: str,
    descending: bool,
    limit: int | None,
    offset: int,
) -> pl.DataFrame:
    """One page of runs. Unknown values sort last, and the run id breaks ties so that pages never overlap."""
    for name, number in (("limit", 0 if limit is None else limit), ("offset", offset)):
        if not isinstance(number, int) or not 0 <= number < 2**62:
            raise TracekitError(f"{name} must be a whole number, 0 or more, not {number!r}.")
    condition, parameters = selection.sql(connection)
    key, tag = key_sql(connection, sort)[:2]
    keys = [f"try_cast({key} AS DOUBLE)", key] if tag else [key]  # Tags are text, but trial 10 follows 9.
    order = ", ".join(f"{each} {'DESC' if descending else 'ASC'} NULLS LAST" for each in keys)
    page = f"LIMIT {'ALL' if limit is None else limit} OFFSET {offset}"
    sql = f"SELECT * EXCLUDE (batch, attributes) FROM runs WHERE {condition} ORDER BY {order}, run_id {page}"
    return frame(connection, sql, [*parameters, *tag * len(keys)])


def count_runs(connection: Connection, selection: Selection) -> int:
    condition, parameters = selection.sql(connection)
    return int(column(connection, f"SELECT count(*) FROM runs WHERE {condition}", parameters)[0])
