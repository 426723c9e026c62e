"""Read from the store what the checks over many runs need."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import polars as pl

from tracekit.checks.inputs import CONTENT_COLUMNS, AgentRuns, Outlines
from tracekit.core.config import Settings
from tracekit.privacy.dropping import DROPPED
from tracekit.store import labels
from tracekit.store.connection import Connection, column, frame, in_batches, register, register_ids
from tracekit.store.database import Database
from tracekit.store.selection import Selection

_RUNS_PER_QUERY = 25_000  # Ordering rows takes three times their memory.


def select_runs(connection: Connection, selection: Selection) -> pl.DataFrame:
    """Runs for checking. A source that recorded a tool in one run of an agent would have in the others."""
    where, parameters = selection.sql(connection)
    sql = f"""
        SELECT runs.* EXCLUDE (attributes) REPLACE (ever_tools AS records_tools)
        FROM runs JOIN (SELECT source, agent, bool_or(records_tools) AS ever_tools FROM runs GROUP BY ALL)
        USING (source, agent) WHERE {where} ORDER BY started_at, run_id
    """
    return frame(connection, sql, parameters)


def settled(runs: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Leave out unfinished runs that were active a moment ago: they are in flight, not broken."""
    now, window = datetime.now(UTC), timedelta(minutes=settings.settle_minutes)
    seen = pl.col("last_seen_at").dt.convert_time_zone("UTC")
    is_recent = seen.is_between(now - window, now + window, closed="none").fill_null(False)
    return runs.filter(pl.col("finished") | ~is_recent)


def in_order(
    connection: Connection, runs: pl.DataFrame, table: str, columns: str, number: str, where: str = "true"
) -> pl.DataFrame:
    """The rows of these runs, in the order of `runs` and then of the column `number`.

    Each row's `run_id` shares its text with that in `runs`, which halves the memory of a table of steps.
    """
    if runs.height > _RUNS_PER_QUERY:
        pieces = runs.select("run_id", "batch").iter_slices(_RUNS_PER_QUERY)
        return pl.concat(in_order(connection, piece, table, columns, number, where) for piece in pieces)
    register(connection, "places", runs.select("run_id").with_row_index("place"))
    own = f"SELECT {columns} FROM {table} WHERE {in_batches(runs['batch'].unique())} AND {where}"
    rows = frame(connection, f"SELECT * EXCLUDE (run_id) FROM ({own}) JOIN places USING (run_id)")
    order = rows.select(pl.col("place").cast(pl.Int64) * 2**32 + pl.col(number)).to_series()
    rows = rows if order.is_sorted() else rows[order.arg_sort()]
    return rows.drop("place").insert_column(0, runs["run_id"].rechunk().gather(rows["place"]))


def outlines(connection: Connection, runs: pl.DataFrame, database: Database) -> Outlines:
    register_ids(connection, "chosen", runs["run_id"])
    mine = f"WHERE {in_batches(runs['batch'].unique())} AND run_id IN (FROM chosen)"
    invocations = in_order(connection, runs, "invocations", "* EXCLUDE (tool_definitions)", "invocation")
    wordless = in_batches(runs.filter(~pl.col("has_content"))["batch"].unique())
    marks = f"SELECT DISTINCT run_id FROM steps WHERE {wordless} AND kind = 'model' AND starts_with(text, ?)"
    invocations = invocations.with_columns(
        has_marks=pl.col("run_id").is_in(column(connection, marks, [DROPPED]))
    )
    left_out = ", ".join(
        (*CONTENT_COLUMNS, "span_id", "call_id", "finish_reason", "reasoning_tokens", "error", "batch")
    )
    steps = in_order(
        connection, runs, "steps", f"* EXCLUDE ({left_out})", "step", "kind IN ('model', 'tool')"
    )
    catalogues = frame(
        connection,
        f"SELECT DISTINCT agent, tool_definitions FROM invocations {mine} AND tools_offered IS NOT NULL",
    )
    texts, contents = (functools.partial(fetch, database) for fetch in (_last_texts, _contents))
    return Outlines(invocations, steps, catalogues, texts, contents)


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


def by_agent(runs: pl.DataFrame, everyone: Outlines, settings: Settings) -> Iterator[AgentRuns]:
    """Each agent's share of the finished runs."""
    invocations, steps = everyone.invocations, everyone.steps
    if not runs["finished"].all():
        runs = runs.filter("finished")
        invocations, steps = (
            rows.join(runs, on="run_id", how="semi", maintain_order="left") for rows in (invocations, steps)
        )
    working = invocations.select("run_id", "invocation", "parent", "agent", "via").with_row_index()
    working = working.filter(pl.col("via") != "tool")
    parents = working.join(
        working.select("run_id", invocation="parent"), on=["run_id", "invocation"], how="semi"
    )
    delegates = dict(parents.group_by("agent").agg(pl.col("run_id").n_unique()).iter_rows())
    places = (
        working.select("agent", "run_id").unique().join(runs.select("run_id").with_row_index(), on="run_id")
    )
    of_runs, of_work, of_steps = (
        _by_name(places.sort("index")),
        _by_name(working),
        _by_name(steps.select("agent").with_row_index()),
    )
    for name in sorted(of_work):
        own = _at(runs, of_runs[name]), _at(invocations, of_work[name]), _at(steps, of_steps.get(name))
        yield AgentRuns(name, *own, delegates.get(name, 0), settings, everyone)


def _by_name(places: pl.DataFrame) -> dict[str, pl.Series]:
    """Each agent's row numbers, in one pass: there may be thousands of agents."""
    groups = places.group_by("agent").agg("index")
    return dict(zip(groups["agent"], groups["index"], strict=True))


def _at(rows: pl.DataFrame, places: pl.Series | None) -> pl.DataFrame:
    return rows.clear() if places is None else rows if places.len() == rows.height else rows[places]
