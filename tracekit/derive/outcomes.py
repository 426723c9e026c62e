"""A run's outcome from the evaluation results and user feedback on its spans."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tracekit.core.jsontext import as_bool
from tracekit.derive.invocations import InvocationDraft
from tracekit.derive.tree import Tree, head, is_agent
from tracekit.spans import attrs, verdicts
from tracekit.spans.span import Span

_RESULT_NAME = re.compile(f"({verdicts.OPENINFERENCE})name")


def may_hold_verdicts(spans: list[Span], attribute_names: str) -> bool:
    """A cheap test that spares most runs the search."""
    return (
        attrs.VERDICT_PREFIX in attribute_names
        or "evaluation." in attribute_names
        or "annotation." in attribute_names
        or any(event.name == verdicts.EVENT for span in spans for event in span.events)
    )


def from_verdicts(tree: Tree, closing: InvocationDraft) -> tuple[bool | None, str | None]:
    """The outcome and its source. Of several results with one name, the latest counts."""
    whole = _of_whole_run(tree, closing)
    results = [result for span in tree.spans for result in _results(span, _is_about(span, whole))]
    found: dict[str, bool] = {}
    # Results that share a time have no order, so the failure among them counts.
    for _, said in sorted(results, key=lambda result: (result[0], not all(result[1].values()))):
        found |= said
    return verdicts.decide(found)


def _of_whole_run(tree: Tree, closing: InvocationDraft) -> set[str]:
    """The spans whose evaluation is the run's: the outermost ones and the final reply, not a step on the way."""
    last_turn = closing.last_turn.span_id if closing.last_turn else None
    nodes = [*tree.roots, *(head(item) for item in tree.top.items if is_agent(item))]
    nodes += [head(item) for item in closing.scope.items if head(item).span.span_id == last_turn]
    return {each.span.span_id for node in nodes for each in (node, *node.twins)}


def _is_about(span: Span, whole: set[str]) -> bool:
    """An evaluator's own span is about the span that it links to. One that stands for an event, about its parent."""
    values = span.attributes
    if span.links and values.get("openinference.span.kind") == "EVALUATOR":
        return span.links[0].get("span_id") in whole
    is_event = verdicts.EVENT_NAME in values and attrs.OPERATION not in values
    return span.span_id in whole or (is_event and span.parent_id in whole)


def _results(span: Span, is_about_run: bool) -> Iterator[tuple[int, dict[str, bool]]]:
    """Each verdict on the span, with its time."""
    values, ended = span.attributes, span.end_ns or 0
    for key, value in values.items():
        if key.startswith(attrs.VERDICT_PREFIX):
            if is_about_run and (said := as_bool(value)) is not None:
                yield ended, {key.removeprefix(attrs.VERDICT_PREFIX): said}
        elif (match := _RESULT_NAME.fullmatch(key)) and (is_about_run or key.startswith("trace.")):
            yield ended, _verdict(values, key, f"{match[1]}label", f"{match[1]}score")
    if is_about_run:
        events = [(event.time_ns, event.attributes) for event in span.events if event.name == verdicts.EVENT]
        for time_ns, fields in (*events, (ended, values)):
            if attrs.ERROR_TYPE not in fields:  # The evaluator itself failed.
                yield (
                    time_ns,
                    _verdict(fields, verdicts.EVENT_NAME, verdicts.EVENT_LABEL, verdicts.EVENT_SCORE),
                )


def _verdict(fields: Mapping[str, Any], name: str, label: str, score: str) -> dict[str, bool]:
    metric = fields.get(name)
    return verdicts.of_score(metric, fields.get(label)) or verdicts.of_score(metric, fields.get(score))
