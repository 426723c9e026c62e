"""The runs that the list's address chooses, and one page of them."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

import polars as pl

from tracekit.core.errors import TracekitError, suggest
from tracekit.core.formatting import SHORT_ID, duration
from tracekit.privacy.dropping import DROPPED
from tracekit.report.screening import Screen
from tracekit.store import search
from tracekit.store.connection import Connection, column, frame, literal, rows_of
from tracekit.store.selection import Condition, Selection, key_sql
from tracekit.ui import tool_calls
from tracekit.ui.page import Page

PAGE_SIZE = 50
_IDS = {
    "source_id": "its id in the source",
    "conversation_id": "its conversation's id",
    "task_id": "its task's id",
    "user_id": "its user's id",
}
_RUN_ID = re.compile(f"[0-9a-fA-F]{{{SHORT_ID // 2},}}")
_FIELDS = {"text": "message", "arguments": "arguments", "result": "result", "error": "error"}
_REQUEST, _READ = 220, 5000  # characters shown, and read so that a secret at the cut is still recognised
_BEFORE_MATCH = 45


class Listing:
    """The filters of `Page.selection`, and those that only the list has: ids as search text, calls and paths."""

    def __init__(self, page: Page, connection: Connection, selection: Selection) -> None:
        self._connection, self._screen, self._text = connection, page.explorer.screen, selection.search
        self.calls = tool_calls.CallFilter.of(page.query)
        self._order = _order(connection, page.query.get("sort"), page.query.get("order"))
        conditions = [
            dataclasses.replace(selection, search=None).sql(connection),
            tool_calls.path_condition(page.query.getlist("path"), bool(page.query.get("ends"))),
        ]
        self.signature = self.calls.find(connection) if self.calls else None
        if self.calls:
            conditions.append(("run_id IN (SELECT run_id FROM calls)", []))
        if self._text:
            found = search.matching_runs(connection, self._text)
            conditions.append((f"(run_id IN (FROM {found}) OR {_matching_id(self._text)} IS NOT NULL)", []))
        where = " AND ".join(sql for sql, _ in conditions)
        self.parameters = [value for _, values in conditions for value in values]
        # A page takes several queries. Filters that are slow are applied once; the others cost less than a join.
        if self._text or "json_extract" in where or "tool_sequence" in where:
            connection.execute(
                f"CREATE TEMP TABLE chosen AS SELECT run_id FROM runs WHERE {where}", self.parameters
            )
            where, self.parameters = "run_id IN (FROM chosen)", []
        self.runs = f"FROM runs WHERE {where}"

    def count(self) -> int:
        return int(column(self._connection, f"SELECT count(*) {self.runs}", self.parameters)[0])

    def sorted(self, columns: str, limit: str = "") -> pl.DataFrame:
        """These columns of the runs, in the list's order."""
        sql = f"SELECT {columns} {self.runs} ORDER BY {self._order[0]} {limit}"
        return frame(self._connection, sql, [*self.parameters, *self._order[1]])

    def page(self, number: int) -> list[dict[str, Any]]:
        """Rows of `runs`, each with what the user asked and what the filters matched, both masked."""
        ids = self.sorted("run_id, batch", f"LIMIT {PAGE_SIZE} OFFSET {(number - 1) * PAGE_SIZE}")
        if ids.is_empty():
            return []
        mine = rows_of(ids)
        by_id = _matching_id(self._text) if self._text else "NULL"
        sql = (
            f"SELECT * EXCLUDE (attributes, expected), {by_id}::VARCHAR AS matching_id FROM runs WHERE {mine}"
        )
        runs = ids.select("run_id").join(frame(self._connection, sql), on="run_id", maintain_order="left")
        asked = requests(self._connection, ids, self._screen)
        hits = self._searched(runs, self._text) if self._text else self._called(mine) if self.calls else {}
        return [
            run | {"request": asked.get(run["run_id"], ""), "hit": hits.get(run["run_id"])}
            for run in runs.iter_rows(named=True)
        ]

    def _searched(self, runs: pl.DataFrame, text: str) -> dict[str, Hit]:
        found = search.matches(self._connection, runs, text, mask=self._screen.name)
        return {
            run_id: Hit(step, _FIELDS[field], *_around(excerpt, text))
            for run_id, step, field, excerpt in found.select("run_id", "step", "field", "text").iter_rows()
        }

    def _called(self, mine: str) -> dict[str, Hit]:
        sql = f"""
            SELECT run_id, step, name, duration_ms, left(coalesce(error, result), {_READ})
            FROM (FROM steps WHERE {mine}) JOIN calls USING (run_id, step)
        """
        hits = {}
        for run_id, step, tool, ms, text in self._connection.execute(sql).fetchall():
            place = self._screen.name(tool or "tool") + ("" if ms is None else f", {duration(ms)}")
            hits[run_id] = Hit(step, place, self._screen.content(text, _REQUEST) or "(no result)")
        return hits


def requests(connection: Connection, runs: pl.DataFrame, screen: Screen) -> dict[str, str]:
    """By run id, the start of the first thing that the user said, masked. `runs` has run_id and batch."""
    sql = f"""
        SELECT run_id, arg_min(left(text, {_READ}), step) FROM steps
        WHERE {rows_of(runs)} AND kind = 'user' AND text != '' AND NOT starts_with(text, ?) GROUP BY run_id
    """
    found = connection.execute(sql, [DROPPED]).fetchall()
    return {run_id: screen.content(text, _REQUEST) for run_id, text in found}


@dataclasses.dataclass(frozen=True)
class Hit:
    """The step that put a run on the list, and its text around the match."""

    step: int | None
    place: str
    before: str
    match: str = ""
    after: str = ""

    def covers(self, request: str) -> bool:
        """Whether it is the start of the request, so that one line can show both."""
        return bool(self.match) and request.startswith(self.before + self.match)


def _around(excerpt: str, text: str) -> tuple[str, ...]:
    if not (found := re.search(search.pattern(text), excerpt)):  # The match was part of a secret.
        return (excerpt,)
    before = excerpt[: found.start()]
    before = before if len(before) <= _BEFORE_MATCH else "…" + before[-_BEFORE_MATCH:]
    return before, found[0], excerpt[found.end() :]


def _matching_id(text: str) -> str:
    """An expression that says which of a run's ids the text is, or else is null."""
    given = literal(text.strip().replace("\0", ""))
    cases = {f"{name} = {given}": words for name, words in _IDS.items()}
    if _RUN_ID.fullmatch(text.strip()):
        cases[f"starts_with(run_id, lower({given}))"] = "its id"
    cases[f"list_contains(trace_ids, lower({given}))"] = "its trace's id"
    return f"(CASE {' '.join(f'WHEN {case} THEN {literal(words)}' for case, words in cases.items())} END)"


def _order(connection: Connection, sort: str | None, order: str | None) -> Condition:
    """What to ORDER BY, and its parameters. Among equals, the latest to arrive is first."""
    if order and order not in ("asc", "desc"):
        raise TracekitError(f"{order!r} is not an order.", suggest(order, ("asc", "desc")))
    key, path, _ = key_sql(connection, sort or "started_at")
    key = key if path else f"runs.{key}"  # not the exported text of the same name
    keys = [f"try_cast({key} AS DOUBLE)", key] if path else [key]  # Tags are text, but trial 10 follows 9.
    ordered = "".join(f"{each} {order or 'desc'} NULLS LAST, " for each in keys)
    return f"{ordered}batch DESC, runs.run_id", path * 2
