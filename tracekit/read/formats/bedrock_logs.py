"""Amazon Bedrock's model invocation logs, from S3 or from CloudWatch Logs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_list, as_text, first
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.chat.exchange_log import MESSAGE_KEYS, Exchange, ExchangeLog
from tracekit.read.streamed_responses import whole_body
from tracekit.read.times import to_ns
from tracekit.spans import usage
from tracekit.spans.messages import bedrock, bodies, read_response
from tracekit.spans.span import Span

_METRICS = "amazon-bedrock-invocationMetrics"
_NO_CHAT = re.compile(r"embed|rerank|stability\.|image-generator|nova-(?:canvas|reel)")


def _invocations(value: dict[str, Any]) -> list[dict[str, Any]]:
    """CloudWatch gives each as the JSON text of an event, and may list the events."""
    if "modelId" in value:
        return [value]
    events = as_list(first(value, "events", "logEvents")) or [value]
    return [as_dict(first(event, "message", "@message")) for event in map(as_dict, events)]


def _detects(value: Any) -> bool:
    return isinstance(value, dict) and any(
        each.get("schemaType") == "ModelInvocationLog"
        or has(each, "modelId", "operation", "requestId", "input")
        for each in _invocations(value)[:3]
    )


def as_chat(sent: Any, received: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The two bodies, with those of a model that completes a prompt turned into messages."""
    request, response = as_dict(sent), whole_body(received)
    if first(request, *MESSAGE_KEYS) is None and (prompt := first(request, "prompt", "inputText", "message")):
        request = request | {"messages": [{"role": "user", "content": prompt}]}
    if not any(m.text or m.requests for m in read_response(response)) and (
        reply := bedrock.completion(response)
    ):
        response = response | {"message": reply.to_genai()}
    return request, response


def _exchange(line: dict[str, Any], reading: Reading) -> Exchange:
    sent, received = as_dict(line.get("input")), as_dict(line.get("output"))
    if "inputBodyS3Path" in sent or "outputBodyS3Path" in received:
        reading.note("a body is in an S3 object of its own, so its messages and tool calls were not read")
    request, response = as_chat(sent.get("inputBodyJson"), received.get("outputBodyJson"))
    call = Exchange(line, request, response, as_dict(line.get("requestMetadata")), provider="aws.bedrock")
    call.id, call.error = as_text(line.get("requestId")), as_text(first(line, "errorCode"))
    name = str(line["modelId"])
    # An application's own profile has a random id, so only the response names the model.
    call.model = ("application-inference-profile" in name and bodies.model_of(response)) or name.rpartition(
        "/"
    )[2]
    call.usage = (usage.from_body(response) if response.get("usage") else None) or _counts(sent | received)
    call.start_ns = call.end_ns = to_ns(line.get("timestamp"))
    metrics = as_dict(first(response, "metrics", _METRICS))
    if call.start_ns and (latency := as_count(first(metrics, "latencyMs", "invocationLatency"))):
        call.end_ns = call.start_ns + latency * 10**6
    return call


def _counts(fields: dict[str, Any]) -> usage.Usage | None:
    """The counts that Bedrock logs beside the bodies, where cached tokens are not part of the input."""
    sides = ("input", "output", "cacheReadInput", "cacheWriteInput")
    given, written, read, stored = (as_count(fields.get(f"{side}TokenCount")) for side in sides)
    if given is None and written is None:
        return None
    return usage.Usage(None if given is None else given + (read or 0) + (stored or 0), written, read, stored)


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    log = ExchangeLog(reading)
    for value in reading.values(records):
        for line in _invocations(value):
            with reading.attempt():
                if not line and "logEvents" not in value and not value.keys() & {"events", "message"}:
                    raise BadRecord("expected a model invocation, with its modelId")
                if not line:  # Bedrock tests its permissions with a line of plain text.
                    continue
                if _NO_CHAT.search(str(line["modelId"])):
                    reading.note("a call for embeddings, ranking or images is no model turn, so was skipped")
                else:
                    log.add(_exchange(line, reading))
    yield from log.spans()


FORMAT = Format("bedrock-logs", "Amazon Bedrock's model invocation logs", _detects, read_file=_read)
