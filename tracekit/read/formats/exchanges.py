"""Recorded model requests with their responses, completion logs, and responses by themselves."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from tracekit.core.jsontext import as_count, as_dict, as_float, as_list, as_text, first
from tracekit.read import streamed_responses
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.chat import unread
from tracekit.read.chat.conversation import list_key
from tracekit.read.chat.exchange_log import MESSAGE_KEYS, Exchange, ExchangeLog
from tracekit.read.chat.spelling import FileSpelling
from tracekit.read.tables.fields import claims
from tracekit.read.times import to_ns
from tracekit.spans import usage
from tracekit.spans.messages import bodies, read_messages
from tracekit.spans.span import Span

_OTHER_ENDPOINT = re.compile(
    r"[/:](?:embeddings|count_tokens|input_tokens|moderations|models|audio/\w+|countTokens|count-tokens"
    r"|embedContent|batchEmbedContents)(?:$|\?)"
)
_MODEL_IN_URL = re.compile(
    r"/models?/([^/]+?)(?::(?:stream)?generateContent|/converse|/invoke)", re.IGNORECASE
)
_OF_THE_RUN = frozenset(
    ("agent", "conversation_id", "task_id", "variant", "environment", "version", "score", "success", "tags")
)


def _body(part: Any) -> Any:
    """Unwrap an HTTP body from the objects that recorders put around it."""
    body = first(as_dict(part), "body", "json") or part
    return body["string"] if has(body, "string") else body


def _request(record: dict[str, Any]) -> dict[str, Any]:
    sent = first(record, "request", "request_body")
    return as_dict(record.get("kwargs")) | record if sent is None else as_dict(_body(sent))


def _is_bare_response(value: Any) -> bool:
    return isinstance(value, dict) and bodies.is_response(value) and list_key(value) is None


def _listed(value: Any) -> list[Any]:
    """The calls of a cassette, or of a page from an API that lists them."""
    fields = as_dict(value)
    is_page = fields.keys() <= {"data", "error", "object", "has_more", "first_id", "last_id"}
    return as_list(fields.get("data" if is_page else "interactions"))


def _detects(value: Any) -> bool:
    if listed := _listed(value):
        return _detects(listed[0])
    if has(value, "messages", "response"):
        return has(value["response"], "id", "usage") or has(value["response"], "id", "choices")
    if not (has(value, "request", "response") or has(value, "request_body", "response_body")):
        return _is_bare_response(value) or streamed_responses.opens_a_stream(value)
    request = _request(value)
    return has(request, "messages") or has(request, "contents") or has(request, "model", "input")


def _exchange(record: dict[str, Any], reading: Reading) -> Exchange | None:
    """None for a call that is no turn, such as one for embeddings."""
    if "request" not in record and _is_bare_response(record):
        return Exchange(record, {}, record, _labels(record) | as_dict(record.get("metadata")))
    url = str(first(as_dict(record.get("request")) | record, "url", "uri", "path"))
    if _OTHER_ENDPOINT.search(url):
        return None
    request, answer = _request(record), first(record, "response", "response_body")
    if first(request, *MESSAGE_KEYS) is None:
        raise BadRecord("expected a request with messages, input or contents, and its response")
    response = streamed_responses.whole_body(_body(answer))
    if response.get("object") == "list":
        return None
    metadata = as_dict(first(request, "metadata", "requestMetadata", "labels")) | as_dict(
        record.get("metadata")
    )
    call = Exchange(record, request, response, metadata | _labels(record))
    for key in ("success", "usage_object"):  # Those of the call
        call.metadata.pop(key, None)
    call.error = bodies.error_in(response) or _error(record, as_dict(answer))
    call.start_ns, call.end_ns = _times(record, as_dict(answer), response, reading)
    call.cost_usd = as_float(first(record, "cost", "response_cost", "cost_usd")) or None
    if not bodies.model_of(response | request) and (named := _MODEL_IN_URL.search(url)):
        call.model = unquote(named[1]).rpartition("/")[2]
    call.usage = usage.from_body(response) or usage.from_body(record)
    if call.usage and "processed_time" in record:  # A line of Vertex AI's batch predictions
        call.usage.tier = "batch"
    return call


def _with_automatic_calls(call: Exchange, reading: Reading) -> Iterator[Exchange]:
    """Gemini's SDK runs functions itself, and keeps the model calls that asked for them in the last response."""
    history = as_list(
        first(call.response, "automatic_function_calling_history", "automaticFunctionCallingHistory")
    )
    roles = [message.role for message in read_messages(history)] if history else []
    if "user" in roles and roles[-1] == "tool":
        reading.note(
            "the calls before a reply with automatic function calling have no usage, so tokens are too low"
        )
        prompt = max(n for n, role in enumerate(roles) if role == "user")
        for n in range(prompt, len(roles)):
            if roles[n] == "assistant":
                request = call.request | {"contents": history[:n]}
                response = {"candidates": [{"content": history[n]}], "model": bodies.model_of(call.response)}
                yield Exchange(call.record, request, response, call.metadata, model=call.model)
        call.request = call.request | {"contents": history}
    yield call


def _labels(record: dict[str, Any]) -> dict[str, Any]:
    """The fields of a record that are about its conversation."""
    return {
        key: value
        for key, value in record.items()
        if key in ("trial", "user_id", "outcome")
        or any(field in _OF_THE_RUN and not is_weak for field, _, is_weak in claims(key))
        or key == "tags"
    }


def _error(record: dict[str, Any], answer: dict[str, Any]) -> str | None:
    status = first(record | answer, "status_code", "status")
    code = as_count(status.get("code") if isinstance(status, dict) else status) or 0
    stated = bodies.error_in({"error": first(record, "error", "error_str")})
    if not stated and "processed_time" in record:
        stated = as_text(record.get("status")) or None
    return stated or (f"HTTP {code}" if code >= 400 else None)


def _times(
    record: dict[str, Any], answer: dict[str, Any], response: dict[str, Any], reading: Reading
) -> tuple[int | None, int | None]:
    """When the request was sent, and when the response came."""
    start = first(record, "start_time", "startTime") or as_dict(record.get("request")).get("timestamp")
    end = first(record, "end_time", "endTime", "timestamp", "processed_time") or answer.get("timestamp")
    start_ns, end_ns = _time(start, reading), _time(end, reading)
    seconds = as_float(record.get("latency_sec")) or 0
    ended = end_ns or to_ns(first(response, "created", "created_at"))
    if ended and not start_ns and 0 < seconds < ended / 1e9:
        return ended - round(seconds * 1e9), ended
    if not ended and not start_ns:
        for key in record:
            if unread.meaning(key) == "a time" and unread.is_filled(record[key]):
                unread.field(reading, key, "a recorded request")
    return start_ns, end_ns


def _time(value: Any, reading: Reading) -> int | None:
    return None if value is None else to_ns(value) or FileSpelling(reading).time("timestamp", value)


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    log = ExchangeLog(reading)
    for value in streamed_responses.joined(reading.values(records)):
        if isinstance(value, list):
            with reading.attempt():
                body = streamed_responses.whole_body(value)
                log.add(Exchange(body, {}, body))
            continue
        for record in _listed(value) or [value]:
            with reading.attempt():
                if call := _exchange(record, reading):
                    for each in _with_automatic_calls(call, reading):
                        log.add(each)
    yield from log.spans()


FORMAT = Format(
    "exchanges",
    "OpenAI, Anthropic, Gemini or Bedrock responses, with or without their requests",
    _detects,
    read_file=_read,
)
