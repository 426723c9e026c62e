"""Prepare spans for the store without opening it, so that this can run in any process."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from tracekit.core.span import Span, by_trace
from tracekit.derive.rows import Derived, Invocation, Run, Step
from tracekit.derive.rules import Rules
from tracekit.derive.runs import derive
from tracekit.store import frames


@dataclass
class Staged:
    """Spans, those of a trace together, and the runs they give if the store holds nothing more of those traces."""

    spans: pl.DataFrame
    derived: dict[str, pl.DataFrame]
    not_derived: list[str]
    rules: Rules
    labels: dict[str, str]
    repeats: int  # spans that came more than once within the batch


def stage(spans: Iterable[Span], rules: Rules, labels: dict[str, str]) -> Staged:
    received = list(spans)
    traces = {trace_id: list(found.values()) for trace_id, found in by_trace(received).items()}
    # A trace without its root is likely to go on in the next batch. Deriving it now would be wasted.
    whole = {
        trace_id: found
        for trace_id, found in traces.items()
        if not rules.joins_traces and any(span.parent_id is None and span.name for span in found)
    }
    derived = derive(whole, rules, dict.fromkeys(whole, labels) if labels else {})
    ordered = [span for found in traces.values() for span in found]
    rest = [trace_id for trace_id in traces if trace_id not in whole]
    return Staged(
        frames.of_spans(ordered), tables(derived), rest, rules, labels, len(received) - len(ordered)
    )


def tables(derived: Derived) -> dict[str, pl.DataFrame]:
    return {
        "runs": frames.of_rows(derived.runs, Run),
        "invocations": frames.of_rows(derived.invocations, Invocation),
        "steps": frames.of_rows(derived.steps, Step),
    }
