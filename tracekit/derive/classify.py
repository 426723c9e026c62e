"""Say what a span is, by asking the dialects that speak for it."""

from __future__ import annotations

import functools

from tracekit.derive import cost, dialects
from tracekit.derive.dialects import genai, native
from tracekit.derive.dialects.base import Dialect
from tracekit.derive.node import Node, Shape
from tracekit.spans import attrs, content, exits, usage
from tracekit.spans.span import ERROR

_FINISH_KEYS = (attrs.FINISH_REASONS, "llm.finish_reason", "ai.response.finishReason")
_STANDARD_CONTENT = (
    attrs.INPUT_MESSAGES,
    attrs.OUTPUT_MESSAGES,
    attrs.SYSTEM_INSTRUCTIONS,
    attrs.TOOL_DEFINITIONS,
    attrs.TOOL_DESCRIPTION,
    attrs.CALL_ARGUMENTS,
    attrs.CALL_RESULT,
    attrs.TOOL_FAILED,
    attrs.TOOL_REQUESTS,
)
_STATUS = "gen_ai.tool.status"
_NOT_ONE_REQUEST = frozenset((attrs.TRANSCRIPT, attrs.CLOSING_MESSAGES, attrs.SUMMARY))


def describe(node: Node) -> None:
    span = node.span
    values = span.attributes
    shape, matching = known(span.scope, *values)
    node.shape, node.is_wordless = shape, shape.is_wordless and not span.events
    if span.status == ERROR or attrs.ERROR_TYPE in values:
        node.error = exits.error_of(span)
    for dialect in matching:
        dialect.describe(node)
    if node.error and exits.is_pause(node.error):
        node.error, node.exit_reason = None, "needs_input"
    if shape.usage_keys and node.usage is None and node.role in ("model", "agent"):
        node.usage = usage.from_keys(values, shape.usage_keys)


@functools.lru_cache(maxsize=4096)
def known(scope: str, *keys: str) -> tuple[Shape, tuple[Dialect, ...]]:
    matching = dialects.matching(scope, keys)
    others = [key for key in keys if key not in _STANDARD_CONTENT]
    shape = Shape(
        usage.keys_among(keys),
        tuple(key for key in cost.STATED if key in keys),
        tuple(key for key in _FINISH_KEYS if key in keys),
        content.is_wordless(keys),
        is_standard_call=matching == (genai.DIALECT,) and content.is_wordless(others) and _STATUS not in keys,
        is_standard_agent={*matching} <= {genai.DIALECT, native.DIALECT}
        and _NOT_ONE_REQUEST.isdisjoint(keys),
    )
    return shape, matching
