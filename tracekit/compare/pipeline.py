"""Estimate the savings from hard-coding each agent's most common tool sequences."""

from __future__ import annotations

import msgspec

from tracekit.checks import routes
from tracekit.checks.agents import by_agent
from tracekit.checks.pieces import Pieces
from tracekit.checks.routes import Flow as Flow
from tracekit.checks.routes import Route as Route


class Pipeline(msgspec.Struct):
    agent: str
    requests: int
    still_agent: float  # the share of requests that no path covers
    model_calls: int
    model_calls_saved: int
    usd_saved: float | None
    paths: list[Route]


def plan(everyone: Pieces, top: int) -> list[Pipeline]:
    found = []
    for agent in by_agent(everyone):
        own, paths = agent.invocations, routes.commonest(agent, top)
        dollars = [route.usd_saved for route in paths if route.usd_saved is not None]
        found.append(
            Pipeline(
                agent.agent,
                own.height,
                1 - sum(route.requests for route in paths) / own.height,
                int(own["turns"].sum()),
                sum(route.model_calls_saved for route in paths),
                sum(dollars) if dollars else None,
                paths,
            )
        )
    return sorted(found, key=lambda each: (-each.model_calls_saved, each.agent))
