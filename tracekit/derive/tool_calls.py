"""Merge a tool call's request, span and result into one step."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import canonical, digest
from tracekit.derive.nested_calls import is_named
from tracekit.derive.node import Node
from tracekit.derive.rows import Step
from tracekit.spans import attrs, content, result_states
from tracekit.spans.messages import Request, Result
from tracekit.spans.span import Span
from tracekit.spans.tool_results import State

# Longer values are shortened in `steps`; the span keeps them whole.
MAX_STEP_TEXT = 100_000


def shortened(text: str | None) -> str | None:
    if text is None or len(text) <= MAX_STEP_TEXT:
        return text
    half = MAX_STEP_TEXT // 2
    return f"{text[:half]}\n[truncated {len(text) - 2 * half} characters, {digest(text)}]\n{text[-half:]}"


def arguments_text(arguments: Any) -> str | None:
    return shortened(arguments if arguments is None or isinstance(arguments, str) else canonical(arguments))


def timed(step: Step, span: Span) -> None:
    step.span_id, step.started_at = span.span_id, span.start_ns
    step.duration_ms = duration_ms(span.start_ns, span.end_ns) if span.start_ns else None


def duration_ms(start_ns: int | None, end_ns: int | None) -> float | None:
    return (end_ns - start_ns) / 1e6 if start_ns and end_ns and end_ns >= start_ns else None


def _set_outcome(step: Step, state: State | None) -> None:
    step.status = "failed" if state == "failed" or step.error or step.status == "failed" else "succeeded"
    if state:
        step.empty = state == "empty" and step.status != "failed"


class ToolCalls:
    """The tool calls of one run. Ids may repeat, so a span or result matches the newest open request."""

    def __init__(self) -> None:
        self._by_id: dict[str, list[Step]] = {}
        self._by_call: dict[tuple[str | None, str | None], Step] = {}
        self._replied: set[Step] = set()
        self._saved: result_states.Saved = {}

    def note_saved_states(self, node: Node) -> None:
        """Call this before `reply` with the results in the node's messages."""
        for each in (node, *node.twins):
            if each.span.events or attrs.RESULT_STATES in each.span.attributes:
                self._saved |= result_states.saved_on(each.span)

    def request(self, requests: list[Request], kind: str = "tool") -> list[Step]:
        """Open one turn's requests."""
        steps: list[Step] = []
        for request in requests:
            arguments = arguments_text(request.arguments)
            step = Step(kind, request.name, status="requested", call_id=request.id, arguments=arguments)
            self._by_call[step.name, step.arguments] = step
            if request.id:
                before = self._by_id.get(request.id)
                same_turn = before and steps and [each for each in before if each in steps]
                self._by_id[request.id] = [*same_turn, step] if same_turn else [step]
            steps.append(step)
        return steps

    def knows(self, request: Request) -> bool:
        return request.id in self._by_id

    def execution(self, node: Node, awaited: list[Step]) -> tuple[Step, bool]:
        """The step for a tool span, and whether a model had requested it. `awaited` is the last turn's."""
        call_id = node.call_id or next((twin.call_id for twin in node.twins if twin.call_id), None)
        step = (
            self._requested(node, call_id, awaited)
            if awaited or not call_id or call_id in self._by_id
            else None
        )
        requested = step is not None
        if step is None:
            step = Step("tool", node.name or "unknown")
            step.call_id = call_id
            if call_id:
                self._by_id[call_id] = [step]
        if node.exit_reason == "needs_input":
            step.status = "requested"  # It waits for a person, and gets another span when it resumes.
            step.arguments = step.arguments or arguments_text(content.tool_arguments(node.span))
            return step, requested
        timed(step, node.span)
        result, state = None, None
        for each in (node, *node.twins):
            if not each.is_wordless:
                if step.arguments is None:
                    step.arguments = arguments_text(content.tool_arguments(each.span))
                if result is None:
                    result = content.tool_result(each.span)
                    if state != "failed":
                        state = result_states.of_tool_span(each.span, result, step.name) or state
            step.error = step.error or each.error
        if result:
            step.result = shortened(result.text)
        step.status = None  # The span outranks an earlier reply.
        _set_outcome(step, state)
        if step.status == "succeeded" and node.span.start_ns and node.span.end_ns is None and not result:
            step.status = "requested"  # It began, and nothing says how it ended.
        return step, requested

    def reply(self, result: Result, awaited: list[Step]) -> None:
        """Note a result that was sent back to a model."""
        candidates = self._by_id.get(result.id or "", awaited)
        if result.id and result.id not in self._by_id:
            candidates = [step for step in candidates if not step.call_id]
        candidates = [step for step in candidates if step not in self._replied]
        step = next((s for s in candidates if s.name == result.name), None) or next(iter(candidates), None)
        if step is None:
            return
        self._replied.add(step)
        if step.result is None:
            step.result = shortened(result.text)
            if result.text is not None or result.failed:
                _set_outcome(step, result_states.of_reply(result, step.name, step.arguments, self._saved))
        if step.status == "requested":
            step.status = "succeeded"

    def _requested(self, node: Node, call_id: str | None, awaited: list[Step]) -> Step | None:
        if call_id in self._by_id:
            same_id = self._by_id[call_id]
            if len(same_id) > 1 or same_id[0].span_id is not None:
                same_id = [step for step in same_id if step.span_id is None]
            if len(same_id) == 1:
                return same_id[0]
            if same_id:
                return next((step for step in same_id if step.name == node.name), same_id[0])
        waiting = [step for step in awaited if step.span_id is None]
        named = [step for step in waiting if step.name == node.name]
        if not call_id and self._by_call:
            # Where each block of one response is logged as a call, the request is not in the last turn.
            same = self._by_call.get((node.name, arguments_text(content.tool_arguments(node.span))))
            if same and same.kind == "tool" and same.status == "requested" and same not in awaited:
                return same
        if len(named) > 1:
            arguments = arguments_text(content.tool_arguments(node.span)) or ""
            return next((step for step in named if _fits(arguments, step.arguments or "")), named[0])
        if named:
            return named[0]
        # Instrumentations prefix names (a server, a class) or make one up for a handoff.
        name = (node.name or "").lower()
        if "tool.name" not in node.span.attributes and name.startswith("transfer_to_") and len(waiting) == 1:
            return waiting[0]
        return next((s for s in waiting if is_named(node, s.name)), None)


def _fits(seen: str, requested: str) -> bool:
    """Whether a span's arguments match a request's. LangChain records a single argument as its bare value."""
    return seen == requested or requested.endswith((f":{seen}}}", f":{canonical(seen)}}}"))
