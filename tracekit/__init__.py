"""Find out what is wrong with your AI agents.

The names listed here, in `tracekit.plugins` and in `tracekit.testing` are the public API; other modules are internal.
Names load on first use, so that recording never imports DuckDB or Polars into the agent's process.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracekit.alerts.result import Alerted as Alerted
    from tracekit.api import ReadSession as ReadSession
    from tracekit.api import Store as Store
    from tracekit.api import diagnose as diagnose
    from tracekit.api import list_checks as list_checks
    from tracekit.api import open as open
    from tracekit.api import why as why
    from tracekit.cases.files import WrittenCase as WrittenCase
    from tracekit.checks.facts import Facts as Facts
    from tracekit.checks.facts import Trend as Trend
    from tracekit.checks.inputs import AgentRuns as AgentRuns
    from tracekit.checks.inputs import Runs as Runs
    from tracekit.checks.registry import check as check
    from tracekit.checks.results import Finding as Finding
    from tracekit.checks.results import NotEvaluated as NotEvaluated
    from tracekit.checks.results import Tally as Tally
    from tracekit.claims.guard import check_claims as check_claims
    from tracekit.compare.results import Comparison as Comparison
    from tracekit.core.config import Budget as Budget
    from tracekit.core.config import Contract as Contract
    from tracekit.core.errors import TracekitError as TracekitError
    from tracekit.diagnosis.result import Diagnosis as Diagnosis
    from tracekit.explain.result import Why as Why
    from tracekit.ingest.pipeline import Ingested as Ingested
    from tracekit.receive.server import serve as serve
    from tracekit.record.exporter import DuckDBSpanExporter as DuckDBSpanExporter
    from tracekit.record.loop import current_run as current_run
    from tracekit.record.loop import run as run
    from tracekit.record.loop import tool as tool
    from tracekit.record.loop import turn as turn
    from tracekit.record.processor import span_processor as span_processor
    from tracekit.report.published import Report as Report
    from tracekit.report.run_view import RunDetail as RunDetail
    from tracekit.spending.result import Cost as Cost
    from tracekit.store.pruning import Pruned as Pruned
    from tracekit.store.restricted import QueryResult as QueryResult
    from tracekit.validation.labelling import Labelled as Labelled
    from tracekit.validation.validating import Validation as Validation

_HOMES = {
    "AgentRuns": "checks.inputs",
    "Alerted": "alerts.result",
    "Budget": "core.config",
    "Comparison": "compare.results",
    "Contract": "core.config",
    "Cost": "spending.result",
    "Diagnosis": "diagnosis.result",
    "DuckDBSpanExporter": "record.exporter",
    "Facts": "checks.facts",
    "Finding": "checks.results",
    "Ingested": "ingest.pipeline",
    "Labelled": "validation.labelling",
    "NotEvaluated": "checks.results",
    "Pruned": "store.pruning",
    "QueryResult": "store.restricted",
    "ReadSession": "api",
    "Report": "report.published",
    "RunDetail": "report.run_view",
    "Runs": "checks.inputs",
    "Store": "api",
    "Tally": "checks.results",
    "TracekitError": "core.errors",
    "Trend": "checks.facts",
    "Validation": "validation.validating",
    "Why": "explain.result",
    "WrittenCase": "cases.files",
    "check": "checks.registry",
    "check_claims": "claims.guard",
    "current_run": "record.loop",
    "diagnose": "api",
    "list_checks": "api",
    "open": "api",
    "run": "record.loop",
    "serve": "receive.server",
    "span_processor": "record.processor",
    "tool": "record.loop",
    "turn": "record.loop",
    "why": "api",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tracekit' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"tracekit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
