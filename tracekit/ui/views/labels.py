"""The explorer's writes. Each is on disk before it is answered, and the answer holds a token that undoes it."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import canonical, loads
from tracekit.store import labels
from tracekit.store.connection import frame
from tracekit.store.database import Database
from tracekit.ui import run_labels
from tracekit.ui.explorer import Explorer
from tracekit.ui.page import NotFound, Page, route
from tracekit.validation import editing
from tracekit.validation.editing import Edit

_MOST_BYTES = 64_000
_EDITS_KEPT = 1000

_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=500)]
_Text = Annotated[str, msgspec.Meta(max_length=10_000)]


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    run: _Id


class _Outcome(_Body):
    success: bool | None


class _Mode(_Body):
    mode: _Id
    set: bool


class _Note(_Body):
    text: _Text | None


class _Dismissal(_Body):
    finding: _Id
    set: bool
    reason: _Text = ""


class _Undo(msgspec.Struct, forbid_unknown_fields=True):
    token: _Id


_B = TypeVar("_B", bound=msgspec.Struct)
_edits: dict[str, Edit] = {}  # by token, oldest first
_edits_lock = threading.Lock()


def _outcome(_: Explorer, writer: Database, body: _Outcome) -> Edit:
    return editing.set_outcome(writer, body.run, body.success)


def _mode(_: Explorer, writer: Database, body: _Mode) -> Edit:
    return editing.set_mode(writer, body.run, body.mode, body.set)


def _note(_: Explorer, writer: Database, body: _Note) -> Edit:
    return editing.set_note(writer, body.run, body.text)


def _dismissal(explorer: Explorer, writer: Database, body: _Dismissal) -> Edit:
    if body.set:
        known = list(run_labels.findings(explorer, body.run))
    else:
        known = [each.finding_id for each in run_labels.of(explorer, _run(explorer, body.run)).dismissed]
    if body.finding not in known:
        what = "finding" if body.set else "dismissed finding"
        raise TracekitError(f"this run has no {what} {body.finding[:40]!r}.", "reload the page.")
    return editing.set_dismissal(writer, body.run, body.finding, body.reason.strip() if body.set else None)


def _undo(_: Explorer, writer: Database, body: _Undo) -> None:
    if (edit := _edits.get(body.token)) is None:
        raise TracekitError(
            "that change can no longer be undone, as the explorer was restarted or it is too far back.",
            "remove the label on the run's page.",
        )
    editing.undo(writer, edit)


def _remember(edit: Edit) -> str:
    token = secrets.token_hex(12)
    with _edits_lock:
        _edits[token] = edit
        if len(_edits) > _EDITS_KEPT:
            del _edits[next(iter(_edits))]
    return token


def _write(name: str, shape: type[_B], change: Callable[[Explorer, Database, _B], Edit | None]) -> Route:
    async def endpoint(request: Request) -> Response:
        data = b""
        async for piece in request.stream():
            if len(data := data + piece) > _MOST_BYTES:
                raise TracekitError(f"the request is over {_MOST_BYTES:,} bytes, so nothing was saved.")
        try:
            body = msgspec.json.decode(data, type=shape)
        except (msgspec.DecodeError, UnicodeError) as error:
            fields = ", ".join(shape.__struct_fields__)
            raise TracekitError(
                f"nothing was saved: {str(error)[:200]}.", f"send a JSON object with: {fields}."
            ) from None
        explorer = request.app.state.explorer  # The guard refuses writes if it has no writer.
        edit = await run_in_threadpool(change, explorer, explorer.writer, body)
        return JSONResponse({"undo": edit and _remember(edit)})

    return Route(f"/labels/{name}", endpoint, methods=["POST"])


def _run(explorer: Explorer, run_id: str) -> dict[str, Any]:
    with explorer.database.reading() as connection:
        found = frame(connection, "FROM runs WHERE run_id = ?", [run_id])
    if found.is_empty():
        raise NotFound(f"there is no run {run_id[:64]!r}.")
    return found.row(0, named=True)


def given(page: Page) -> Response:
    """A run's labels, to replace those on its page after a change."""
    run = _run(page.explorer, page.query.get("run", ""))
    return page.render("labels_given.html", run=run, labels=run_labels.of(page.explorer, run))


def download(page: Page) -> Response:
    """Labelled outcomes, modes and notes, as a file for `tracekit label --file`."""
    with page.explorer.database.reading() as connection:
        sql = """
            SELECT run_id, success, outcome_source FROM runs
            WHERE trace_id IN (SELECT trace_id FROM labels) ORDER BY run_id
        """
        runs = frame(connection, sql)
        failures, notes = (
            labels.on_runs(connection, kind, runs["run_id"]) for kind in (labels.FAILURE, labels.NOTE)
        )
    rows: dict[str, dict[str, Any]] = {
        run_id: {"success": success} for run_id, success, _ in runs.filter(outcome_source="label").iter_rows()
    }
    for run_id, key, value in failures.filter(failures["key"].is_in(list(run_labels.MODES))).iter_rows():
        rows.setdefault(run_id, {})[key] = loads(value)["present"]
    for run_id, _, value in notes.iter_rows():
        rows.setdefault(run_id, {})["note"] = page.explorer.screen.name(value)
    return Response(
        "".join(f"{canonical({'run_id': run_id} | row)}\n" for run_id, row in rows.items()),
        media_type="application/x-ndjson",
        headers={"content-disposition": 'attachment; filename="labels.jsonl"'},
    )


ROUTES = [
    route("/labels", given),
    route("/labels.jsonl", download),
    _write("outcome", _Outcome, _outcome),
    _write("mode", _Mode, _mode),
    _write("note", _Note, _note),
    _write("dismissal", _Dismissal, _dismissal),
    _write("undo", _Undo, _undo),
]
