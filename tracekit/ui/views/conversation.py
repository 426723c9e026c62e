"""The runs of a conversation, one after another."""

from __future__ import annotations

from starlette.responses import Response

from tracekit.api.session import load_conversation
from tracekit.core.formatting import clip
from tracekit.diagnosis import loading, runner
from tracekit.report import conversation_page, run_view
from tracekit.store.selection import Selection
from tracekit.ui.page import NotFound, Page, in_one_read, route
from tracekit.ui.reading.reader import Reader
from tracekit.ui.views import run

_RUNS, _STEPS = 10, 100  # on a page; of each run


@in_one_read
def view(page: Page) -> Response:
    """`run` chooses the page that holds that run, and `save` gives the whole conversation as one file."""
    name, database, screen = page.request.path_params["id"], page.explorer.database, page.explorer.screen
    with database.reading() as connection:
        runs = loading.select_runs(connection, Selection(conversation=name))
    if runs.is_empty():
        raise NotFound(
            f"there is no conversation {clip(name, 80)!r}.", "check the id, or search for some of its text."
        )
    if page.query.get("save"):
        details = load_conversation(database, name)
        return run.download(conversation_page.page(details, screen), "conversation")
    pages = (runs.height - 1) // _RUNS + 1
    place = runs["run_id"].index_of(page.query.get("run", "")) or 0
    number = min(page.number("page", place // _RUNS + 1, least=1), pages)
    shown = runs.slice((number - 1) * _RUNS, _RUNS)
    findings = runner.findings_by_cause(database, shown)
    with database.reading() as connection:
        details = [run_view.load(connection, run_id, findings) for run_id in shown["run_id"]]
    query = page.query.get("q", "")
    return page.render(
        "conversation.html",
        name=screen.name(name),
        runs=runs,
        readers=[Reader(each, screen, query=query, is_alone=False) for each in details],
        summary=run_view.summary,
        number=number,
        pages=pages,
        first=(number - 1) * _RUNS + 1,
        most_steps=_STEPS,
    )


ROUTES = [route("/conversations/{id:path}", view)]
