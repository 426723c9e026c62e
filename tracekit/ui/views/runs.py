"""The list of runs: search, filters with counts, sorting, paging and export."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from tracekit.checks import registry
from tracekit.checks.results import SEVERITIES
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import collapsed, path
from tracekit.explain.traits import BAD_EXITS
from tracekit.store.connection import Connection, StoreBusy, column
from tracekit.store.exporting import for_spreadsheet
from tracekit.store.selection import Selection
from tracekit.ui import facets, recent
from tracekit.ui.analysis import Snapshot
from tracekit.ui.listing import PAGE_SIZE, Listing
from tracekit.ui.page import UNEXPLAINED, Page, Pending, in_one_read, route

_SORTS = {"turns": "Turns", "cost_usd": "Cost", "duration_ms": "Time", "started_at": "Started"}
_NOT_EXPORTED = ("batch", "attributes", "expected")
_NOT_MASKED = ("run_id", "trace_id", "trace_ids", "started_at", "last_seen_at")
_RECENT = recent.Recent()


@dataclass(frozen=True)
class Subject:
    """The reason or check that the list is about."""

    title: str
    text: str
    advice: str = ""


@in_one_read
def runs(page: Page) -> Response:
    selection, snapshot = page.selection(), _snapshot(page)
    began, version = time.monotonic(), _version(page, snapshot)
    with page.explorer.database.reading() as connection:
        agents = column(connection, "SELECT agent FROM runs GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT 500")
        if not agents:
            return page.render("welcome.html")
        show = functools.partial(page.render, "runs.html", agents=agents)
        if mistake := _mistake(connection, selection):
            return show(status=400, mistake=mistake, chips=list(facets.active(page)))
        values = _results(page, connection, selection, snapshot)
    html = _remembered(page, values, version, began)
    return show(mistake=None, results=Markup(html), subjects=values["subjects"])


@in_one_read
def results(page: Page) -> Response:
    """The part of the page that follows the store."""
    snapshot = _snapshot(page)
    began, version = time.monotonic(), _version(page, snapshot)
    if (html := _RECENT.get(_key(page), version)) is None:
        selection = page.selection()
        with page.explorer.database.reading() as connection:
            values = _results(page, connection, selection, snapshot)
        html = _remembered(page, values, version, began)
    return HTMLResponse(html)


def export(page: Page) -> Response:
    selection = page.selection()
    with page.explorer.database.reading() as connection:
        listing = Listing(page, connection, selection)
        described = connection.execute("DESCRIBE runs").fetchall()
        columns = (for_spreadsheet(name, kind) for name, kind, *_ in described if name not in _NOT_EXPORTED)
        rows = listing.sorted(", ".join(columns))
    for name in rows.select(pl.col(pl.String).exclude(_NOT_MASKED)).columns:
        masked = {text: page.explorer.screen.name(text) for text in rows[name].drop_nulls().unique()}
        rows = rows.with_columns(pl.col(name).replace(masked))
    headers = {"content-disposition": 'attachment; filename="runs.csv"'}
    return Response(rows.write_csv(), media_type="text/csv", headers=headers)


def _snapshot(page: Page) -> Snapshot | None:
    """The list does not wait for the analysis, unless a filter needs it."""
    try:
        return page.snapshot(seconds=0)
    except (Pending, StoreBusy):
        return None


def _key(page: Page) -> Hashable:
    return (
        id(page.explorer),
        page.explorer.database.path,
        page.here(page=page.query.get("page")).partition("?")[2],
    )


def _version(page: Page, snapshot: Snapshot | None) -> Hashable:
    return recent.version(page.explorer.database.path), snapshot and (id(snapshot.why), snapshot.is_stale)


def _remembered(page: Page, values: dict[str, Any], version: Hashable, began: float) -> str:
    html = bytes(page.render("runs_results.html", **values).body).decode()
    _RECENT.put(_key(page), version, html, time.monotonic() - began)
    return html


def _mistake(connection: Connection, selection: Selection) -> tuple[str, TracekitError] | None:
    """The first condition that makes no sense, and why."""
    for text in selection.conditions:
        try:
            Selection(conditions=[text]).sql(connection)
        except TracekitError as error:
            return text, error
    return None


def _results(
    page: Page, connection: Connection, selection: Selection, snapshot: Snapshot | None
) -> dict[str, Any]:
    listing = Listing(page, connection, selection)
    total = listing.count()
    pages = max(math.ceil(total / PAGE_SIZE), 1)
    number = min(page.number("page", 1, least=1), pages)
    rows = listing.page(number)
    findings = _findings(snapshot, [row["run_id"] for row in rows])
    settling = timedelta(minutes=page.explorer.database.settings.settle_minutes)
    for row in rows:
        seen = row["last_seen_at"]
        row["is_running"] = not row["finished"] and seen and abs(datetime.now(UTC) - seen) < settling
        row["is_cut_short"] = row["exit_reason"] in BAD_EXITS
        row["path"] = path(collapsed(list(map(page.explorer.screen.name, row["tool_sequence"][:50]))), 4)
        row["findings"] = findings.get(row["run_id"], [])
    reason, sort = _reason(page, snapshot), page.query.get("sort") or "started_at"
    return {
        "total": total,
        "rows": rows,
        "first": (number - 1) * PAGE_SIZE + 1,
        "number": number,
        "pages": pages,
        "sort": sort,
        "year": datetime.now(UTC).year,
        "columns": {key: name for key, name in _SORTS.items() if any(row[key] is not None for row in rows)},
        "facets": facets.counted(page, connection, listing, total, snapshot.findings if snapshot else None),
        "chips": list(facets.active(page, listing, reason.title if reason else None)),
        "subjects": [each for each in (reason, _check(page)) if each],
        "snapshot": snapshot,
        "link": functools.partial(facets.link, page),
    }


def _findings(snapshot: Snapshot | None, run_ids: list[str]) -> dict[str, list[tuple[str, str, str]]]:
    """For each run, its checks with their severity and title, worst first."""
    if snapshot is None:
        return {}
    own = snapshot.findings.filter(pl.col("run_id").is_in(run_ids)).select("run_id", "check", "severity")
    known = registry.all_checks()
    found: dict[str, list[tuple[str, str, str]]] = {}
    for run_id, check, severity in sorted(own.rows(), key=lambda row: (-SEVERITIES.index(row[2]), row[1])):
        if all(check != each[0] for each in found.setdefault(run_id, [])):
            found[run_id].append((check, severity, known[check].title if check in known else check))
    return found


def _reason(page: Page, snapshot: Snapshot | None) -> Subject | None:
    chosen = page.filters.get("reason")
    if chosen == UNEXPLAINED:
        advice = "Read a few, or compare one with a successful run of the same task."
        return Subject(
            "No reason found", "These runs failed, and show none of the reasons that others share.", advice
        )
    for agent in snapshot.why.agents if snapshot and chosen else ():
        for reason in agent.reasons:
            titles = {part.id: f"{reason.title}: {part.name}" for part in reason.parts} | {
                reason.id: reason.title
            }
            if chosen in titles:
                text = filter(None, (chosen == reason.id and reason.summary, reason.caveat))
                return Subject(titles[chosen], " ".join(text), reason.advice)
    return None


def _check(page: Page) -> Subject | None:
    if not (check := registry.all_checks().get(page.filters.get("check", ""))):
        return None
    text = check.page.get("Why it matters", "")
    if check.scope != "run":
        text += " This check is about an agent as a whole, so the overview shows its findings."
    advice = check.page.get("What to do", "")
    return Subject(check.title, *(each[:1].upper() + each[1:] for each in (text.strip(), advice)))


ROUTES = [route("/runs", runs), route("/runs.csv", export), route("/parts/runs", results)]
