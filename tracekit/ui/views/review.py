"""Review: runs one after another, each at an address of its own."""

from __future__ import annotations

from typing import Any

from starlette.responses import RedirectResponse, Response

from tracekit.core.errors import TracekitError
from tracekit.explain import summary
from tracekit.explain.result import Why
from tracekit.store.connection import column
from tracekit.ui import filters, review_queue
from tracekit.ui.page import UNEXPLAINED, Page, route
from tracekit.ui.review_queue import Queue
from tracekit.ui.views import labels, run

_WAIT_SECONDS = 2  # for the analysis to take in the latest labels, where a page has little to say without it


def next_run(page: Page) -> Response:
    """Go on to the first run that waits, or say that none does."""
    for seconds in (0, _WAIT_SECONDS):  # Before saying that none does, let the analysis catch up.
        snapshot = page.snapshot(seconds)
        queue = _queue(page, snapshot.why, _is_unexplained(page))
        if run_id := queue.first(_skipped(page)):
            return RedirectResponse(_address(page, run_id), 303)
    with page.explorer.database.reading() as connection:
        condition, parameters = filters.selection(page.scope).sql(connection)
        sql = f"SELECT 1 FROM runs WHERE {condition} AND (finished OR success IS NOT NULL) LIMIT 1"
        has_runs = bool(column(connection, sql, parameters))
    return page.render(
        "review_done.html",
        **_frame(page, queue),
        unexplained=_queue(page, snapshot.why, is_unexplained=True),
        has_runs=has_runs,
        is_stale=snapshot.is_stale,
    )


def one_run(page: Page) -> Response:
    run_id = run.resolve(page, page.request.path_params["run_id"])
    why = page.snapshot(0).why
    body = run.body(page, run_id)
    if body["detail"].run["success"] is None and run_id not in why.review["run_id"]:
        why = page.snapshot(_WAIT_SECONDS).why  # It is new, or its label was just taken back.
    ranked = next(why.review.filter(run_id=run_id).iter_rows(named=True), None)
    quote = page.explorer.screen.quoting().name
    skip = _address(page, skipped=review_queue.write_skipped(_skipped(page), run_id))
    review = {
        "risk": ranked and ranked["risk"],
        "signs": [quote(sign) for sign in ranked["signs"]] if ranked else [],
        "auc": why.ranking and why.ranking.auc,
        "quality": why.ranking and summary.quality(why.ranking),
        "skip": skip,
        # An unexplained failure that is marked as failed would still be first in its queue.
        "next": skip if _is_unexplained(page) else _address(page),
    }
    queue = _queue(page, why, _is_unexplained(page))
    return page.render("review.html", **(body | _frame(page, queue)), review=review)


def _frame(page: Page, queue: Queue) -> dict[str, Any]:
    with page.explorer.database.reading() as connection:
        agents = column(connection, "SELECT DISTINCT agent FROM runs ORDER BY 1 LIMIT 200")
    return {"queue": queue, "review_agents": agents, "is_unexplained": _is_unexplained(page)}


def _queue(page: Page, why: Why, is_unexplained: bool) -> Queue:
    load = review_queue.unexplained if is_unexplained else review_queue.unlabelled
    with page.explorer.database.reading() as connection:
        return load(connection, filters.selection(page.scope), why)


def _is_unexplained(page: Page) -> bool:
    name = page.query.get("queue") or None
    if name not in (None, UNEXPLAINED):
        raise TracekitError("there is no such queue.", f"leave `queue` out, or give queue={UNEXPLAINED}.")
    return name is not None


def _skipped(page: Page) -> list[str]:
    return review_queue.read_skipped(page.query.get("skipped", ""))


def _address(page: Page, *run_id: str, **changes: str) -> str:
    kept = {name: page.query.get(name) for name in ("queue", "skipped")}
    return filters.url("/review", *run_id, **(page.scope | kept | changes))


ROUTES = [route("/review", next_run), route("/review/{run_id:path}", one_run), *labels.ROUTES]
