"""The commonest trace, read in one pass: an agent span with its calls beneath it, in the GenAI conventions.

It gives what `tree.build` and `Walk` would, in half the time, and gives up at the first sign of anything
else. tests/derive/test_shortcut.py holds the two against each other.
"""

from __future__ import annotations

import operator

from tracekit.derive import invocations, tool_calls, turns
from tracekit.derive.classify import describe, known
from tracekit.derive.invocations import InvocationDraft
from tracekit.derive.node import Node, Shape
from tracekit.derive.rows import Invocation, Step
from tracekit.derive.rules import Rules
from tracekit.derive.tree import Scope, Tree
from tracekit.spans import attrs, content, exits, usage
from tracekit.spans.messages import read_messages
from tracekit.spans.span import ERROR, Span

_START, _PARENT = operator.attrgetter("start_ns"), operator.attrgetter("parent_id")


def read(spans: list[Span], rules: Rules) -> tuple[Tree, InvocationDraft] | None:
    """None unless the trace is of that kind."""
    parents = list(map(_PARENT, spans))
    if None not in parents:
        return None
    calls = spans.copy()
    top = calls.pop(parents.index(None))
    if parents.count(top.span_id) != len(calls) or not known(top.scope, *top.attributes)[0].is_standard_agent:
        return None
    root = Node(top)
    describe(root)
    if root.role != "agent" or not root.name or top.events:
        return None
    try:
        calls.sort(key=_START)
    except TypeError:  # Some have no time.
        return None
    scope = Scope(root, 1)
    own = InvocationDraft(Invocation(root.name, "start"), scope)
    if not _follow(calls, own, rules):
        return None
    return Tree(Scope(None, 0, [scope]), [root.span, *calls], [root], False, root.records_tools), own


def _follow(calls: list[Span], own: InvocationDraft, rules: Rules) -> bool:
    by_id: dict[str, Step] = {}
    descriptions: dict[str, str] = {}
    began, busy_until, last_operation = 0, 0, None
    for span in calls:
        values = span.attributes
        shape = known(span.scope, *values)[0]
        start, end, operation = span.start_ns, span.end_ns, values.get(attrs.OPERATION)
        if not shape.is_standard_call or span.events or not start or not end or start == began:
            return False
        # Model calls that overlap may be one call described twice. Tool calls have ids to tell them apart.
        if operation == last_operation == "chat" and not busy_until <= start < end:
            return False
        began, busy_until, last_operation = start, end, operation
        error = exits.error_of(span) if span.status == ERROR or attrs.ERROR_TYPE in values else None
        if error and exits.is_pause(error):
            return False
        if operation == "chat":
            step = _turn(span, shape, own, by_id, rules)
        else:
            step = _tool(span, shape, own, by_id, descriptions) if operation == "execute_tool" else None
        if step is None:
            return False
        step.span_id, step.started_at = span.span_id, start
        step.duration_ms = (end - start) / 1e6 if end >= start else None
        if error:
            step.error, step.status = error, "failed"
    invocations.close_catalogues([own], descriptions)
    return True


def _turn(
    span: Span, shape: Shape, own: InvocationDraft, by_id: dict[str, Step], rules: Rules
) -> Step | None:
    get = span.attributes.get
    model = get(attrs.RESPONSE_MODEL) or get(attrs.REQUEST_MODEL)
    provider = get(attrs.PROVIDER) or get("gen_ai.system") or None
    if type(model) is not str or not model or not (provider is None or type(provider) is str):
        return None
    step, reply = Step("model", model), None
    if not shape.is_wordless:
        if (given := get(attrs.INPUT_MESSAGES)) is not None and not _add_messages(given, own):
            return None
        reply = content.output_message(span)
        if (catalogue := get(attrs.TOOL_DEFINITIONS)) and catalogue not in own.catalogues[-4:]:
            own.catalogues.append(catalogue)
    step.status = "succeeded"
    counts = usage.from_keys(span.attributes, shape.usage_keys)
    turns.fill(step, span, shape, counts, provider, reply, rules)
    own.entries.append(step)
    own.last_turn, own.last_reply, own.awaited = step, reply, []
    if step.finish_reason in invocations.TOOL_FINISHES:
        own.row.model_chose = True
    if reply:
        if reply.results:
            return None
        for request in reply.requests:
            if not request.id or request.id in by_id:
                return None
            call = _call(request.name, request.id, own, by_id)
            call.status, call.arguments = "requested", tool_calls.arguments_text(request.arguments)
    return step


def _add_messages(given: object, own: InvocationDraft) -> bool:
    """Whether the input is just the request, or just what the run has already shown."""
    if type(given) is not str:
        return False
    news = invocations.new_messages(given, own)
    if own.last_turn:
        return news == []
    for message in read_messages(given):
        if message.role == "assistant" or message.results:
            return False
        if message.role == "user" and message.text is not None:
            own.entries.append(Step("user", message.name, text=tool_calls.shortened(message.text)))
    return True


def _tool(
    span: Span, shape: Shape, own: InvocationDraft, by_id: dict[str, Step], descriptions: dict[str, str]
) -> Step | None:
    get = span.attributes.get
    name, call_id = get(attrs.TOOL_NAME), get(attrs.CALL_ID)
    if type(name) is not str or type(call_id) is not str or not name or not call_id:
        return None
    step = by_id.get(call_id)
    if step is None and not (own.last_reply and own.last_reply.requests):
        step = _call(name, call_id, own, by_id)
    if step is None or step.span_id:
        return None
    result = None
    if not shape.is_wordless:
        if step.arguments is None:
            step.arguments = tool_calls.arguments_text(content.tool_arguments(span))
        result = content.tool_result(span)
        if isinstance(description := get(attrs.TOOL_DESCRIPTION), str) and description and step.name:
            descriptions[step.name] = description
    tool_calls.set_outcome(step, span, result)
    return step


def _call(name: str, call_id: str, own: InvocationDraft, by_id: dict[str, Step]) -> Step:
    step = by_id[call_id] = Step("tool", name)
    step.call_id, own.row.model_chose = call_id, True
    own.entries.append(step)
    own.awaited.append(step)
    return step
