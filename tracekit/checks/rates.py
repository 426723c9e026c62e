"""What checks over many runs have in common: enough runs, an interval, and modesty below 100."""

from __future__ import annotations

from typing import Annotated, Any

from msgspec import Meta

from tracekit.checks.results import NotEvaluated, Severity
from tracekit.core.formatting import percent
from tracekit.core.stats import wilson

Share = Annotated[float, Meta(gt=0, le=1)]

MIN_RUNS = 30
CONFIDENT_RUNS = 100

NO_TURNS = NotEvaluated(
    "model calls are not recorded", "instrument the model client, so that each call is a span"
)


def too_few(minimum: int) -> NotEvaluated:
    return NotEvaluated(f"needs {minimum} finished runs", "record more runs, or widen --since")


def severity_at(runs: int, severity: Severity) -> Severity:
    return severity if runs >= CONFIDENT_RUNS else "info"


def reaches(hits: int, count: int, share: float) -> bool:
    return hits >= share * count - 1e-9


def evidence(hits: int, count: int) -> dict[str, Any]:
    return {"count": hits, "of": count, "share": hits / count, "interval": list(wilson(hits, count))}


def stated(hits: int, count: int, unit: str) -> str:
    """As in "5 of 200 runs (2.5%, 95% interval 1.1–5.7%)"."""
    low, high = wilson(hits, count)
    return f"{hits:,} of {count:,} {unit}s ({percent(hits / count)}, 95% interval {percent(low)[:-1]}–{percent(high)})"
