"""The explorer's routes, and the pages that stand in for a view that cannot answer."""

from __future__ import annotations

import functools
from collections.abc import Collection
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from tracekit.core.errors import TracekitError
from tracekit.store.connection import StoreBusy
from tracekit.ui import charts
from tracekit.ui.explorer import Explorer
from tracekit.ui.page import NotFound, Page, Pending
from tracekit.ui.security import WRITE_HEADER, Guard
from tracekit.ui.views import conversation, cost, overview, review, run, runs, side_by_side, tools, variants

_VIEWS = (overview, runs, run, conversation, side_by_side, review, tools, cost, variants)
_REPORT_STYLE = Path(__file__).parents[1] / "report" / "page.css"


def create(explorer: Explorer, token: str | None = None, hosts: Collection[str] = ()) -> ASGIApp:
    app = Starlette(
        routes=[
            *(each for view in _VIEWS for each in view.ROUTES),
            Route("/static/vega.js", charts.bundle),
            Route("/static/page.css", _report_style),
            Mount("/static", StaticFiles(packages=[("tracekit.ui", "static")])),
        ],
        exception_handlers=dict.fromkeys((TracekitError, Pending, HTTPException, Exception), _explain),
    )
    app.state.explorer = explorer
    return Guard(app, token, hosts, read_only=explorer.writer is None)


@functools.cache
def _style_text() -> str:
    return _REPORT_STYLE.read_text(encoding="utf-8")


def _report_style(request: Request) -> Response:
    return Response(_style_text(), media_type="text/css")


def _explain(request: Request, error: Exception) -> Response:
    """A page for people, and one line of text for our own script."""
    hint = None
    if isinstance(error, Pending):
        status, title, message = 202, "Checking the runs", "On a large store, the first time takes a while."
    elif isinstance(error, StoreBusy):
        status, title, message = 503, "The store is busy", "Another program is writing to it. Trying again."
    elif isinstance(error, TracekitError):
        status, title = (404, "Not found") if isinstance(error, NotFound) else (400, "That did not work")
        message, hint = error.message, error.hint
    elif isinstance(error, HTTPException):
        status, title, message = error.status_code, error.detail, "There is no such page."
    else:
        status, title, message = (
            500,
            "Something went wrong",
            "The terminal that runs the explorer has the details.",
        )
    message, hint = (text and text[:1].upper() + text[1:] for text in (message, hint))  # type: ignore[assignment]
    if WRITE_HEADER in request.headers:
        return PlainTextResponse(
            " ".join(filter(None, (f"{title}." * (status in (202, 503)), message, hint))), status
        )
    response = Page(request).render("message.html", status, title=title, message=message, hint=hint)
    if status in (202, 503):
        response.headers.update({"refresh": "1", "retry-after": "1"})
    return response
