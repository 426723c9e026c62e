"""The documented SQL in queries/, and running a user's own."""

from __future__ import annotations

import itertools
from typing import Any

import duckdb
import polars as pl

from tracekit.core import resources
from tracekit.core.errors import TracekitError, suggest
from tracekit.store import engines, result_types
from tracekit.store.connection import Connection

ERRORS = (duckdb.Error, pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError)
TABLES_HINT = (
    "the store is opened read-only; its tables are runs, invocations, steps, spans, findings and labels."
)


def saved() -> dict[str, str]:
    """Name -> SQL."""
    files = sorted(resources.folder("queries").glob("*.sql"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


def named(name: str) -> str:
    known = saved()
    if (found := known.get(name.replace("_", "-").removesuffix(".sql"))) is None:
        raise TracekitError(f"there is no saved query called {name!r}.", suggest(name, known))
    return found


def choose(query: str | None, saved: str | None) -> str:
    """The SQL to run: `query` itself, or the saved query of that name."""
    if (query is None) == (saved is None):
        raise TracekitError("give either a query or the name of a saved one.")
    return query if query is not None else named(saved or "")


def description(sql: str) -> str:
    """The comment that opens a saved query."""
    lines = itertools.takewhile(lambda line: line.startswith("--"), sql.splitlines())
    return " ".join(line.removeprefix("--").strip() for line in lines)


def run(connection: Connection, sql: str, parameters: Any = None) -> pl.DataFrame:
    try:
        return fetch(connection, sql, parameters)
    except ERRORS as error:
        raise TracekitError(str(error), TABLES_HINT) from None


def fetch(connection: Connection, sql: str, parameters: Any, limit: int | None = None) -> pl.DataFrame:
    """The query's rows, in types that Polars can hold. A bad query raises one of `ERRORS`."""
    engines.do_not_reuse(connection)
    relation: Any = connection.sql(sql, params=parameters)
    if relation is None:
        return pl.DataFrame()
    if len(set(relation.columns)) < len(relation.columns):
        relation = relation.project("*")  # DuckDB numbers the repeated names, as after a join.
    return result_types.as_frame(relation if limit is None else relation.limit(limit))
