"""Join requests to a model, each with its response, into conversations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.jsontext import as_id, as_text, digest, dumps, first
from tracekit.read.base import Reading
from tracekit.read.chat import exchange_ids, requests, unread
from tracekit.read.chat.run_fields import RunFields
from tracekit.read.chat.spelling import FileSpelling
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, usage
from tracekit.spans.messages import Message, Request, as_one, bodies, read_messages, read_response
from tracekit.spans.messages.model import unanswered
from tracekit.spans.span import Span

MESSAGE_KEYS = ("messages", "input", "contents")
_UNIQUE_LENGTH = 20  # A provider's ids are longer. Shorter ones are counters, which repeat.
# What describes one call, or is the provider's, and so is not taken for the whole run.
_OF_ONE_CALL = (attrs.SOURCE_ID, attrs.REQUEST_MODEL, attrs.COST, attrs.EXIT_REASON, "gen_ai.usage.")


@dataclass
class Exchange:
    """One call. What a format leaves as None is taken from the bodies."""

    record: dict[str, Any]  # as the file has it
    request: dict[str, Any]  # empty where only responses were kept
    response: dict[str, Any]
    metadata: dict[str, Any] = field(default_factory=dict)  # the caller's own labels
    error: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    id: str | None = None
    model: str | None = None
    provider: str | None = None
    usage: usage.Usage | None = None
    cost_usd: float | None = None


@dataclass
class _Thread:
    transcript: Transcript
    position: int = 0
    values: dict[str, Any] = field(default_factory=dict)


class ExchangeLog:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._spelling, self._note = reading, FileSpelling(reading), unread.parts(reading)
        self._threads: list[_Thread] = []
        self._ends: dict[str, list[_Thread]] = {}  # what a request may go on from -> the threads that end so
        self._seen: set[str] = set()
        self._missed: dict[str, _Thread] = {}  # by the reply that its first request repeats

    def add(self, call: Exchange) -> None:
        request, response = call.request, call.response
        given = read_messages(first(request, *MESSAGE_KEYS), note=self._note)
        if request.get("messages") in ({}, "{}"):  # LiteLLM's spend logs
            self._reading.note("a request's messages were left out, so its call is a run of its own")
        call.error = call.error or bodies.error_in(response)
        reply = None if call.error else as_one(read_response(response, self._note))
        if reply is None and not call.error and unread.is_filled(response) and "output" not in response:
            self._reading.note("a response holds no reply that was understood")
        call.id = call.id or as_text(first(response, "id", "responseId", "response_id"))
        turn_id = ""
        if call.id and len(call.id) >= _UNIQUE_LENGTH:
            turn_id = exchange_ids.turn_id(call.id, len(given), response, reply)
            if turn_id in self._seen:
                return
            self._seen.add(turn_id)

        opening = next((message.text for message in given if message.role == "user"), None)
        cut = start = max((n for n, message in enumerate(given, 1) if message.role == "assistant"), default=0)
        while start and given[start - 1].role == "assistant":
            start -= 1
        earlier = as_one(given[start:cut])
        asked = digest([message.to_genai() for message in given[start:]], opening) if given else None
        retried = self._resume(asked)
        thread = retried or self._resume(as_text((request or response).get("previous_response_id")))
        thread = thread or (self._resume(_reply_key(opening, earlier)) if earlier else None)
        if thread is None:
            thread = self._begin(call, [*given, *filter(None, [reply])], opening, turn_id)
            if earlier:
                self._missed[_reply_key(opening, earlier)] = thread
            _pair_by_name(given)
            system = requests.system_prompt(request or response)
            thread.transcript.hear([Message("system", system), *given] if system else given)
        elif not retried:
            thread.transcript.hear(given[cut:])
        for end in filter(None, (_reply_key(opening, reply), call.id) if reply else (asked,)):
            self._ends.setdefault(end, []).append(thread)
            later = self._missed.get(end, thread)
            if later.transcript.root.trace_id != thread.transcript.root.trace_id:
                self._reading.note(
                    "a call comes after the one that continues it, so they are two runs; list the oldest first"
                )
        self._turn(thread, call, reply, turn_id, len(given))

    def spans(self) -> Iterator[Span]:
        """The spans of the conversations so far, which no later request can then continue."""
        threads, self._threads, self._ends = self._threads, [], {}
        for thread in threads:
            yield from thread.transcript.spans(thread.values)

    def _turn(
        self, thread: _Thread, call: Exchange, reply: Message | None, turn_id: str, history: int
    ) -> None:
        request, response = call.request, call.response
        counts = call.usage or usage.from_body(response)
        if counts is None and unread.is_filled(response.get("usage")):
            unread.field(self._reading, "usage", "a response")
        created = to_ns(first(response, "created", "created_at", "createTime", "create_time"))
        completed = None if call.end_ns else to_ns(response.get("completed_at"))
        span = thread.transcript.turn(
            reply,
            usage=counts,
            model=call.model or bodies.model_of(response) or bodies.model_of(request),
            cost_usd=call.cost_usd,
            start_ns=call.start_ns or (created if completed else None),
            end_ns=call.end_ns or completed or created,
            error=call.error,
            turn_id=turn_id or None,
        )
        # The length of the history orders the calls of a conversation that is spread over files.
        thread.position = max(thread.position + 1, 100 * history)
        span.attributes[attrs.INDEX] = thread.position
        if call.id:
            span.attributes[attrs.RESPONSE_ID] = call.id
        if call.provider:
            span.attributes[attrs.PROVIDER] = call.provider
        if tools := requests.tools(request or response):
            thread.values[attrs.TOOL_DEFINITIONS] = dumps(tools)

    def _resume(self, end: str | None) -> _Thread | None:
        waiting = self._ends.get(end or "")
        return waiting.pop() if waiting else None

    def _begin(self, call: Exchange, messages: list[Message], opening: str | None, turn_id: str) -> _Thread:
        """Every request of a conversation repeats its first tool call, whose id joins them across files."""
        call_id = exchange_ids.first_call_id(call.request.get("input"), call.response, messages)
        unique = digest(opening, call_id) if len(call_id) >= _UNIQUE_LENGTH and turn_id else turn_id
        trace_id = digest(unique, size=16) if unique else self._reading.trace_id(None, call.record)
        values, found = RunFields(call.metadata).read(self._reading, self._spelling)
        thread = _Thread(Transcript(trace_id, self._reading.name, values.get("agent")))
        thread.values = {key: value for key, value in found.items() if not key.startswith(_OF_ONE_CALL)}
        thread.values[attrs.REVISION] = None  # Each file knows a part, so none replaces another.
        thread.values[attrs.SOURCE_ID] = as_id(first(call.record, "id", "requestId", "recordId"))
        self._threads.append(thread)
        return thread


def _pair_by_name(history: list[Message]) -> None:
    """Give ids to the calls and results that Gemini and Ollama pair by name alone."""
    waiting: list[Request] = []
    for number, message in enumerate(history):
        waiting = list(message.requests) or waiting
        for result in message.results:
            request = next((each for each in waiting if result.name in (None, each.name)), None)
            if request and not result.id:
                result.id = request.id = request.id or f"history_{number}_{len(waiting)}"
                waiting.remove(request)


def _reply_key(opening: str | None, reply: Message) -> str:
    """The key that identifies a reply when a later request repeats it, perhaps without the provider's calls."""
    ids = [request.id or request.name for request in unanswered(reply)]
    return digest(opening, ids) if ids else digest(opening, (reply.text or "").strip())
