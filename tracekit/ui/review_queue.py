"""Which run to review next. The order comes from the analysis; whether a run still waits, from the store."""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass

import polars as pl

from tracekit.core.errors import TracekitError
from tracekit.explain.result import Why
from tracekit.store import labels
from tracekit.store.connection import Connection, frame
from tracekit.store.selection import Selection

_MOST_SKIPPED = 500  # The address holds them. Beyond this, the first come up again.


@dataclass(frozen=True)
class Queue:
    waiting: pl.Series  # run ids, in order
    done: int

    @property
    def total(self) -> int:
        return self.done + len(self.waiting)

    def first(self, skipped: list[str]) -> str | None:
        left_out = set(skipped)
        return next((each for each in self.waiting if _mark(each) not in left_out), None)


def unlabelled(connection: Connection, scope: Selection, why: Why) -> Queue:
    """The runs without an outcome, riskiest first. Finished runs that are newer than the analysis come last."""
    condition, parameters = scope.sql(connection)
    sql = f"""
        SELECT run_id, finished, success IS NOT NULL AS is_done FROM runs
        WHERE {condition} AND (success IS NULL OR outcome_source = 'label')
    """
    runs = frame(connection, sql, parameters)
    places = why.review.select("run_id").with_row_index("place")
    waiting = (
        runs.filter(~pl.col("is_done"))
        .join(places, on="run_id", how="left")
        .filter(pl.col("finished") | pl.col("place").is_not_null())
    )
    ranked, new = waiting.drop_nulls("place"), waiting.filter(pl.col("place").is_null())
    ordered = pl.concat([ranked.sort("place"), new.sort("run_id")])
    return Queue(ordered["run_id"], int(runs["is_done"].sum()))


def unexplained(connection: Connection, scope: Selection, why: Why) -> Queue:
    """The failed runs that show no reason, and have neither a failure mode nor a note."""
    condition, parameters = scope.sql(connection)
    failed = frame(connection, f"SELECT run_id FROM runs WHERE {condition} AND NOT success", parameters)
    ids = pl.Series(why.unexplained, dtype=pl.String)
    ids = ids.filter(ids.is_in(failed["run_id"].implode()))
    modes, notes = (labels.on_runs(connection, kind, ids) for kind in (labels.FAILURE, labels.NOTE))
    present = modes.filter(pl.col("value").str.json_path_match("$.present") == "true")
    is_done = ids.is_in(pl.concat([present["run_id"], notes["run_id"]]).implode())
    return Queue(ids.filter(~is_done), int(is_done.sum()))


def read_skipped(text: str) -> list[str]:
    if not re.fullmatch(r"([0-9a-f]{8})*", text):
        raise TracekitError("the list of skipped runs is damaged.", "take `skipped` out of the address.")
    return re.findall(".{8}", text)


def write_skipped(skipped: list[str], run_id: str) -> str:
    return "".join(list(dict.fromkeys([*skipped, _mark(run_id)]))[-_MOST_SKIPPED:])


def _mark(run_id: str) -> str:
    """Short, to fit many in an address. The start of an id would not do: some sources count upwards."""
    return f"{zlib.crc32(run_id.encode()):08x}"
