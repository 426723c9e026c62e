"""Spend by any key, what would save some, and what each agent's input consists of."""

from __future__ import annotations

from datetime import date, timedelta
from typing import Any

from starlette.responses import Response

from tracekit.report import cost_section
from tracekit.spending import runner, totals
from tracekit.store.connection import column
from tracekit.ui import filters
from tracekit.ui.page import Page, route

_GROUPS_SHOWN, _AGENTS_SHOWN, _PARTS_SHOWN, _SAVINGS_SHOWN = 200, 10, 15, 10
_TAG_KEYS = (
    "SELECT DISTINCT unnest(json_keys(tags)) FROM (SELECT DISTINCT tags FROM runs) ORDER BY 1 LIMIT 50"
)


def cost(page: Page) -> Response:
    by, mask = page.query.get("by") or "agent", page.explorer.screen.name
    with page.explorer.database.reading() as connection:
        agents = column(connection, "SELECT agent FROM runs GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT 500")
        if not agents:
            return page.render("welcome.html")
        tags = [key for key in column(connection, _TAG_KEYS) if mask(key) == key]
        stored = by if by in (*totals.PERIODS, "tag") else totals.stored_key(connection, by)
    found = runner.cost(page.explorer.database, filters.selection(page.scope), by, mask)
    shown = found.groups.tail(_GROUPS_SHOWN) if by in totals.PERIODS else found.groups.head(_GROUPS_SHOWN)
    return page.render(
        "cost.html",
        agents=agents,
        keys=list(dict.fromkeys((*totals.KEYS, *tags, by))),
        cost=found,
        words=cost_section,
        groups=[row | {"filters": _filters(page, stored, row["key"])} for row in shown.iter_rows(named=True)],
        savings=cost_section.merged(found.savings, mask)[:_SAVINGS_SHOWN],
        inputs=found.inputs[:_AGENTS_SHOWN],
        parts_shown=_PARTS_SHOWN,
    )


def _filters(page: Page, by: str, key: str | None) -> dict[str, Any] | None:
    """What lists a group's runs. None where no filter does, and for a masked name, which must stay out of links."""
    if not key or page.explorer.screen.name(key) != key:
        return None
    if by not in totals.PERIODS:
        return {"where": key if by == "tag" else f"{by}={key}"}
    start = date.fromisoformat(key)
    days = {"day": 1, "week": 7}.get(by)
    end = start + timedelta(days) if days else (start + timedelta(31)).replace(day=1)
    return {"where": [f"started_at>={start}", f"started_at<{end}"]}


ROUTES = [route("/cost", cost)]
