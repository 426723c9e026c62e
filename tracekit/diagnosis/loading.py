"""Read from the store what the checks over many runs need."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import polars as pl

from tracekit.checks import pieces
from tracekit.checks.inputs import CONTENT_COLUMNS
from tracekit.checks.pieces import Pieces, Rows
from tracekit.core.config import Settings
from tracekit.privacy.dropping import DROPPED
from tracekit.store import labels
from tracekit.store.connection import Connection, column, frame, in_batches, register, register_ids
from tracekit.store.database import Database
from tracekit.store.selection import Selection

_RUNS_PER_QUERY = 25_000  # Ordering rows takes three times their memory.
# What only the checks of single runs read. Without these, a run takes about 200 bytes.
_DETAILS = (
    *("trace_id", "trace_ids", "source_id", "user_id", "tool_sequence", "cap_scope"),
    *("cache_read_tokens", "cache_write_tokens", "reasoning_tokens"),
)
_NOT_IN_OUTLINES = (
    *CONTENT_COLUMNS,
    "span_id",
    "call_id",
    "finish_reason",
    "reasoning_tokens",
    "error",
    "batch",
)


def select_runs(connection: Connection, selection: Selection) -> pl.DataFrame:
    """Runs for checking, with all their columns."""
    return _selected(
        connection, selection, "runs.* EXCLUDE (attributes) REPLACE (ever_tools AS records_tools)"
    )


def select_slim_runs(connection: Connection, selection: Selection) -> pl.DataFrame:
    """As `select_runs`, for any number of runs: without the columns that `with_details` adds."""
    keys = _selected(connection, selection, "run_id, batch, ever_tools AS records_tools").rechunk()
    columns = f"* EXCLUDE (attributes, batch, records_tools, {', '.join(_DETAILS)})"
    parts = (pieces.compact(rows.drop("place")) for rows in _placed(connection, keys, "runs", columns))
    return keys.hstack(pl.concat(parts, rechunk=True))


def _selected(connection: Connection, selection: Selection, columns: str) -> pl.DataFrame:
    """A source that recorded a tool in one run of an agent would have in the others."""
    where, parameters = selection.sql(connection)
    sql = f"""
        SELECT {columns}
        FROM runs JOIN (SELECT source, agent, bool_or(records_tools) AS ever_tools FROM runs GROUP BY ALL)
        USING (source, agent) WHERE {where} ORDER BY started_at, run_id
    """
    return frame(connection, sql, parameters)


def with_details(connection: Connection, runs: pl.DataFrame) -> pl.DataFrame:
    """Add what `select_slim_runs` leaves out. A run that has since been derived again, or pruned, is left out."""
    if set(_DETAILS) <= set(runs.columns):
        return runs
    details = pl.concat(_placed(connection, runs, "runs", ", ".join(("run_id", *_DETAILS))))
    whole = pieces.at(runs, details["place"]).hstack(details.drop("place"))
    return whole.select(name for name in connection.sql("FROM runs").columns if name in whole.columns)


def settled(runs: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Leave out unfinished runs that were active a moment ago: they are in flight, not broken."""
    now, window = datetime.now(UTC), timedelta(minutes=settings.settle_minutes)
    seen = pl.col("last_seen_at").dt.convert_time_zone("UTC")
    is_recent = seen.is_between(now - window, now + window, closed="none").fill_null(False)
    return runs if runs["finished"].all() else runs.filter(pl.col("finished") | ~is_recent)


def in_order(
    connection: Connection, runs: pl.DataFrame, table: str, columns: str, number: str, where: str = "true"
) -> pl.DataFrame:
    """The rows of these runs, in the order of `runs` and then of the column `number`."""
    rows = pl.concat(_placed(connection, runs, table, columns, number, where))
    return pieces.with_run_ids(rows, runs.select("run_id").rechunk())


def _placed(
    connection: Connection,
    runs: pl.DataFrame,
    table: str,
    columns: str,
    number: str | None = None,
    where: str = "true",
) -> Iterator[pl.DataFrame]:
    """As `in_order`, in slices, and with each run's `place` in `runs` instead of its id."""
    places = runs.select("run_id", "batch").with_row_index("place")
    for start in range(0, max(runs.height, 1), _RUNS_PER_QUERY):
        part = places.slice(start, _RUNS_PER_QUERY)
        register(connection, "places", part.drop("batch"))
        own = f"SELECT {columns} FROM {table} WHERE {in_batches(part['batch'].unique())} AND {where}"
        rows = frame(connection, f"SELECT * EXCLUDE (run_id) FROM ({own}) JOIN places USING (run_id)")
        order = rows["place"].cast(pl.Int64) * 2**32 + (rows[number] if number else 0)
        yield rows if order.is_sorted() else rows[order.arg_sort()]


def slices(runs: pl.DataFrame, steps: int) -> Iterator[tuple[int, pl.DataFrame]]:
    """The runs in order, in slices of about so many steps, each with its start."""
    numbers = (pieces.STEPS.cum_sum() - 1) // steps
    lengths = runs.select(numbers.rle().struct.field("len")).to_series().to_list()
    for start, length in zip(itertools.accumulate(lengths, initial=0), lengths, strict=False):
        yield start, runs.slice(start, length)


def outlines(database: Database, runs: pl.DataFrame) -> Pieces:
    """The invocations and steps of these runs, without content."""
    parts = slices(runs, pieces.MOST_STEPS) if runs.height else [(0, runs)]
    texts, contents = (functools.partial(fetch, database) for fetch in (_last_texts, _contents))
    return Pieces(runs, (_outline(database, *part) for part in parts), database.settings, texts, contents)


def _outline(database: Database, start: int, runs: pl.DataFrame) -> tuple[Rows, pl.DataFrame]:
    # A connection for each slice: DuckDB keeps all that it has read until it is closed.
    with database.reading() as connection:
        invocations, steps = (
            pl.concat(_placed(connection, runs, *query))
            for query in (
                ("invocations", "* EXCLUDE (tool_definitions)", "invocation"),
                ("steps", f"* EXCLUDE ({', '.join(_NOT_IN_OUTLINES)})", "step", "kind IN ('model', 'tool')"),
            )
        )
        wordless = in_batches(runs["batch"].filter(~runs["has_content"]).unique())
        marks = (
            f"SELECT DISTINCT run_id FROM steps WHERE {wordless} AND kind = 'model' AND starts_with(text, ?)"
        )
        has_marks = runs["run_id"].is_in(frame(connection, marks, [DROPPED])["run_id"].implode())
        register_ids(connection, "chosen", runs["run_id"])
        mine = f"{in_batches(runs['batch'].unique())} AND run_id IN (FROM chosen)"
        catalogues = frame(
            connection,
            f"SELECT DISTINCT agent, tool_definitions FROM invocations WHERE {mine} AND tools_offered IS NOT NULL",
        )
    invocations = invocations.with_columns(has_marks=has_marks.gather(invocations["place"]))
    return Rows(*(rows.with_columns(pl.col("place") + start) for rows in (invocations, steps))), catalogues


def _contents(database: Database, invocations: pl.DataFrame) -> pl.DataFrame:
    with database.reading() as connection:
        register(connection, "wanted", invocations.select("run_id", "invocation"))
        steps = f"FROM steps WHERE {in_batches(invocations['batch'].unique())} AND kind IN ('user', 'tool')"
        columns = "run_id, invocation, step, turn, kind, name, text, arguments, result"
        return frame(connection, f"SELECT {columns} FROM ({steps}) JOIN wanted USING (run_id, invocation)")


def _last_texts(database: Database, invocations: pl.DataFrame) -> pl.DataFrame:
    with database.reading() as connection:
        register(connection, "wanted", invocations.select("run_id", "invocation"))
        steps = f"FROM steps WHERE {in_batches(invocations['batch'].unique())} AND kind = 'model'"
        sql = (
            f"SELECT run_id, invocation, arg_max(text, step) AS text FROM ({steps})"
            " JOIN wanted USING (run_id, invocation) GROUP BY ALL"
        )
        return frame(connection, sql)


def verdicts(connection: Connection, runs: pl.DataFrame) -> pl.DataFrame:
    """The judge's latest verdict on each mode in each run."""
    if not column(connection, "SELECT 1 FROM labels WHERE kind = ? LIMIT 1", [labels.VERDICT]):
        runs = runs.clear()
    stored = labels.on_runs(connection, labels.VERDICT, runs["run_id"])
    field = pl.col("value").str.json_path_match
    found = (
        stored.filter(pl.col("key").str.contains(r"^.\..$"))
        .select(
            "run_id",
            mode="key",
            present=field("$.present") == "true",
            turn=field("$.turn").cast(pl.Int64, strict=False),
            agent=field("$.agent"),
            random=field("$.random").eq_missing("true"),
        )
        .drop_nulls("present")
        .unique(["run_id", "mode"], keep="last", maintain_order=True)
        .join(runs.select("run_id", lead="agent"), on="run_id")
    )
    return found.select("run_id", "mode", "present", "turn", "random", agent=pl.coalesce("agent", "lead"))
