"""Write a conversation as GenAI spans. Every transcript format builds on this."""

from __future__ import annotations

from typing import Any

import msgspec

from tracekit.core.jsontext import as_text, digest, dumps
from tracekit.spans import attrs
from tracekit.spans.messages import Message, Request, Result
from tracekit.spans.messages.model import drop_resumed, unanswered
from tracekit.spans.span import ERROR, Span
from tracekit.spans.usage import Usage

DEFAULT_AGENT = "assistant"
_AFTER_ALL_STEPS = 10**12


class _Awaited(msgspec.Struct, eq=False, gc=False):
    request: Request
    turn: int
    has_own_id: bool
    span_id: str
    since_ns: int | None


class Transcript:
    """Builds the spans of a conversation. Add its messages in order, then call `spans`.

    Span ids come from `key` and each turn's id or position, so a transcript that has grown gives the
    same ids again. A sub-agent is a second transcript with the same trace id. If the two are in
    different files, call `delegated` on the caller and `started_by` on the sub-agent.

    Args:
        trace_id: 32 hex digits, usually from `Reading.trace_id`.
        source: The file's name, usually `Reading.name`.
        agent: The agent's name. Defaults to the name on its first message, else "assistant".
        key: For a sub-agent, any text that is unique within the trace.
        parent_id: For a sub-agent, the span id of the call that started it.

    Example:
        transcript = Transcript(reading.trace_id(ticket.get("id"), ticket), reading.name, "support")
        transcript.add(Message("user", "Where is order 7?"))
        transcript.turn(Message("assistant", requests=[Request("track", "c1", {"order": 7})]))
        transcript.result(Result("shipped", "c1"))
        transcript.add(Message("assistant", "It has shipped."))
        spans = transcript.spans()
    """

    def __init__(
        self,
        trace_id: str,
        source: str,
        agent: str | None = None,
        key: str = "",
        parent_id: str | None = None,
    ) -> None:
        self.agent, self._key = agent, key
        self.root = Span(
            trace_id, self.root_id(trace_id, key), parent_id, scope="tracekit.read", source=source
        )
        self.turns = 0
        self.requested_tools: set[str] = set()
        self._spans: list[Span] = []
        self._next_input: list[Message] = []
        self._awaited: list[_Awaited] = []
        self._calls: dict[str, Span] = {}
        self._links: list[Span] = []
        self.first_speaker: str | None = None
        self._clock: int | None = None
        self._events = 0

    @staticmethod
    def root_id(trace_id: str, key: str = "") -> str:
        return digest(trace_id, key, "agent")

    def add(self, message: Message, time_ns: int | None = None) -> None:
        """Add a message. For an assistant's message with usage or a model name, use `turn`."""
        if message.role == "assistant":
            self.turn(message, end_ns=time_ns)
            return
        for result in message.results:
            self.result(result, time_ns)
        if message.role != "tool":
            self._events += 1
            self._see_time(time_ns)
            self._next_input.append(msgspec.structs.replace(message, results=[]))

    def hear(self, messages: list[Message]) -> None:
        """Add messages to the next turn's input only, without creating turns or tool spans for them."""
        self._next_input += messages

    def awaits(self, call_id: str | None) -> bool:
        return any(each.request.id == call_id for each in self._awaited)

    def turn(
        self,
        reply: Message | None,
        *,
        usage: Usage | None = None,
        model: str | None = None,
        cost_usd: float | None = None,
        start_ns: int | None = None,
        end_ns: int | None = None,
        error: str | None = None,
        turn_id: str | None = None,
    ) -> Span:
        """Add one model call and return its span. `start_ns` defaults to the time of the previous message."""
        self.turns += 1
        span_id = digest(self.root.trace_id, self._key, turn_id or self.turns)
        start_ns = start_ns or (self._clock if end_ns else None) or end_ns
        values: dict[str, Any] = {attrs.OPERATION: "chat"}
        if model is not None:
            values[attrs.REQUEST_MODEL] = model
        if turn_id is not None:
            values[attrs.RESPONSE_ID] = turn_id
        if cost_usd is not None:
            values[attrs.COST] = cost_usd
        if self._next_input:
            values[attrs.INPUT_MESSAGES] = _as_genai_json(self._next_input)
            self._next_input = []
        if len(self._awaited) > 100:
            del self._awaited[:-100]  # Requests left unanswered for so long will stay so.
        if reply:
            if reply.results or reply.requests:
                self._await_requests(reply, span_id, end_ns)
            self.first_speaker = self.first_speaker or reply.name
            if reply.name is not None:
                values[attrs.AGENT_NAME] = reply.name
            values[attrs.OUTPUT_MESSAGES] = dumps([reply.to_genai()])
        if usage:
            values |= {key: value for key, value in usage.attributes().items() if value is not None}
        span = self._span(span_id, f"chat {model}".strip() if model else "chat", values)
        if error:
            span.status, span.status_message = ERROR, error
        if start_ns or end_ns:
            span.start_ns, span.end_ns = start_ns, max(end_ns or 0, start_ns or 0) or None
            self._see_time(start_ns)
            self._see_time(end_ns)
        elif start_ns is not None:
            span.start_ns = start_ns
        self._events += 2
        return span

    def result(self, result: Result, end_ns: int | None = None, start_ns: int | None = None) -> Span | None:
        """Add a tool's result. Returns the tool's span, or None if the tool cannot be identified."""
        found = self._awaiting(result)
        if found:
            request, span_id, requested_ns = found.request, found.span_id, found.since_ns
        elif result.name:
            request, requested_ns = Request(result.name, result.id), self._clock
            span_id = digest(self.root.trace_id, self._key, self.turns, self._events)
        else:
            self._next_input.append(Message("tool", results=[result]))
            return None
        span = self._call(span_id, request, result)
        if end_ns:
            span.start_ns, span.end_ns = min(start_ns or requested_ns or end_ns, end_ns), end_ns
            self._see_time(end_ns)
        self._events += 1
        return span

    def delegated(self, call_id: str | None, handle: Any, agent: str | None = None) -> None:
        """Say that a call started the sub-agent known by `handle`. Without a call, it ran at this point.

        Give the call's result first, if it has one. Both sides write a link span whose id comes from the
        handle. This side's has the higher revision, so the files may be read in any order.
        """
        call = self._calls.get(call_id or "")
        waiting = next((each for each in self._awaited if each.request.id == call_id), None)
        if call is None and waiting:
            call = self._call(waiting.span_id, waiting.request, None)
            call.start_ns = waiting.since_ns
        self._events += 1
        values = {attrs.REVISION: 1, attrs.INDEX: self._events} | ({attrs.AGENT_NAME: agent} if agent else {})
        self._link(handle, (call or self.root).span_id, values)

    def started_by(self, *handles: Any) -> None:
        """Make this a sub-agent of the call that was `delegated` with one of `handles`, most reliable first.

        If none does, it comes after the steps of the run's main agent.
        """
        parent_id = self.root_id(self.root.trace_id)
        for handle in reversed(handles):
            parent_id = self._link(handle, parent_id, {attrs.INDEX: _AFTER_ALL_STEPS}).span_id
        self.root.parent_id = parent_id

    def spans(self, attributes: dict[str, Any] | None = None, error: str | None = None) -> list[Span]:
        """All the spans. `attributes` describe the whole conversation; those that are None are left out."""
        root = self.root
        agent = self.agent or self.first_speaker or DEFAULT_AGENT
        root.name = f"invoke_agent {agent}"
        values = {
            attrs.OPERATION: "invoke_agent",
            attrs.AGENT_NAME: agent,
            attrs.TRANSCRIPT: True,
            attrs.REVISION: self._events,
            attrs.CLOSING_MESSAGES: _as_genai_json(self._next_input),
        }
        root.attributes = {k: v for k, v in (values | (attributes or {})).items() if v is not None}
        root.end_ns = max(filter(None, (root.end_ns, self._clock, root.start_ns)), default=None)
        if error:
            root.status, root.status_message = ERROR, error
        return [root, *self._spans, *self._links]

    def _await_requests(self, reply: Message, span_id: str, since_ns: int | None) -> None:
        ran = self._run_by_provider(reply) if reply.results else ()
        for position, request in enumerate(reply.requests):
            if position not in ran:
                call_span_id = digest(span_id, position)
                self._awaited.append(_Awaited(request, self.turns, bool(request.id), call_span_id, since_ns))
            self.requested_tools.add(request.name)
            if not request.id:
                request.id = f"call_{self.turns}_{position + 1}"

    def _run_by_provider(self, reply: Message) -> set[int]:
        """The positions of the requests whose result is in the reply. Earlier ones may be answered there too."""
        drop_resumed(reply, {each.request.id for each in self._awaited})
        answered = {result.id for result in reply.results}
        self._awaited = [each for each in self._awaited if each.request.id not in answered]
        waiting = set(map(id, unanswered(reply)))
        return {position for position, request in enumerate(reply.requests) if id(request) not in waiting}

    def _call(self, span_id: str, request: Request, result: Result | None) -> Span:
        values: dict[str, Any] = {attrs.OPERATION: "execute_tool"}
        if request.name is not None:
            values[attrs.TOOL_NAME] = request.name
        if request.id is not None:
            values[attrs.CALL_ID] = request.id
        if request.arguments is not None:
            values[attrs.CALL_ARGUMENTS] = as_text(request.arguments)
        if result and result.text is not None:
            values[attrs.CALL_RESULT] = result.text
        if result and result.failed is not None:
            values[attrs.TOOL_FAILED] = result.failed
        span = self._span(span_id, f"execute_tool {request.name}", values)
        if request.id:
            self._calls[request.id] = span
        return span

    def _link(self, handle: Any, parent_id: str, values: dict[str, Any]) -> Span:
        root = self.root
        link = Span(root.trace_id, digest(root.trace_id, "link", handle), parent_id, "delegate")
        link.attributes, link.scope, link.source = values, root.scope, root.source
        self._links.append(link)
        return link

    def _awaiting(self, result: Result) -> _Awaited | None:
        """The newest turn's first unanswered request that fits. Ids can repeat, and can be absent."""
        if len(self._awaited) == 1 and self._awaited[0].request.id == result.id:
            return self._awaited.pop()
        fitting = [each for each in self._awaited if each.request.id == result.id]
        if not fitting:
            newest = [e for e in self._awaited if e.turn == self.turns and not (result.id and e.has_own_id)]
            fitting = [each for each in newest if each.request.name == result.name] or newest
        if not fitting:
            return None
        found = fitting[0] if len(fitting) == 1 else max(fitting, key=lambda each: each.turn)
        self._awaited.remove(found)
        return found

    def _span(self, span_id: str, name: str, values: dict[str, Any]) -> Span:
        root = self.root
        values[attrs.INDEX] = self._events = self._events + 1
        span = Span(
            root.trace_id,
            span_id,
            root.span_id,
            name,
            attributes=values,
            scope=root.scope,
            source=root.source,
        )
        self._spans.append(span)
        return span

    def _see_time(self, time_ns: int | None) -> None:
        if time_ns:
            self._clock = max(self._clock or 0, time_ns)
            self.root.start_ns = min(self.root.start_ns or time_ns, time_ns)


def _as_genai_json(messages: list[Message]) -> str | None:
    return dumps([message.to_genai() for message in messages]) if messages else None
