"""Compare two variants, down to the tasks whose result changed."""

from __future__ import annotations

import re
import threading
from typing import Any

import msgspec
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from tracekit.compare import ablation, arms
from tracekit.compare.results import Comparison
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import SHORT_ID
from tracekit.core.progress import no_progress
from tracekit.explain.wording import Quoting
from tracekit.report import comparison as layout
from tracekit.report import document as d
from tracekit.report.html import Writer
from tracekit.store.connection import Connection, column, frame, register_ids
from tracekit.store.selection import Condition, key_sql
from tracekit.ui import charts, filters, listing, recent
from tracekit.ui.page import Page, route

_COLUMNS = ("variant", "version", "model", "environment")
_MOST_VALUES, _MOST_FLIPS = 50, 500
_EXAMPLE = re.compile(r"(.*Example: )run (\w+)\.", re.DOTALL)
_RECENT = recent.Recent()
_COMPARING = threading.Lock()  # A comparison holds both sides' runs in memory.


def variants(page: Page) -> Response:
    with page.explorer.database.reading() as connection:
        agents = column(connection, "SELECT agent FROM runs GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT 500")
        if not agents:
            return page.render("welcome.html")
        runs = filters.selection(page.scope).sql(connection)
        keys = _keys(connection, runs)
        by = page.query.get("by") or next(iter(keys), None)
        values = _values(connection, runs, by) if by else []
    # A value that is masked must not appear in a link.
    values = [each for each in values if page.explorer.screen.name(each["name"]) == each["name"]]
    names = {each["name"] for each in values}
    asked = [page.query.get(side, "") for side in "ab"]
    a, b = _pair(values, *(name if name in names else None for name in asked))
    return page.render(
        "variants.html",
        agents=agents,
        keys=keys if by is None or by in keys else [by, *keys],
        by=by,
        values=values,
        a=a,
        b=b,
        missing=[name for name in asked if name and name not in names],
    )


def _keys(connection: Connection, runs: Condition) -> list[str]:
    """The columns and tags that split the runs into a few groups."""
    sql = f"SELECT {', '.join(f'count(DISTINCT {name})' for name in _COLUMNS)} FROM runs WHERE {runs[0]}"
    counts = connection.execute(sql, runs[1]).fetchall()[0]
    sql = f"""
        SELECT key FROM (SELECT DISTINCT tags FROM runs WHERE {runs[0]}), json_each(tags)
        GROUP BY key HAVING count(DISTINCT value) BETWEEN 2 AND {_MOST_VALUES} ORDER BY key LIMIT {_MOST_VALUES}
    """
    columns = [name for name, count in zip(_COLUMNS, counts, strict=True) if count > 1]
    return list(dict.fromkeys([*columns, *column(connection, sql, runs[1])]))


def _values(connection: Connection, runs: Condition, by: str) -> list[dict[str, Any]]:
    expression, path, _ = key_sql(connection, by)
    sql = f"""
        SELECT ({expression})::VARCHAR AS name, count(*) AS runs, count(success) AS outcomes,
            count(*) FILTER (success) AS succeeded, median(turns) AS turns, mode(agent) AS agent,
            avg(cost_usd) FILTER (NOT cost_partial) AS cost, min(started_at) AS first
        FROM runs WHERE {runs[0]} GROUP BY 1 HAVING name != '' ORDER BY runs DESC, name LIMIT {_MOST_VALUES}
    """
    return frame(connection, sql, [*path, *runs[1]]).to_dicts()


def _pair(values: list[dict[str, Any]], a: str | None, b: str | None) -> tuple[str | None, str | None]:
    """What the address names; else the two commonest values of one agent, the older as the baseline."""
    if (a and b) or len(values) < 2:
        return a, b
    one = next((each for each in values if each["name"] == (a or b)), values[0])
    other = min((each for each in values if each is not one), key=lambda each: each["agent"] != one["agent"])
    if a or b:
        return a or other["name"], b or other["name"]
    if one["first"] and other["first"] and other["first"] < one["first"]:
        one, other = other, one
    return one["name"], other["name"]


def comparison(page: Page) -> Response:
    """The part of the page that checks both sides' runs, which takes a while."""
    by, a, b = (page.query.get(name, "") for name in ("by", "a", "b"))
    if not (a and b) or a == b:
        raise TracekitError("a comparison needs two different values.", "choose another baseline or variant.")
    database, screen = page.explorer.database, page.explorer.screen
    key = id(page.explorer), database.path, page.here()
    with _COMPARING:
        version = recent.version(database.path)
        if (html := _RECENT.get(key, version)) is None:
            loaded = arms.load(database, [a, b], by or "variant", filters.selection(page.scope), no_progress)
            found = ablation.compare(loaded, by, None, None, None, Quoting(screen.content, screen.name))
            html = bytes(page.render("variants_comparison.html", **_laid_out(page, found)).body).decode()
            _RECENT.put(key, version, html)
    return HTMLResponse(html)


class _LinkingWriter(Writer):
    """Masks the text, and makes a reason's example a link to its run."""

    def __init__(self, page: Page, run_ids: list[str]) -> None:
        super().__init__()
        self._mask = page.explorer.screen.name
        self._run_ids = {run_id[:SHORT_ID]: run_id for run_id in run_ids}

    def _piece(self, piece: d.Piece) -> str:
        if not isinstance(piece, str):
            return super()._piece(piece)
        if (found := _EXAMPLE.fullmatch(piece)) and found[2] in self._run_ids:
            link = Markup('<a href="{}">run {}</a>.').format(
                filters.url("/runs", self._run_ids[found[2]]), found[2]
            )
            return self._piece(found[1]) + str(link)
        return super()._piece(self._mask(piece))


def _laid_out(page: Page, found: Comparison) -> dict[str, Any]:
    """The blocks of the static page. The browser draws the charts, and the flipped tasks are listed in full."""
    (pair,) = found.comparisons
    shorter = msgspec.structs.replace(found, comparisons=[msgspec.structs.replace(pair, flipped=[])])
    _, *blocks = layout.page(shorter).blocks  # The first is the decision.
    pictures = [(each, charts.spec(each.draw())) for each in blocks if isinstance(each, d.Picture)]
    blocks = [each for each in blocks if not isinstance(each, d.Picture) and each != d.Text(pair.summary)]
    cut = next(at for at, each in enumerate(blocks) if isinstance(each, d.Heading))
    writer = _LinkingWriter(page, [each.example_run for each in pair.failure_reasons.reasons])
    worse = [flip for flip in pair.flipped if flip.variant < flip.baseline]
    return {
        "pair": pair,
        "metric": found.metric,
        "requests": _requests(page, [flip.baseline_run for flip in pair.flipped[: 2 * _MOST_FLIPS]]),
        "reasons": Markup(writer.blocks(blocks[:cut])),
        "measures": Markup(writer.blocks(blocks[cut:])),
        "pictures": pictures,
        "flips": {"worse": worse, "better": pair.flipped[len(worse) :]},
        "most_flips": _MOST_FLIPS,
    }


def _requests(page: Page, run_ids: list[str]) -> dict[str, str]:
    """A task's id says little, so what the user asked is shown beside it."""
    with page.explorer.database.reading() as connection:
        register_ids(connection, "flipped", run_ids)
        runs = frame(connection, "SELECT run_id, batch FROM runs WHERE run_id IN (FROM flipped)")
        return listing.requests(connection, runs, page.explorer.screen) if runs.height else {}


ROUTES = [route("/variants", variants), route("/parts/comparison", comparison)]
