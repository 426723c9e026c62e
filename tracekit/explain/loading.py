"""Read from the store what the reasons and the review order are worked out from."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields

import polars as pl

from tracekit.checks.inputs import only_reads
from tracekit.checks.writes import action_of, is_handoff
from tracekit.core.config import Settings
from tracekit.core.jsontext import as_list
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
class RunData:
    """Some runs and their parts. In every frame, `row` is the run's position in `runs`."""

    runs: (
        pl.DataFrame
    )  # with unit (its task, else conversation, else itself), fold and has_outcomes (of its agent)
    findings: pl.DataFrame  # row, check, severity, steps, message, advice
    calls: pl.DataFrame  # row, step, tool, failed, empty, is_write; in order
    arguments: pl.DataFrame  # row, step, tool, failed, arguments; the calls to compare with expected ones
    values: pl.DataFrame  # row, step, tool, name, value; each argument, where there are outcomes
    errors: pl.DataFrame  # row, step, tool, text; where there are outcomes
    writes: frozenset[str]  # the tools, called or expected, that change something


def load(database: Database, runs: pl.DataFrame, findings: pl.DataFrame, is_part: bool = False) -> RunData:
    """`findings` may be about other runs too. `is_part`: to be `joined`, so a task's successes may be elsewhere."""
    # A handful of task ids are kinds of request, and too few to hold any out.
    task = pl.when(pl.col("task_id").drop_nulls().n_unique().over("agent") >= _FEWEST_TASKS).then("task_id")
    units = runs.select(pl.coalesce(task, "conversation_id", "run_id")).to_series()
    runs = runs.with_row_index("row").with_columns(
        unit=units,
        fold=pl.Series([zlib.crc32(unit.encode()) % FOLDS for unit in units], dtype=pl.Int8),
        has_outcomes=(pl.col("success").count() > 0).over("agent"),
    )
    has_reference = pl.col("task_id").is_not_null() & (
        (pl.col("success").any() & (pl.len() > 1)).over("agent", "task_id") | is_part
    )
    places = runs.select(
        "run_id", "row", "has_outcomes", is_compared=pl.col("expected").is_not_null() | has_reference
    )
    batches = in_batches(runs["batch"].unique())
    tool_steps = (
        f"FROM (FROM steps WHERE {batches} AND kind = 'tool' AND name IS NOT NULL) JOIN places USING (run_id)"
    )
    failed = "status IS NOT DISTINCT FROM 'failed' AS failed"
    expected = {call["tool"] for text in runs["expected"].drop_nulls().unique() for call in as_list(text)}
    with database.reading() as connection:
        register(connection, "places", places)
        calls = frame(
            connection,
            f"SELECT row, step, name AS tool, {failed}, coalesce(empty, false) AS empty {tool_steps}",
        ).sort("row", "step")
        writes = frozenset(
            name
            for name in {*calls["tool"].unique(), *expected}
            if _writes(database.settings, name, name in expected)
        )
        register_ids(connection, "compared", writes | expected)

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
    found = findings.join(runs.select("run_id", "row"), on="run_id", maintain_order="left")
    return RunData(
        runs,
        found.select("row", "check", "severity", "steps", "message", "advice"),
        calls.with_columns(is_write=pl.col("tool").is_in(pl.Series(list(writes), dtype=pl.String).implode())),
        arguments,
        values,
        errors,
        writes,
    )


def _writes(settings: Settings, tool: str, is_expected: bool) -> bool:
    """A tool whose name does not say counts if some task expects it."""
    may_write = not (only_reads(settings, tool) or is_handoff(tool) or describe(tool).is_shell)
    return bool(action_of(settings, tool)) or (is_expected and may_write)


def joined(parts: Sequence[RunData]) -> RunData:
    """The runs of several periods or variants as one set. `runs.part` says where each came from."""
    frames: dict[str, list[pl.DataFrame]] = {
        field.name: [] for field in fields(RunData) if field.name != "writes"
    }
    start = 0
    for number, part in enumerate(parts):
        for name, found in frames.items():
            rows = getattr(part, name).with_columns(pl.col("row") + start)
            found.append(rows.with_columns(part=number) if name == "runs" else rows)
        start += part.runs.height
    return RunData(
        **{name: pl.concat(found, how="diagonal_relaxed") for name, found in frames.items()},
        writes=frozenset().union(*(part.writes for part in parts)),
    )
