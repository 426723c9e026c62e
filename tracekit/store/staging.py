"""Prepare spans for the store without opening it, so that this can run in any process."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from tracekit.derive.rows import Derived, Invocation, Run, Step
from tracekit.derive.rules import Rules
from tracekit.derive.runs import derive
from tracekit.spans.span import Span, by_trace
from tracekit.store import frames


@dataclass
class Staged:
    """Spans grouped by trace, and the runs derived from them. The runs are used only for traces new to the store."""

    spans: pl.DataFrame
    derived: dict[str, pl.DataFrame]
    not_derived: list[str]
    rules: Rules
    labels: dict[str, str]
    repeats: int  # spans that came more than once within the batch


def stage(spans: Collection[Span], rules: Rules, labels: dict[str, str]) -> Staged:
    traces = {trace_id: list(found.values()) for trace_id, found in by_trace(spans).items()}
    ordered = list(itertools.chain.from_iterable(traces.values()))
    # A trace without its root is likely to go on in the next batch. Deriving it now would be wasted.
    rooted = {span.trace_id for span in ordered if span.parent_id is None and span.name}
    whole = {} if rules.joins_traces else {key: found for key, found in traces.items() if key in rooted}
    derived = derive(whole, rules, dict.fromkeys(whole, labels) if labels else {})
    rest = [trace_id for trace_id in traces if trace_id not in whole]
    return Staged(frames.of_spans(ordered), tables(derived), rest, rules, labels, len(spans) - len(ordered))


def tables(derived: Derived) -> dict[str, pl.DataFrame]:
    return {
        "runs": frames.of_rows(derived.runs, Run),
        "invocations": frames.of_rows(derived.invocations, Invocation),
        "steps": frames.of_rows(derived.steps, Step),
    }
