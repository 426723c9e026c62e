"""Read from the store what the reasons and the review order are worked out from."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from tracekit.checks.inputs import only_reads
from tracekit.checks.writes import action_of, is_handoff
from tracekit.core.config import Settings
from tracekit.core.jsontext import as_list
from tracekit.explain.pieces import Shelf, Stored, hashed, slices
from tracekit.lexicon.tools import describe
from tracekit.store.connection import frame, in_batches, register, register_ids
from tracekit.store.database import Database

FOLDS = (
    4  # Runs of one task or conversation share a fold, so that nothing is tested on what it was learnt from.
)
_FEWEST_TASKS = 10
_LONGEST_VALUE = 40  # Longer argument values are text, not a choice among a few.
_ERROR_ENDS = 250  # characters of a long error: its start, and its end, where a traceback names the exception

_ENTRIES = "unnest(map_entries(TRY_CAST(TRY_CAST(value AS JSON) AS MAP(VARCHAR, VARCHAR)))) AS entry"
# One row for each argument, and for each key of one that is an object. A long value becomes null.
_VALUES = f"""
    WITH outer_keys AS (
        SELECT row, step, tool, entry.key AS name, entry.value AS value FROM (SELECT *, {_ENTRIES} FROM chosen_steps)
    ), inner_keys AS (
        SELECT row, step, tool, name || '.' || entry.key, entry.value
        FROM (SELECT *, {_ENTRIES} FROM outer_keys WHERE starts_with(value, '{{'))
    )
    SELECT * REPLACE (CASE WHEN value IS NULL THEN 'null' WHEN strlen(value) <= {_LONGEST_VALUE} THEN value END AS value)
    FROM (FROM outer_keys UNION ALL FROM inner_keys)
"""


@dataclass(frozen=True)
class Piece:
    """As many runs as can be worked on at once. Each call reads one of their tables."""

    rows: pl.Series  # in ascending order
    calls: Stored  # row, step, tool, failed, empty, is_write; in order
    arguments: Stored  # row, step, tool, failed, arguments; the calls to compare with expected ones
    values: Stored  # row, step, tool, name, value; each argument, where there are outcomes
    errors: Stored  # row, step, tool, text; where there are outcomes

    def share(self, rows: pl.DataFrame) -> pl.DataFrame:
        """What a frame with the column `row` has on this piece's runs."""
        return rows.filter(pl.col("row").is_in(self.rows.implode()))

    def among(self, rows: pl.Series) -> pl.Series:
        """Those of these runs that are in this piece."""
        return rows.filter(rows.is_in(self.rows.implode()))


@dataclass(frozen=True)
class RunData:
    """Some runs and their parts. In every frame, `row` is the run's position in `runs`.

    `runs` is large, so it is never filtered. A run that is left out has no agent and no outcome instead.
    """

    # With unit (its task, else conversation, else itself), fold and has_outcomes (of its agent).
    runs: pl.DataFrame
    findings: pl.DataFrame  # row, check, severity, steps, message, advice
    pieces: list[Piece]  # at least one
    writes: frozenset[str]  # the tools, called or expected, that change something

    def runs_of(self, piece: Piece, *columns: str) -> pl.DataFrame:
        return _at(self.runs.select("row", *columns), piece.rows)


def only(runs: pl.DataFrame, which: pl.Expr) -> pl.DataFrame:
    """Leave out the other runs, as `RunData` describes."""
    return runs.with_columns(agent=pl.when(which).then("agent"), success=pl.when(which).then("success"))


def load(database: Database, runs: pl.DataFrame, findings: pl.DataFrame, is_part: bool = False) -> RunData:
    """`findings` may be about other runs too. `is_part`: to be `joined`, so a task's successes may be elsewhere."""
    runs = _with_units(runs.with_row_index("row"))
    is_in = pl.col("agent").is_not_null()
    has_reference = pl.col("task_id").is_not_null() & (
        (pl.col("success").any() & (pl.len() > 1)).over(hashed("agent", "task_id")) | is_part
    )
    is_compared = pl.col("expected").is_not_null() | has_reference
    places = runs.select("run_id", "row", "batch", "has_outcomes", is_compared=is_compared)
    stated = runs.select(pl.col("expected").filter(is_in).drop_nulls().unique()).to_series()
    expected = {call["tool"] for text in stated for call in as_list(text)}
    is_write = functools.cache(lambda tool: _writes(database.settings, tool, tool in expected))
    # By batch, so that each piece reads only its own part of the store.
    order = runs.select("row", "batch", "tool_calls", is_in=is_in).filter("is_in").sort("batch", "row")
    groups = [each["row"].sort() for each in slices(order, order["tool_calls"] + 1)]
    shelf, pieces, tools = Shelf(len(groups)), [], set(expected)
    for rows in groups:
        tables = _read(database, _at(places, rows), expected, is_write)
        tools.update(tables[0]["tool"].unique())
        pieces.append(Piece(rows, *map(shelf.put, tables)))
    has_finding = pl.col("run_id").is_in(findings["run_id"].implode())
    flagged = runs.select("run_id", "row").filter(runs.select(is_in & has_finding).to_series())
    found = findings.select("run_id", "check", "severity", "steps", "message", "advice")
    found = found.join(flagged, on="run_id", maintain_order="left").drop("run_id")
    return RunData(runs, found, pieces, frozenset(filter(is_write, tools)))


def _with_units(runs: pl.DataFrame) -> pl.DataFrame:
    # A handful of task ids are kinds of request, and too few to hold any out.
    task = pl.when(pl.col("task_id").drop_nulls().n_unique().over("agent") >= _FEWEST_TASKS).then("task_id")
    units = runs.select(pl.coalesce(task, "conversation_id", "run_id")).to_series()
    return runs.with_columns(
        unit=units,
        fold=pl.Series([zlib.crc32(unit.encode()) % FOLDS for unit in units], dtype=pl.Int8),
        has_outcomes=(pl.col("success").count() > 0).over("agent"),
    )


def _at(runs: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    """The runs at ascending positions. Polars may copy all of a frame to gather from it, so it is cut first."""
    return runs[rows[0] : rows[-1] + 1][rows - rows[0]] if len(rows) else runs.clear()


def _read(
    database: Database, places: pl.DataFrame, expected: set[str], is_write: Callable[[str], bool]
) -> list[pl.DataFrame]:
    """A piece's tables, in a session of its own: DuckDB keeps what it has read until that closes."""
    batches = in_batches(places["batch"].unique())
    tool_steps = (
        f"FROM (FROM steps WHERE {batches} AND kind = 'tool' AND name IS NOT NULL) JOIN places USING (run_id)"
    )
    failed = "status IS NOT DISTINCT FROM 'failed' AS failed"
    with database.reading() as connection:
        register(connection, "places", places.drop("batch"))
        calls = frame(
            connection,
            f"SELECT row, step, name AS tool, {failed}, coalesce(empty, false) AS empty {tool_steps}",
        ).sort("row", "step")
        writes = pl.Series(list(filter(is_write, calls["tool"].unique())), dtype=pl.String)
        register_ids(connection, "compared", {*writes, *expected})

        def where(flag: str, sql: str, then: str = "FROM chosen_steps") -> pl.DataFrame:
            # Where no run needs the text, it is not even decompressed.
            condition = flag if places[flag].any() else "false"
            return frame(connection, f"WITH chosen_steps AS ({sql} AND {condition}) FROM ({then})")

        arguments = where(
            "is_compared",
            f"SELECT row, step, name AS tool, {failed}, arguments {tool_steps} WHERE name IN (FROM compared)",
        )
        values = where(
            "has_outcomes",
            f"SELECT row, step, name AS tool, arguments AS value {tool_steps} WHERE true",
            _VALUES,
        )
        text = "coalesce(error, result)"
        ends = f"left({text}, {_ERROR_ENDS}) || right({text}, {_ERROR_ENDS})"
        errors = where(
            "has_outcomes",
            f"""SELECT row, step, name AS tool,
                    if(length({text}) > {2 * _ERROR_ENDS}, {ends}, {text}) AS text
                {tool_steps} WHERE status = 'failed'""",
        )
    return [calls.with_columns(is_write=pl.col("tool").is_in(writes.implode())), arguments, values, errors]


def _writes(settings: Settings, tool: str, is_expected: bool) -> bool:
    """A tool whose name does not say counts if some task expects it."""
    may_write = not (only_reads(settings, tool) or is_handoff(tool) or describe(tool).is_shell)
    return bool(action_of(settings, tool)) or (is_expected and may_write)


def joined(parts: Sequence[RunData]) -> RunData:
    """The runs of several periods or variants as one set. `runs.part` says where each came from."""
    runs, findings, pieces, start = [], [], [], 0
    for number, part in enumerate(parts):
        row = pl.col("row") + start
        runs.append(part.runs.with_columns(row, part=number))
        findings.append(part.findings.with_columns(row))
        for piece in part.pieces:
            tables = (piece.calls, piece.arguments, piece.values, piece.errors)
            pieces.append(Piece(piece.rows + start, *(_renumbered(table, row) for table in tables)))
        start += part.runs.height
    return RunData(
        pl.concat(runs, how="diagonal_relaxed"),
        pl.concat(findings, how="diagonal_relaxed"),
        pieces,
        frozenset().union(*(part.writes for part in parts)),
    )


def _renumbered(table: Stored, row: pl.Expr) -> Stored:
    return lambda: table().with_columns(row)
