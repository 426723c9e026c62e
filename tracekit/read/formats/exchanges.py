"""Recorded model requests with their responses: OpenAI Chat and Responses, Anthropic, and completion logs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_float, as_id, as_list, as_text, digest, dumps, first
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.formats.messages import outcome
from tracekit.read.streamed_responses import whole_body
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, usage
from tracekit.spans.messages import Message, as_one, content_text, read_messages, read_response, read_tools
from tracekit.spans.span import Span

_OTHER_ENDPOINT = re.compile(
    r"/(?:embeddings|count_tokens|input_tokens|moderations|models|audio/\w+)(?:$|\?)"
)
_UNIQUE_LENGTH = 20  # A provider's ids are longer. Shorter ones are counters, which repeat.


@dataclass
class _Thread:
    transcript: Transcript
    position: int = 0
    values: dict[str, Any] = field(default_factory=dict)


def _body(part: Any) -> Any:
    """Unwrap an HTTP body from the objects that recorders put around it."""
    body = first(as_dict(part), "body", "json") or part
    return body["string"] if has(body, "string") else body


def _request(record: dict[str, Any]) -> dict[str, Any]:
    sent = first(record, "request", "request_body")
    return as_dict(record.get("kwargs")) | record if sent is None else as_dict(_body(sent))


def _detects(value: Any) -> bool:
    if has(value, "interactions"):
        return _detects(value["interactions"][0])
    if has(value, "messages", "response"):
        return has(value["response"], "id", "usage") or has(value["response"], "id", "choices")
    if not (has(value, "request", "response") or has(value, "request_body", "response_body")):
        return False
    request = _request(value)
    return has(request, "messages") or has(request, "model", "input")


def _reply_key(opening: str | None, reply: Message) -> str:
    """The key that identifies a reply when a later request repeats it."""
    ids = [request.id or request.name for request in reply.requests]
    return digest(opening, ids) if ids else digest(opening, (reply.text or "").strip())


class _Log:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.threads: list[_Thread] = []
        self._ends: dict[str, list[_Thread]] = {}  # what a request may go on from -> the threads that end so
        self._seen: set[str] = set()

    def take(self, record: dict[str, Any]) -> None:
        if _OTHER_ENDPOINT.search(str(first(as_dict(record.get("request")) | record, "url", "uri", "path"))):
            return
        request, answer = _request(record), first(record, "response", "response_body")
        if first(request, "messages", "input") is None:
            raise BadRecord("expected a request with messages or input, and its response")
        response = whole_body(_body(answer))
        if response.get("object") == "list":
            return  # Embeddings
        given = read_messages(first(request, "messages", "input"))
        error = _error(record, as_dict(answer), response)
        reply = None if error else as_one(read_response(response))
        response_id = as_text(response.get("id"))
        turn_id = digest(
            response_id, len(given), reply.to_genai() if reply else None, response.get("created")
        )
        if response_id and len(response_id) >= _UNIQUE_LENGTH:
            if turn_id in self._seen:
                return
            self._seen.add(turn_id)
        else:
            turn_id = ""

        opening = next((message.text for message in given if message.role == "user"), None)
        cut = start = max((n for n, message in enumerate(given, 1) if message.role == "assistant"), default=0)
        while start and given[start - 1].role == "assistant":
            start -= 1
        earlier = as_one(given[start:cut])
        asked = digest([message.to_genai() for message in given[start:]], opening)
        retried = self._resume(asked)
        thread = retried or self._resume(as_text(request.get("previous_response_id")))
        thread = thread or (self._resume(_reply_key(opening, earlier)) if earlier else None)
        if thread is None:
            thread = self._begin(record, [*given, *filter(None, [reply])], opening, turn_id)
            system = content_text(first(request, "system", "instructions"))
            thread.transcript.hear([Message("system", system), *given] if system else given)
        elif not retried:
            thread.transcript.hear(given[cut:])
        end_ns, start_ns = _times(record, as_dict(answer), response)
        span = thread.transcript.turn(
            reply,
            usage=usage.from_response(response.get("usage")),
            model=as_text(response.get("model") or request.get("model")),
            cost_usd=as_float(first(record, "cost", "response_cost", "cost_usd")) or None,
            start_ns=start_ns,
            end_ns=end_ns,
            error=error,
            turn_id=turn_id or None,
        )
        # The length of the history orders the calls of a conversation that is spread over files.
        thread.position = max(thread.position + 1, 100 * len(given))
        span.attributes[attrs.INDEX] = thread.position
        if response_id:
            span.attributes[attrs.RESPONSE_ID] = response_id
        if tools := read_tools(request.get("tools")):
            thread.values[attrs.TOOL_DEFINITIONS] = dumps(tools)
        for end in filter(None, (_reply_key(opening, reply), response_id) if reply else (asked,)):
            self._ends.setdefault(end, []).append(thread)

    def _resume(self, end: str | None) -> _Thread | None:
        waiting = self._ends.get(end or "")
        return waiting.pop() if waiting else None

    def _begin(
        self, record: dict[str, Any], messages: list[Message], opening: str | None, turn_id: str
    ) -> _Thread:
        """Every request of a conversation repeats its first tool call, whose id joins them across files."""
        call_id = next((request.id for message in messages for request in message.requests), None) or ""
        unique = digest(opening, call_id) if len(call_id) >= _UNIQUE_LENGTH and turn_id else turn_id
        trace_id = digest(unique, size=16) if unique else self._reading.trace_id(None, record)
        fields = as_dict(_request(record).get("metadata")) | as_dict(record.get("metadata")) | record
        thread = _Thread(
            Transcript(trace_id, self._reading.name, as_text(first(fields, "agent", "agent_name")))
        )
        thread.values = outcome({key: value for key, value in fields.items() if key != "success"}) | {
            attrs.REVISION: None,  # Each file knows a part, so none replaces another.
            attrs.SOURCE_ID: as_id(record.get("id")),
            attrs.CONVERSATION_ID: as_id(first(fields, "conversation_id", "session_id", "thread_id")),
            attrs.TASK_ID: as_id(fields.get("task_id")),
            attrs.VARIANT: as_text(fields.get("variant")),
        }
        self.threads.append(thread)
        return thread


def _error(record: dict[str, Any], answer: dict[str, Any], response: dict[str, Any]) -> str | None:
    stated = response.get("error") or first(record, "error", "error_str")
    status = first(record | answer, "status_code", "status")
    code = as_count(status.get("code") if isinstance(status, dict) else status) or 0
    if isinstance(stated, dict):
        return (
            ": ".join(str(part) for part in (first(stated, "code", "type"), stated.get("message")) if part)
            or "error"
        )
    return as_text(stated) if stated else f"HTTP {code}" if code >= 400 else None


def _times(
    record: dict[str, Any], answer: dict[str, Any], response: dict[str, Any]
) -> tuple[int | None, int | None]:
    """When the response came, and when the request was sent."""
    start_ns = to_ns(
        first(record, "start_time", "startTime") or as_dict(record.get("request")).get("timestamp")
    )
    end = first(record, "end_time", "endTime", "timestamp") or answer.get("timestamp")
    end_ns = to_ns(end or first(response, "created", "created_at"))
    if end_ns and not start_ns and 0 < (seconds := as_float(record.get("latency_sec")) or 0) < end_ns / 1e9:
        start_ns = end_ns - round(seconds * 1e9)
    return end_ns, start_ns


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    log = _Log(reading)
    for value in reading.values(records):
        for record in as_list(value.get("interactions")) or [value]:
            with reading.attempt():
                log.take(record)
    for thread in log.threads:
        yield from thread.transcript.spans(thread.values)


FORMAT = Format(
    "exchanges", "Recorded OpenAI or Anthropic requests with their responses", _detects, read_file=_read
)
