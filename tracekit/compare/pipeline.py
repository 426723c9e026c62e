"""Estimate the savings from hard-coding each agent's most common tool sequences."""

from __future__ import annotations

import msgspec
import polars as pl

from tracekit.checks import routes
from tracekit.checks.inputs import Outlines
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


def plan(everyone: Outlines, top: int) -> list[Pipeline]:
    found = []
    for (agent,), own in everyone.invocations.filter(pl.col("via") != "tool").group_by("agent"):
        paths = routes.commonest(everyone, own, top)
        dollars = [route.usd_saved for route in paths if route.usd_saved is not None]
        found.append(
            Pipeline(
                agent,
                own.height,
                1 - sum(route.requests for route in paths) / own.height,
                int(own["turns"].sum()),
                sum(route.model_calls_saved for route in paths),
                sum(dollars) if dollars else None,
                paths,
            )
        )
    return sorted(found, key=lambda each: (-each.model_calls_saved, each.agent))
