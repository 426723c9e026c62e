"""The states of the tool results on a span, the same before and after its content is redacted or dropped.

Privacy sees one span at a time. It calls `preserve`, which saves each state that the changed span would no
longer show, and `derive` prefers a saved state to the text.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from tracekit.core.jsontext import as_dict, as_text, canonical, digest, dumps, first
from tracekit.lexicon.tools import describe
from tracekit.spans import attrs, content
from tracekit.spans.messages import Message, Request, Result, read_messages
from tracekit.spans.span import Span
from tracekit.spans.tool_results import State, state_of

Saved = dict[str, State]

_NAME_KEYS = ("tool.name", "ai.toolCall.name", "traceloop.entity.name")
# A result whose tool is named only on another span is judged once as each of these kinds of tool.
_KINDS = _LOOKUP, _SILENT, _WRITE, _SHELL, _OTHER = "get", "think", "update", "shell", "unknown"


class _Reply(NamedTuple):
    """A result in a message, with what the same span says of its call."""

    result: Result
    tool: str | None
    arguments: Any = None


def of_tool_span(span: Span, result: Result | None, tool: str | None = None) -> State | None:
    """None if the span does not show how the call ended. `tool` is for a span that does not name its own."""
    values = span.attributes
    if values.get(attrs.RESULT_STATE) in ("succeeded", "empty", "failed"):
        return cast(State, values[attrs.RESULT_STATE])
    text, flag = result.text if result else None, values.get(attrs.TOOL_FAILED)
    if span.scope == attrs.RECORDER_SCOPE and text is not None and not _is_masked(text):
        flag = (
            None  # The recorder judged this same text, perhaps by older rules. A real error is on the span.
        )
    stated = (result.failed if result else None) if flag is None else bool(flag)
    if stated:
        return "failed"
    if attrs.TOOL_EMPTY in values and (text is None or _is_masked(text)):
        return "empty" if values[attrs.TOOL_EMPTY] else "succeeded"
    if text is None:
        return None
    arguments = values.get(attrs.CALL_ARGUMENTS) or content.tool_arguments(span)
    return state_of(text, as_text(values.get(attrs.TOOL_NAME)) or _name(span, tool), arguments, stated)


def of_reply(result: Result, tool: str | None, arguments: Any, saved: Saved) -> State:
    """The state of a result in a message. `saved` comes from `saved_on`."""
    if saved and (state := saved.get(_key(result, tool)) or saved.get(_key(result, None, _kind_of(tool)))):
        return state
    return state_of(result.text, tool, arguments, result.failed)


def saved_on(span: Span) -> Saved:
    saved: Saved = {}
    for values in (*(event.attributes for event in span.events), span.attributes):
        if attrs.RESULT_STATES in values:
            found = as_dict(values[attrs.RESULT_STATES]).items()
            saved |= {key: state for key, state in found if state in ("succeeded", "empty", "failed")}
    return saved


def preserve(before: Span, after: Span) -> None:
    """Save on `after`, a redacted or dropped copy of `before`, the states that it would not show."""
    if content.is_tool(before):
        after.attributes.pop(attrs.RESULT_STATE, None)
        old, new = (of_tool_span(span, content.tool_result(span)) for span in (before, after))
        if old and (old != new or attrs.RESULT_STATE in before.attributes):
            after.attributes[attrs.RESULT_STATE] = old
    elif not content.is_chain_step(before) and (changed := dict(_changed(before, after))):
        # A log record that came before its span has only an event.
        (after if after.attributes else after.events[0]).attributes[attrs.RESULT_STATES] = dumps(changed)


def _changed(before: Span, after: Span) -> Iterator[tuple[str, State]]:
    old = list(_replies(before))
    new = list(_replies(after)) if old else []
    if len(old) != len(new):  # A pattern of the user's broke the messages themselves.
        return
    saved = saved_on(before)
    for was, now in zip(old, new, strict=True):
        for kind in (None,) if was.tool else _KINDS:
            state = of_reply(was.result, was.tool or kind, was.arguments, saved)
            if state != state_of(now.result.text, now.tool or kind, now.arguments, now.result.failed):
                yield _key(now.result, now.tool, kind), state


def _replies(span: Span) -> Iterator[_Reply]:
    by_id: dict[str | None, Request] = {}
    waiting: list[Request] = []
    for message in _messages(span):
        if message.requests:
            waiting = list(message.requests)
            by_id |= {request.id: request for request in waiting if request.id}
        for result in message.results:
            fitting = [each for each in waiting if each.id == result.id or not (each.id and result.id)]
            fitting.sort(key=lambda each: (each.id != result.id, each.name != result.name))
            if request := fitting[0] if fitting else by_id.get(result.id):
                waiting = [each for each in waiting if each is not request]
                given = request.arguments
                yield _Reply(result, request.name, given if isinstance(given, str) else canonical(given))
            else:
                yield _Reply(result, result.name)


def _messages(span: Span) -> Iterator[Message]:
    yield from content.input_messages(span)
    if reply := content.output_message(span):
        yield reply
    if attrs.CLOSING_MESSAGES in span.attributes:
        yield from read_messages(span.attributes[attrs.CLOSING_MESSAGES])


def _key(result: Result, tool: str | None, kind: str | None = None) -> str:
    return digest(result.id, result.text, tool, kind)


@functools.lru_cache(maxsize=4096)
def _kind_of(name: str | None) -> str:
    tool = describe(name or "")
    if tool.is_shell:
        return _SHELL
    if tool.actions:
        return _WRITE if tool.is_known else _OTHER
    return _LOOKUP if state_of("", name) == "empty" else _SILENT


def _name(span: Span, fallback: str | None) -> str | None:
    if not content.is_tool(span):  # A plugin's dialect found it.
        return fallback
    return as_text(first(span.attributes, *_NAME_KEYS)) or span.name.removeprefix("execute_tool ")


def _is_masked(text: str) -> bool:
    return text.startswith("[dropped:") or "[redacted:" in text
