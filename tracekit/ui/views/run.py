"""One run: its findings, waterfall and transcript, and what its page asks for on demand."""

from __future__ import annotations

import re
from typing import Any

import polars as pl
from starlette.responses import HTMLResponse, RedirectResponse, Response

from tracekit.cases import building, files
from tracekit.core.formatting import SHORT_ID, clip, duration, ending, money
from tracekit.core.jsontext import digest
from tracekit.diagnosis import runner
from tracekit.report import html, run_view
from tracekit.report.document import Document
from tracekit.report.example import Example
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen
from tracekit.store.connection import column, frame
from tracekit.store.selection import find_run, is_conversation
from tracekit.ui.filters import url
from tracekit.ui.page import NotFound, Page, in_one_read, route
from tracekit.ui.reading import differences, raw, waterfall
from tracekit.ui.reading.reader import Reader

Row = dict[str, Any]
WINDOW = 200  # steps on a page
_CHANGING = ("finished", "last_seen_at", "turns", "tool_calls", "tool_errors")
_LISTED = 30  # faults; of further ones, only those among the page's steps are listed


@in_one_read
def view(page: Page) -> Response:
    if not (name := page.request.path_params["run"]):
        return RedirectResponse(url("/runs", **page.filters), 303)
    with page.explorer.database.reading() as connection:
        if is_conversation(connection, name):
            return RedirectResponse(url("/conversations", name, q=page.query.get("q")), 303)
    return page.render("run.html", **body(page, resolve(page, name), page.query.get("q", "")))


def body(page: Page, run_id: str, query: str = "") -> dict[str, Any]:
    """The values for run_body.html. `query` is text to mark."""
    database, screen = page.explorer.database, page.explorer.screen
    with database.held(), database.reading() as connection:
        detail = load(page, run_id)
        basis, unexpected = differences.of(database, detail, screen)
        sql = "SELECT count(*) FROM runs WHERE conversation_id = ?"
        [siblings] = column(connection, sql, [detail.run["conversation_id"]])
    reader = Reader(detail, screen, unexpected, query)
    total = detail.steps.height
    wanted = min(page.number("step", next(iter(reader.matches), 1)), total)
    first = max(wanted - 1, 0) // WINDOW * WINDOW + 1
    last = min(first + WINDOW - 1, total)

    def listed(faults: list[Example], findings: list[Row]) -> list[tuple[Example, int, Row | None]]:
        """Each fault with its step and its finding, if it is one. Findings with one cause stand together."""
        causes: dict[str, int] = {}
        ranks = [
            causes.setdefault(each["cause_id"] or each["finding_id"], at) for at, each in enumerate(findings)
        ]
        order = sorted(range(len(faults)), key=lambda at: ranks[at] if at < len(ranks) else at)
        return [
            (faults[at], reader.places[faults[at].anchor], findings[at] if at < len(findings) else None)
            for place, at in enumerate(order)
            if place < _LISTED or first <= reader.places[faults[at].anchor] <= last
        ]

    return {
        "detail": detail,
        "reader": reader,
        "run_facts": facts(detail.run, screen),
        "run_faults": listed(reader.own_faults, detail.findings.to_dicts()),
        "run_differences": listed(unexpected, []),
        "difference_count": len(unexpected),
        "compared_with": basis,
        "waterfall": waterfall.of(reader.excerpt(first, WINDOW)),
        "window": {"first": first, "last": last, "total": total, "size": WINDOW},
        "marked_text": query,
        "runs_in_conversation": siblings,
        "run_version": _version(detail.run),
    }


def resolve(page: Page, name: str) -> str:
    """The id of the run that has this id, short id or id in its log."""
    with page.explorer.database.reading() as connection:
        run_id = find_run(connection, name) if name else None
    if run_id is None:
        raise NotFound(
            f"there is no run {clip(name, 80)!r}.", "check the id, or search for some of the run's text."
        )
    return run_id


def load(page: Page, run_id: str, with_findings: bool = True) -> RunDetail:
    database = page.explorer.database
    findings = (
        runner.findings_of(database, run_id) if with_findings else pl.DataFrame(schema={"run_id": pl.String})
    )
    with database.reading() as connection:
        if not column(connection, "SELECT 1 FROM runs WHERE run_id = ?", [run_id]):
            raise NotFound(f"run {run_id[:SHORT_ID]} is no longer in the store.")
        return run_view.load(connection, run_id, findings)


def facts(run: Row, screen: Screen) -> list[tuple[str, str, str | None]]:
    """A name, a value and perhaps the address of the runs that share it. What is unknown is left out."""

    def shared(name: str, key: str, value: object) -> tuple[str, str, str | None]:
        shown = screen.name(str(value))
        return name, clip(shown, 80), url("/runs", where=f"{key}={value}") if shown == str(value) else None

    tokens = [
        f"{run[f'{side}_tokens']:,} {side[:-3]}"
        for side in ("input", "output")
        if run[f"{side}_tokens"] is not None
    ]
    calls = f"{run['tool_calls']:,}" + (f" ({run['tool_errors']:,} failed)" if run["tool_errors"] else "")
    plain = {
        "Status": ending(run["exit_reason"]) if run["finished"] else "unfinished",
        "Started": run["started_at"] and f"{run['started_at']:%Y-%m-%d %H:%M:%S} UTC",
        "Took": run["duration_ms"] and duration(run["duration_ms"]),
        "Turns": run["turns"] is not None and f"{run['turns']:,}",
        "Tool calls": run["records_tools"] and calls,
        "Tokens": tokens and "at least " * bool(run["tokens_partial"]) + ", ".join(tokens),
        "Cost": run["cost_usd"] is not None
        and "at least " * bool(run["cost_partial"]) + money(run["cost_usd"]),
    }
    keys = {
        "Model": "model",
        "Task": "task_id",
        "Variant": "variant",
        "Version": "version",
        "User": "user_id",
    }
    return [
        *((name, str(value), None) for name, value in plain.items() if value),
        *(shared(name, key, run[key]) for name, key in keys.items() if run[key] is not None),
    ]


def _version(run: Row) -> str:
    return digest(ascii([run[name] for name in _CHANGING]))


@in_one_read
def changes(page: Page) -> Response:
    """The run's body again, if it has changed since `version`."""
    run_id = resolve(page, page.request.path_params["run"])
    with page.explorer.database.reading() as connection:
        runs = frame(connection, f"SELECT {', '.join(_CHANGING)} FROM runs WHERE run_id = ?", [run_id])
    if [_version(run) for run in runs.to_dicts()] == [page.query.get("version")]:
        return Response(status_code=204)
    return page.render("run_body.html", **body(page, run_id, page.query.get("q", "")))


@in_one_read
def step(page: Page) -> Response:
    """One step with nothing cut, and its raw attributes. Step 0 stands for the run itself."""
    run_id, number = resolve(page, page.request.path_params["run"]), page.request.path_params["number"]
    screen, detail = page.explorer.screen, load(page, run_id, with_findings=False)
    if number > detail.steps.height:
        raise NotFound(f"the run has no step {number}.", f"its last is {detail.steps.height}.")
    reader = Reader(detail, screen, query=page.query.get("q", ""))
    row = reader.row(number) if number else None
    with page.explorer.database.reading() as connection:
        sections = (
            raw.of_step(connection, detail.run, row, screen)
            if row
            else raw.of_run(connection, detail.run, screen)
        )
    whole = reader.step(row, is_whole=True) if row else ""
    return page.render("step.html", reader=reader, number=number, whole=whole, sections=sections)


def save(page: Page) -> Response:
    screen = page.explorer.screen
    detail = load(page, resolve(page, page.request.path_params["run"]))
    _, unexpected = differences.of(page.explorer.database, detail, screen)
    document = run_view.page(detail, screen, unexpected)
    return download(document, f"run-{detail.run['run_id'][:SHORT_ID]}")


@in_one_read
def save_as_test(page: Page) -> Response:
    """The two files of `tracekit case`, in one archive."""
    detail = load(page, resolve(page, page.request.path_params["run"]))
    draft = building.draft(page.explorer.database, detail)
    name = "test_run_" + re.sub(r"[^a-zA-Z0-9]", "_", draft.data.run_id[:SHORT_ID])
    headers = {"content-disposition": f'attachment; filename="{name}.zip"'}
    return Response(files.archive(draft, name), headers=headers, media_type="application/zip")


def download(document: Document, name: str) -> Response:
    file = re.sub(r"[^a-zA-Z0-9]", "-", name) + ".html"
    return HTMLResponse(
        html.render(document), headers={"content-disposition": f'attachment; filename="{file}"'}
    )


ROUTES = [
    route("/runs/{run}/changes", changes),
    route("/runs/{run}/steps/{number:int}", step),
    route("/runs/{run}/save", save),
    route("/runs/{run}/test", save_as_test),
    route("/runs/{run:path}", view),
]
