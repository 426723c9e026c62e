"""The overview's charts of runs and cost over time."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import altair as alt
from dateutil.relativedelta import relativedelta

from tracekit.core.formatting import money, percent, plural
from tracekit.report.charts import BLUE, GREY, ORANGE
from tracekit.store.connection import Connection, frame
from tracekit.store.selection import moment
from tracekit.ui.charts import spec
from tracekit.ui.page import Page

_MOST_BARS = 62
_UNITS = {
    "hour": (timedelta(hours=1), "%d %b %H:%M"),
    "day": (timedelta(days=1), "%a %d %b %Y"),
    "week": (timedelta(weeks=1), "the week of %d %b %Y"),
    "month": (timedelta(days=31), "%B %Y"),
    "year": (timedelta(days=366), "%Y"),
}
BY_COST = {"sort": "cost_usd"}
_COLOURS = {"failed": ORANGE, "succeeded": BLUE, "no outcome": GREY}


class Chart(NamedTuple):
    title: str
    spec: str


def charts(
    page: Page, connection: Connection, runs: str, parameters: list[Any], totals: dict[str, Any]
) -> list[Chart]:
    """`runs` is the SQL that selects them. There is no trend in runs that all started within the hour."""
    if not totals["dated"] or (span := totals["last"] - totals["first"]) < timedelta(hours=1):
        return []
    unit = next((name for name, (length, _) in _UNITS.items() if span / length <= _MOST_BARS), "year")
    sql = f"""
        SELECT date_trunc('{unit}', started_at::TIMESTAMP) AS start, count(*) AS runs, count(*) FILTER (NOT success) AS failed,
            count(*) FILTER (success) AS succeeded, count(*) FILTER (success IS NULL) AS "no outcome", sum(cost_usd) AS cost
        {runs} AND started_at IS NOT NULL GROUP BY ALL ORDER BY 1
    """
    counts, costs = [], []
    for row in frame(connection, sql, parameters).iter_rows(named=True):
        start = row["start"].replace(tzinfo=UTC)
        end = start + relativedelta(**{f"{unit}s": 1})  # type: ignore[arg-type]
        when, period, below = start.strftime(_UNITS[unit][1]), _within(page, start, end), 0
        place = {"start": start.timestamp() * 1000, "end": (end - (end - start) / 8).timestamp() * 1000}
        for name in filter(row.get, _COLOURS):
            tip = f"{when}: {row[name]:,} of {plural(row['runs'], 'run')} ({percent(row[name] / row['runs'])}), {name}"
            link = page.runs(**period, outcome=name.replace("no outcome", "none"))
            counts.append(
                place | {"low": below, "high": below + row[name], "kind": name, "tip": tip, "link": link}
            )
            below += row[name]
        if row["cost"]:
            tip, link = (
                f"{when}: {money(row['cost'])} for {plural(row['runs'], 'run')}",
                page.runs(**period, **BY_COST),
            )
            costs.append(place | {"low": 0, "high": row["cost"], "tip": tip, "link": link})
    kinds = [name for name in _COLOURS if any(row["kind"] == name for row in counts)]
    colour = alt.Color("kind:N", scale=alt.Scale(domain=kinds, range=[_COLOURS[name] for name in kinds]))
    found = [Chart(f"Runs per {unit}", spec(_bars(counts, "runs", ",~f").encode(color=colour)))]
    return found + [Chart(f"Cost per {unit}", spec(_bars(costs, "US dollars", "$,~f")))] * bool(costs)


def _within(page: Page, start: datetime, end: datetime) -> dict[str, str]:
    """A bar's own period, cut to the page's."""
    since, until = page.scope.get("since"), page.scope.get("until")
    return {
        "since": since if since and moment(since) > start else _spelled(start),
        "until": until if until and moment(until) < end else _spelled(end),
    }


def _spelled(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M}".removesuffix("T00:00")


def _bars(rows: list[dict[str, Any]], title: str, spelling: str) -> alt.Chart:
    chart: alt.Chart = (
        alt.Chart({"values": rows}, height=150)
        .mark_rect(color=BLUE, cursor="pointer")
        .encode(
            x=alt.X(
                "start:T", title=None, scale=alt.Scale(type="utc"), axis=alt.Axis(grid=False, tickCount=6)
            ),
            x2="end:T",
            y=alt.Y("low:Q", title=title, axis=alt.Axis(format=spelling, tickCount=4)),
            y2="high:Q",
            tooltip="tip:N",
            href="link:N",
        )
    )
    return chart
