"""Run SQL from someone who may read the store but nothing else on the machine.

There are two guards. DuckDB is denied every file but the store's own. It may still write to those, so the
parsed query must also be a single SELECT that only calls table functions known to be harmless.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.store import queries, shards
from tracekit.store.connection import Connection, column

_SELECT_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = {
    "duckdb_columns",
    "duckdb_tables",
    "duckdb_views",
    "generate_series",
    "json_each",
    "json_tree",
    "range",
    "unnest",
}
_UNINTERRUPTIBLE = {"sleep_ms", "pg_sleep"}
_ONE_SELECT = "restricted SQL runs exactly one SELECT, DESCRIBE, SHOW or SUMMARIZE statement."


@dataclass(frozen=True)
class QueryResult:
    """The result of restricted SQL. `truncated` is true if the row limit cut off further rows."""

    rows: pl.DataFrame
    truncated: bool


def run(
    connection: Connection, store: Path, sql: str, parameters: Any, max_rows: int, timeout: float
) -> QueryResult:
    """Run `sql` on a read-only connection, which stays restricted until it is closed."""
    if max_rows < 1 or not 0 < timeout < math.inf:
        raise TracekitError(f"max_rows and timeout must be above 0, not {max_rows} and {timeout}.")
    sql = _without_terminator(sql)
    _check(connection, sql)
    _restrict(connection, store, timeout)
    try:
        rows = queries.fetch(connection, sql, parameters, max_rows + 1)
    except queries.ERRORS as error:
        # Polars passes on only the text of an error that DuckDB raises while it streams rows.
        if isinstance(error, duckdb.InterruptException) or "INTERRUPT Error:" in str(error)[:40]:
            raise TracekitError(
                f"the query was stopped at its time limit of {timeout:g} s.",
                "filter on fewer runs, or select fewer columns.",
            ) from None
        if isinstance(error, duckdb.PermissionException):
            raise TracekitError("restricted SQL cannot read files or URLs.", queries.TABLES_HINT) from None
        raise TracekitError(str(error), queries.TABLES_HINT) from None
    return QueryResult(rows.head(max_rows), rows.height > max_rows)


def _without_terminator(sql: str) -> str:
    """DuckDB cannot add a row limit to a query that has a comment after its closing semicolon."""
    data = sql.encode(errors="replace")
    starts = [start for start, kind in duckdb.tokenize(data.decode()) if kind != duckdb.token_type.comment]
    return (data[: starts[-1]] if starts and data.startswith(b";", starts[-1]) else data).decode()


def _check(connection: Connection, sql: str) -> None:
    try:
        parsed = json.loads(column(connection, "SELECT json_serialize_sql(?::VARCHAR)", [sql])[0])
    except RecursionError:
        raise TracekitError("the query is nested too deeply.", "simplify it.") from None
    if parsed.get("error_type") == "parser":
        raise TracekitError(f"the query is not valid SQL: {parsed['error_message']}.")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise TracekitError(_ONE_SELECT, queries.TABLES_HINT)
    for node in _objects(parsed):
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in _SELECT_NODES:  # A WITH clause can hold a COPY or INSERT.
            raise TracekitError(_ONE_SELECT, queries.TABLES_HINT)
        if kind == "TABLE_FUNCTION":
            name = str(node["function"].get("function_name")).lower()
            if name not in _TABLE_FUNCTIONS:
                hint = f"the table functions it allows are {', '.join(sorted(_TABLE_FUNCTIONS))}."
                raise TracekitError(f"restricted SQL cannot call {name}().", hint)
        if (name := str(node.get("function_name")).lower()) in _UNINTERRUPTIBLE:
            raise TracekitError(f"restricted SQL cannot call {name}(), which ignores the time limit.")


def _objects(tree: Any) -> Iterator[dict[str, Any]]:
    """Every JSON object in the tree."""
    pending = [tree]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _restrict(connection: Connection, store: Path, timeout: float) -> None:
    connection.execute("SET allowed_paths = ?", [[str(file) for file in shards.files(connection, store)]])
    connection.execute(
        f"""
        SET temp_directory = '';
        SET python_enable_replacements = false;
        SET autoload_known_extensions = false;
        SET enable_external_access = false;
        SET max_execution_time = {math.ceil(timeout * 1000)};
        SET lock_configuration = true;
        """
    )
