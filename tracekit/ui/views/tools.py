"""Each tool's failures, empty results and time; the errors that recur; the common paths."""

from __future__ import annotations

import polars as pl
from starlette.responses import Response

from tracekit.store.connection import column
from tracekit.ui import filters, flow, tool_calls
from tracekit.ui.page import Page, route

_TOOLS_SHOWN, _ERRORS_SHOWN = 300, 100


def tools(page: Page) -> Response:
    with page.explorer.database.reading() as connection:
        agents = column(connection, "SELECT agent FROM runs GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT 500")
        if not agents:
            return page.render("welcome.html")
        runs = filters.selection(page.scope).sql(connection)
        steps = (f"run_id IN (SELECT run_id FROM runs WHERE {runs[0]})", runs[1]) if page.scope else runs
        totals, failures = tool_calls.totals(connection, steps), tool_calls.failures(connection, steps)
        paths = flow.of(connection, runs)
    errors = (
        failures.group_by("tool", "id", "signature")
        .agg(calls=pl.len(), runs=pl.col("run_id").n_unique())
        .sort("runs", "calls", "tool", "id", descending=[True, True, False, False])
    )
    return page.render(
        "tools.html",
        agents=agents,
        tools=totals.head(_TOOLS_SHOWN).to_dicts(),
        more_tools=max(totals.height - _TOOLS_SHOWN, 0),
        is_timed=totals["total_ms"].count() > 0,
        errors=errors.head(_ERRORS_SHOWN).to_dicts(),
        more_errors=max(errors.height - _ERRORS_SHOWN, 0),
        flow=paths,
    )


ROUTES = [route("/tools", tools)]
