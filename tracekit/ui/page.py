"""One request for a page: its filters, its links, and its template."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jinja2
import polars as pl
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from tracekit.checks import registry
from tracekit.core import formatting
from tracekit.core.errors import TracekitError
from tracekit.store.selection import Selection, moment
from tracekit.ui import filters, run_labels
from tracekit.ui.analysis import Snapshot
from tracekit.ui.explorer import Explorer

UNEXPLAINED = "unexplained"  # As `reason`: the failed runs that show none.
_MOST = 10**9

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tracekit.ui"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    # Plain text cannot hide or reorder what stands around it.
    finalize=lambda value: formatting.printable(value) if type(value) is str else value,
)
_TEMPLATES.filters |= {
    name: getattr(formatting, name) for name in ("clip", "duration", "ending", "money", "percent", "plural")
} | {"number": "{:,.0f}".format, "short": lambda run_id: run_id[: formatting.SHORT_ID]}
_TEMPLATES.globals["url"] = filters.url
_TEMPLATES.globals["labels_of"] = run_labels.of


class NotFound(TracekitError):
    """The address names a run, or the like, that the store does not hold."""


class Pending(Exception):
    """The page needs the analysis, which is not ready. The browser will ask again."""


class Page:
    def __init__(self, request: Request) -> None:
        self.request, self.query = request, request.query_params
        self.explorer: Explorer = request.app.state.explorer
        self.filters = filters.given(self.query)
        self.scope = {name: self.filters[name] for name in filters.SCOPE if name in self.filters}

    def selection(self) -> Selection:
        """The runs that the address's filters choose."""
        chosen = filters.selection(self.filters)
        if chosen.check:  # The stored findings may be incomplete, as a read-only explorer saves none.
            registry.chosen([chosen.check], self.explorer.database.settings)
            flagged = self.snapshot().findings.filter(check=chosen.check)["run_id"]
            chosen = dataclasses.replace(chosen, check_run_ids=flagged)  # type: ignore[arg-type]
        if (reason := self.filters.get("reason")) is None:
            return chosen
        why = self.snapshot().why
        if reason != UNEXPLAINED and reason not in why._traits:
            why = self.snapshot(of_all_time=True).why
        run_ids = why.unexplained if reason == UNEXPLAINED else why.run_ids(reason)
        return dataclasses.replace(chosen, run_ids=pl.Series(run_ids, dtype=pl.String))  # type: ignore[arg-type]

    def snapshot(self, seconds: float = 0, of_all_time: bool = False) -> Snapshot:
        """The analysis of the address's period. Raises Pending until there is one."""
        since, until = (None if of_all_time else self.scope.get(name) for name in ("since", "until"))
        for each in filter(None, (since, until)):
            moment(each)
        if (found := self.explorer.analyst.get((since, until), seconds)) is None:
            raise Pending
        return found

    def number(self, name: str, default: int, least: int = 0) -> int:
        """A whole number from the address."""
        text = self.query.get(name) or str(default)
        if not (text.isascii() and text.isdigit() and len(text) < 12 and least <= int(text) <= _MOST):
            raise TracekitError(f"{name} must be a whole number, {least} or more.", "correct the address.")
        return int(text)

    def here(self, **changes: Any) -> str:
        """This address with some parameters changed, or with None removed. Any change goes back to the first page."""
        query = {name: self.query.getlist(name) for name in self.query if name != "page"}
        return filters.url(self.request.scope["raw_path"].decode().partition("?")[0], **(query | changes))

    def runs(self, **more: Any) -> str:
        """The list of this agent's and period's runs, with more filters."""
        return filters.url("/runs", **(self.scope | more))

    def render(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        text = _TEMPLATES.get_template(template).render(page=self, explorer=self.explorer, **values)
        return HTMLResponse(text, status)


def in_one_read(view: Callable[[Page], Response]) -> Callable[[Page], Response]:
    """Opening the store takes longer than most of these pages' queries, and a run must not change halfway."""

    @functools.wraps(view)
    def held(page: Page) -> Response:
        with page.explorer.database.held():
            return view(page)

    return held


def route(path: str, view: Callable[[Page], Response]) -> Route:
    """A view runs in a thread, so it may block. Without a store it gives way to the welcome page."""

    @functools.wraps(view)
    def endpoint(request: Request) -> Response:
        page = Page(request)
        return view(page) if page.explorer.database.exists() else page.render("welcome.html")

    return Route(path, endpoint)
