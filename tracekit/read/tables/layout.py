"""Decide which column holds which field, and whether a row is a run or a step."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from tracekit.core.jsontext import as_list, parsed
from tracekit.read.base import BadRecord
from tracekit.read.tables import cells, keywords
from tracekit.read.tables.fields import FIELDS, RUN_IDS, claims, fold
from tracekit.read.tables.mapping import Mapping
from tracekit.read.tables.row_buffer import RowBuffer, is_missing, is_short

_OF_A_STEP = {"step", "turn", "kind", "tool"}
_OF_A_RUN = {"turns", "tool_sequence", "tool_calls"}
_ROW_IDS = ("id", "uuid", "requestid")
# What `tracekit export` writes about the store's copy of a run, which says nothing about the run.
_EXPORT_ONLY = (
    "trace_id trace_ids source last_seen_at agents depth finished spans_missing attributes_dropped has_agent_span"
    " has_content sampled batch outcome_source"
)


@dataclass(frozen=True)
class Layout:
    rows: str
    columns: dict[str, str]  # field -> column
    others: list[str]  # the columns that hold no field
    is_export: bool


def decide(buffer: RowBuffer, mapping: Mapping) -> Layout:
    given = mapping.columns(buffer.columns)
    is_export = {"trace_ids", "exit_stated", "run_id"} <= buffer.columns.keys()
    names = [name for name, column in buffer.columns.items() if name and column.filled]
    names = [name for name in names if not (is_export and name in _EXPORT_ONLY.split())]
    runs, steps = (_bind(buffer, names, given, rows) for rows in ("runs", "steps"))
    _choose_run_id(buffer, steps, given)
    rows = mapping.rows or _shape(buffer, runs, steps, given)
    columns = runs if rows == "runs" else steps
    if misplaced := [field for field, column in given.items() if column and rows not in FIELDS[field].rows]:
        raise BadRecord(
            f"--map {misplaced[0]} does not apply where rows are {rows}; say which they are with --map rows="
        )
    if rows == "steps" and "id" not in columns:
        raise BadRecord("each row is a step, but no column holds its run id; name it with --map id=COLUMN")
    if not columns:
        raise BadRecord(
            "no column has a known name; name them with --map FIELD=COLUMN, as in --map turns=loops"
        )
    for field, column in columns.items():
        twin = buffer.columns.get(f"{column} (2)")
        if twin and twin.filled and twin.sample != buffer.columns[column].sample and field not in given:
            raise BadRecord(
                f"two columns are named {column!r}; choose with --map {field}={column} or '{field}={column} (2)'"
            )
    used = set(columns.values())
    return Layout(rows, columns, [n for n in names if n not in used and not _is_inside(n, used)], is_export)


def _is_inside(name: str, columns: set[str]) -> bool:
    return any(name[: dot.start()] in columns for dot in re.finditer(r"\.", name))


def _bind(buffer: RowBuffer, names: list[str], given: dict[str, str | None], rows: str) -> dict[str, str]:
    bound = {field: column for field, column in given.items() if column and rows in FIELDS[field].rows}
    offers: dict[str, list[tuple[int, str, bool]]] = {}
    for name in names:
        for field, rank, must_fit in claims(name):
            offers.setdefault(field, []).append((rank, name, must_fit))
    # What is inside a tool's arguments or result is not about the run.
    inner = {n for f in ("arguments", "result") if rows == "steps" for _, n, _ in offers.get(f, ())} | set(
        bound.values()
    )
    for field, about in FIELDS.items():
        if field in given or rows not in about.rows:
            continue
        for _, name, must_fit in sorted(offers.get(field, ())):
            if name in bound.values() or _is_inside(name, inner):
                continue
            sample = buffer.columns[name].sample
            is_object = about.kind not in ("content", "tags", "error") and isinstance(sample[0], dict)
            is_clock = field == "time" and _fits("clock", sample, True) and len(offers[field]) > 1
            if (
                not is_object
                and not is_clock
                and (not must_fit or _fits(about.kind, sample, buffer.columns[name].short))
            ):
                bound[field] = name
                break
    return bound


def _fits(kind: str, sample: list[Any], short: bool) -> bool:
    if kind in ("id", "label", "tool"):
        return short
    hits = sum(_is_of_kind(kind, value) for value in sample)
    return hits == len(sample) if kind == "flag" else 2 * hits >= len(sample)


def _is_of_kind(kind: str, value: Any) -> bool:
    if kind == "kind":
        return keywords.kind(value) is not None
    if kind == "exit":
        return is_short(value) and keywords.exit_reason(value) is not None
    if kind == "requests":
        return all(isinstance(item, dict) for item in as_list(value)) and isinstance(parsed(value), list)
    if kind == "sequence" and re.fullmatch(r"[\d.,]+", str(value)):
        return False
    return cells.is_readable(kind, value)


def _repeats(buffer: RowBuffer, column: str | None) -> bool:
    seen: set[str] = set()
    for _, row in buffer if column else ():
        if not is_missing(value := row.get(column or "")):
            if str(value) in seen:
                return True
            seen.add(str(value))
    return False


def _choose_run_id(buffer: RowBuffer, steps: dict[str, str], given: dict[str, str | None]) -> None:
    """Pick the column with the run id. In step rows `id` may be the row's own, so prefer a session or task id."""
    wider = steps.get("conversation_id") or steps.get("task_id")
    own = steps.get("id")
    if wider and "id" not in given and (own is None or (fold(own) in _ROW_IDS and not _repeats(buffer, own))):
        steps["id"] = wider


def _shape(
    buffer: RowBuffer, runs: dict[str, str], steps: dict[str, str], given: dict[str, str | None]
) -> str:
    for rows in ("steps", "runs"):
        if any(column and FIELDS[field].rows == rows for field, column in given.items()):
            return rows
    of_a_step, of_a_run = _OF_A_STEP & steps.keys(), _OF_A_RUN & runs.keys()
    has_ending = bool(runs.keys() & {"exit_reason", "success", "score", "answer"})
    if of_a_step & {"kind", "tool"} and not of_a_run:
        return "steps"
    if of_a_step:
        # Trials of a task repeat its id, and may be numbered as rounds.
        is_run_id = "id" in given or steps.get("id") != steps.get("task_id") or not of_a_run
        has_own_column = bool(of_a_step & {"kind", "tool"}) or "turns" not in runs
        return "steps" if is_run_id and has_own_column and _repeats(buffer, steps.get("id")) else "runs"
    is_call_log = not of_a_run and not has_ending and ("id" in given or fold(steps.get("id", "")) in RUN_IDS)
    return "steps" if is_call_log and _repeats(buffer, steps["id"]) else "runs"
