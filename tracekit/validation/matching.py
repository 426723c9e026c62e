"""Find the runs that a row of labels is about."""

from __future__ import annotations

import bisect
import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from tracekit.core.formatting import clip
from tracekit.core.jsontext import as_dict, valid_text
from tracekit.read.base import uuid_hex
from tracekit.read.tables import cells
from tracekit.read.tables.fields import fold
from tracekit.read.tables.row_buffer import is_missing
from tracekit.store.connection import Connection, frame
from tracekit.store.selection import Selection
from tracekit.validation.errors import BadLabel

Run = dict[str, Any]

# Normalised names of id columns, most reliable first, and the kinds of id to try for each.
ID_COLUMNS = {
    "runid": ("run_id", "source_id", "trace_id", "prefix"),
    "traceid": ("trace_id",),
    "run": ("run_id", "source_id", "trace_id", "task_id", "prefix"),
    "sourceid": ("source_id",),
    "id": ("source_id", "run_id", "task_id"),
    "taskid": ("task_id",),
    "task": ("task_id",),
    "instanceid": ("task_id", "source_id"),
}
_NARROWING = {"taskid": "task_id", "variant": "variant", "trial": "trial", "agent": "agent"}
_SHORTEST_PREFIX = 4
# Together these find every run that the matcher could accept for a name, however it tidies the stored ids.
_CANDIDATE = r"""
    run_id = ? OR list_contains(trace_ids, ?) OR (? AND starts_with(run_id, ?)) OR ? IN (
        regexp_replace(nfc_normalize(source_id), '\pZ', '', 'g'),
        regexp_replace(nfc_normalize(task_id), '\pZ', '', 'g')
    )
"""
_HAS_CONTROL_CHARACTERS = r"regexp_matches(concat(source_id, task_id), '\pC')"


def id_column(row: Mapping[str, Any]) -> str:
    """The name of the column that says which run is meant."""
    filled = {fold(name): name for name, value in row.items() if not is_missing(value)}
    for name in ID_COLUMNS:
        if name in filled:
            return filled[name]
    raise BadLabel("the row names no run", "give it a run_id, id or task_id")


def load_runs(connection: Connection, selection: Selection, name: str | None = None) -> pl.DataFrame:
    """The runs for a `Matcher`: all that are selected, or only those that `name` could refer to."""
    condition, parameters = selection.sql(connection)
    columns = "run_id, trace_ids, source_id, task_id, variant, agent, turns, tags"
    sql = f"SELECT {columns} FROM runs WHERE {condition}"
    if name is not None:
        candidates = []
        for spelling in _spellings(valid_text(name)):
            candidates.append(_CANDIDATE)
            hex_id, squeezed = _hex_id(spelling), "".join(spelling.split())
            parameters += [hex_id, hex_id, len(hex_id) >= _SHORTEST_PREFIX, hex_id, squeezed]
        sql += f" AND ({' OR '.join(candidates)} OR {_HAS_CONTROL_CHARACTERS})"
    return frame(connection, f"{sql} ORDER BY started_at, run_id", parameters)


class Matcher:
    def __init__(self, runs: pl.DataFrame) -> None:
        self._index: dict[tuple[str, str], list[Run]] = {}
        for run in runs.iter_rows(named=True):
            run["trial"] = as_dict(run["tags"]).get("trial")
            names = [(kind, run[kind]) for kind in ("run_id", "source_id", "task_id") if run[kind]]
            for kind, name in (*names, *(("trace_id", id) for id in run["trace_ids"])):
                self._index.setdefault((kind, cells.label(name)), []).append(run)
        self._ids = sorted(runs["run_id"])

    def runs(self, column: str, value: Any, others: Mapping[str, Any]) -> list[Run]:
        """A source's ids and task ids repeat, so a row's task, variant, trial and agent choose among them."""
        name = cells.label(value).strip()
        tries = ((kind, each) for each in _spellings(name) for kind in ID_COLUMNS[fold(column)])
        kind, found = next(
            ((kind, runs) for kind, each in tries if (runs := self._named(kind, each))), ("", [])
        )
        wanted = f"{column} {clip(name, 80)!r}"
        for other, given in others.items() if kind in ("source_id", "task_id") else ():
            key = _NARROWING.get(fold(other))
            if key and found and (key != "agent" or len(found) > 1):
                found = [run for run in found if run[key] is None or _id(run[key]) == _id(given)]
                wanted += f" and {key} {clip(_id(given), 40)!r}"
        if not found:
            raise BadLabel(f"no run has {wanted}", "`tracekit runs` lists the runs")
        if kind == "prefix" and len(found) > 1:
            raise BadLabel(f"{wanted} is the start of several ids", "give more of it")
        return found

    def _named(self, kind: str, name: str) -> list[Run]:
        if kind in ("run_id", "trace_id", "prefix"):
            name = _hex_id(name)
        if kind != "prefix":
            return self._index.get((kind, name), [])
        at = bisect.bisect_left(self._ids, name)
        fitting = [
            id for id in self._ids[at : at + 2] if id.startswith(name) and len(name) >= _SHORTEST_PREFIX
        ]
        return [run for id in fitting for run in self._index["run_id", id]]


def _spellings(name: str) -> list[str]:
    name = cells.label(name).strip()
    return list(dict.fromkeys((name, _id(name))))


def _hex_id(name: str) -> str:
    return uuid_hex(name) or name.lower()


def _id(value: Any) -> str:
    """A spreadsheet or a data frame turns 17 into 17.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cells.label(value).strip())
