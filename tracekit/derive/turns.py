"""Read one model call from the spans that describe it."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_list, first
from tracekit.derive import cost
from tracekit.derive.node import Node
from tracekit.derive.rows import Step
from tracekit.derive.rules import Rules
from tracekit.derive.tool_calls import shortened, timed
from tracekit.spans import content, usage_details
from tracekit.spans.messages import Message


def read(node: Node, rules: Rules) -> tuple[Step, Message | None, Any, tuple[str, ...]]:
    """The step, the reply, the tools on offer, and the names of requests that are answers.

    Values come from the innermost span; duplicate spans fill in what it lacks.
    """
    span, usage, answers = node.span, node.usage, node.answer_tools
    step = Step("model", node.name, error=node.error)
    reply = catalogue = None
    if not node.is_wordless:
        reply = content.output_message(span)
        catalogue = None if node.is_standard else content.tool_catalogue(span)
    if usage:
        usage_details.complete(usage, span)
    for twin in node.twins:
        if twin.usage:
            usage_details.complete(twin.usage, twin.span)
        step.name, step.error = step.name or twin.name, step.error or twin.error
        usage, answers = usage or twin.usage, answers or twin.answer_tools
        if usage and twin.usage:
            usage.fill_from(twin.usage)
        reply = reply or content.output_message(twin.span)
        catalogue = catalogue or content.tool_catalogue(twin.span)
    timed(step, span)
    step.status = "failed" if step.error else "succeeded"
    shape = node.shape
    if usage:
        step.input_tokens, step.output_tokens = usage.input, usage.output
        step.cache_read_tokens, step.cache_write_tokens = usage.cache_read, usage.cache_write
        step.reasoning_tokens = usage.reasoning
    stated = cost.stated_cost(span.attributes) if shape.cost_keys else None
    if usage or stated is not None:
        step.cost_usd = cost.cost_of(usage, step.name, node.provider, span.start_ns, stated, rules.prices)
    reason = first(span.attributes, *shape.finish_keys) if shape.finish_keys else None
    if reason is not None:
        reason = next(iter(as_list(reason)), reason)
    if reply:
        step.text, reason = shortened(reply.text), reason or reply.finish_reason
    if isinstance(reason, str):
        step.finish_reason = reason.lower()
    return step, reply, catalogue, answers
