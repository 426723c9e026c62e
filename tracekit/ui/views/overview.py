"""The first page: failures, reasons, findings, trends and cost. Every figure is a link to its runs."""

from __future__ import annotations

from typing import Any

import polars as pl
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from tracekit.checks import registry
from tracekit.checks.results import SEVERITIES
from tracekit.core.formatting import clip
from tracekit.explain import summary
from tracekit.explain.traits import BAD_EXITS
from tracekit.spans.exits import EXIT_REASONS
from tracekit.store.connection import Connection, column, frame
from tracekit.ui import filters, trends
from tracekit.ui.page import Page, in_one_read, route

_AGENTS_SHOWN, _REASONS_SHOWN, _PROBLEMS_SHOWN = 50, 5, 8
_TOTALS = f"""
    count(*) AS runs, count(success) AS outcomes, count(*) FILTER (NOT success) AS failed,
    count(*) FILTER (exit_reason = 'completed') AS normal, count(*) FILTER (exit_reason != 'unknown') AS known_exits,
    count(*) FILTER (exit_reason IN {BAD_EXITS}) AS stopped, sum(cost_usd) AS cost, count(cost_usd) AS priced,
    count(*) FILTER (cost_usd IS NULL OR cost_partial) AS unpriced, median(turns) AS turns,
    min(started_at) AS first, max(started_at) AS last, count(started_at) AS dated
"""
BAD_ENDING = [f"exit_reason!={each}" for each in EXIT_REASONS if each not in BAD_EXITS]


def overview(page: Page) -> Response:
    with page.explorer.database.reading() as connection:
        names = column(connection, "SELECT agent FROM runs GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT 500")
        if not names:
            return page.render("welcome.html")
        condition, parameters = filters.selection(page.scope).sql(connection)
        runs = f"FROM runs WHERE {condition}"
        totals = frame(connection, f"SELECT {_TOTALS} {runs}", parameters).row(0, named=True)
        agents = frame(
            connection,
            f"SELECT agent, {_TOTALS} {runs} GROUP BY agent ORDER BY failed DESC, runs DESC, agent LIMIT {_AGENTS_SHOWN + 1}",
            parameters,
        )
        charts = trends.charts(page, connection, runs, parameters, totals)
    return page.render(
        "overview.html",
        names=names,
        totals=totals,
        agents=agents.head(_AGENTS_SHOWN).to_dicts(),
        has_more_agents=agents.height > _AGENTS_SHOWN,
        charts=charts,
        bad_ending=BAD_ENDING,
    )


@in_one_read
def analysis(page: Page) -> Response:
    """The part of the overview that waits for the checks."""
    snapshot, chosen = page.snapshot(), page.scope.get("agent")
    agents = [each for each in snapshot.why.agents if chosen in (None, each.agent)]
    leading = summary.top(agents, _REASONS_SHOWN)
    shown = {reason.id for _, reason in leading}
    rest = [
        (agent, reason)
        for agent in agents
        if agent.failed
        for reason in agent.reasons
        if reason.id not in shown
    ]
    screen = page.explorer.screen
    general = [
        (each, [clip(screen.message(text, each.checks[0], False), 300) for text in each.messages[:3]])
        for each in snapshot.problems
        if not each.is_example and each.severity != "info" and chosen in (None, each.agent)
    ]
    with page.explorer.database.reading() as connection:
        findings = _findings(connection, page, snapshot.findings)
    return page.render(
        "overview_analysis.html",
        agents=agents,
        leading=leading,
        rest=rest[:100],
        summary=summary,
        findings=findings,
        general=general[:_PROBLEMS_SHOWN],
        is_stale=snapshot.is_stale,
    )


def _findings(connection: Connection, page: Page, findings: pl.DataFrame) -> list[dict[str, Any]]:
    """For each check, the runs in which it found something, worst first."""
    condition, parameters = filters.selection(page.scope).sql(connection)
    chosen = frame(connection, f"SELECT run_id FROM runs WHERE {condition}", parameters)
    rank = pl.col("severity").replace_strict(SEVERITIES, range(len(SEVERITIES)), return_dtype=pl.Int8)
    runs = pl.col("run_id")
    counted = (
        findings.join(chosen, on="run_id", how="semi")
        .group_by("check")
        .agg(
            rank=rank.max(), runs=runs.n_unique(), doubtful=runs.n_unique() - runs.filter(rank > 0).n_unique()
        )
        .sort("rank", "runs", "check", descending=[True, True, False])
    )
    known = registry.all_checks()
    return [
        row
        | {
            "severity": SEVERITIES[row["rank"]],
            "title": known[row["check"]].title if row["check"] in known else row["check"],
        }
        for row in counted.iter_rows(named=True)
    ]


def has_runs(request: Request) -> Response:
    database = Page(request).explorer.database
    if not database.exists():
        return PlainTextResponse("no")
    with database.reading() as connection:
        return PlainTextResponse("yes" if column(connection, "SELECT 1 FROM runs LIMIT 1") else "no")


ROUTES = [route("/", overview), route("/overview/analysis", analysis), Route("/has-runs", has_runs)]
