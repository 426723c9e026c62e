"""Classify a span as an agent, model call or tool call, using the dialects that match it."""

from __future__ import annotations

import functools

from tracekit.derive import cost, dialects
from tracekit.derive.dialects import llamaindex
from tracekit.derive.dialects.base import Dialect
from tracekit.derive.node import Node, Shape
from tracekit.spans import attrs, content, exits, usage
from tracekit.spans.span import ERROR

_FINISH_KEYS = (attrs.FINISH_REASONS, "llm.finish_reason", "ai.response.finishReason")


def describe(node: Node) -> None:
    span = node.span
    values = span.attributes
    shape, matching = _shape_and_dialects(span.scope, *values)
    node.shape = shape
    if not span.events:
        node.is_wordless, node.is_standard = shape.is_wordless, shape.is_standard
    if span.status == ERROR or attrs.ERROR_TYPE in values:
        node.error = exits.error_of(span)
    for dialect in matching:
        dialect.describe(node)
    if node.role == "model" and span.name.endswith(llamaindex.NOT_A_TURN):
        node.role = None
    if node.error and exits.is_pause(node.error):
        node.error, node.exit_reason = None, "needs_input"
    if shape.usage_keys and node.usage is None and node.role in ("model", "agent"):
        node.usage = usage.from_keys(values, shape.usage_keys)


@functools.lru_cache(maxsize=4096)
def _shape_and_dialects(scope: str, *keys: str) -> tuple[Shape, tuple[Dialect, ...]]:
    matching = dialects.matching(scope, keys)
    shape = Shape(
        usage.keys_among(keys),
        tuple(key for key in cost.STATED if key in keys),
        tuple(key for key in _FINISH_KEYS if key in keys),
        content.has_no_content(keys),
        content.has_only_standard_content(keys),
    )
    return shape, matching
