"""The results of a batch job, one per line: OpenAI's, Anthropic's, Gemini's or Bedrock's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, first
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.chat.exchange_log import Exchange, ExchangeLog
from tracekit.read.formats import bedrock_logs
from tracekit.spans import usage
from tracekit.spans.messages import bodies
from tracekit.spans.span import Span

_ANTHROPIC_RESULTS = ("succeeded", "errored", "canceled", "expired")


def _detects(value: Any) -> bool:
    if has(value, "custom_id", "result"):
        return value["result"].get("type") in _ANTHROPIC_RESULTS
    if has(value, "custom_id", "response"):
        return has(value["response"], "body") or (value["response"] is None and "error" in value)
    if has(value, "key", "response") and len(value) == 2:
        return has(value["response"], "candidates")
    return has(value, "modelInput", "modelOutput") or has(value, "modelInput", "recordId", "error")


def _exchange(line: dict[str, Any]) -> Exchange:
    error = bodies.error_in(line)
    if "modelInput" in line:
        request, response = bedrock_logs.as_chat(line["modelInput"], line.get("modelOutput"))
        return Exchange(line, request, response, error=error)
    if "result" in line:
        result = line["result"]
        if result["type"] != "succeeded":
            error = bodies.error_in(result) or f"the request was {result['type']} before it ran"
        return Exchange(line, {}, as_dict(result.get("message")), error=error)
    if "response" not in line and not error:
        raise BadRecord("expected the response to a request; give the batch's output file, not its input")
    answer = as_dict(line.get("response"))
    if "key" in line and "custom_id" not in line:
        return Exchange(line, {}, answer, error=error)
    body, code = as_dict(answer.get("body")), as_count(answer.get("status_code")) or 0
    return Exchange(
        line, {}, body, error=error or bodies.error_in(body) or (f"HTTP {code}" if code >= 400 else None)
    )


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    log = ExchangeLog(reading)
    for line in reading.values(records):
        with reading.attempt():
            call = _exchange(line)
            if call.response.get("object") == "list":
                reading.note("a result holds embeddings, which are no model turn, so was skipped")
                continue
            call.metadata = {"task_id": first(line, "custom_id", "recordId", "key")}
            call.usage = usage.from_body(call.response)
            if call.usage:
                call.usage.tier = "batch"
            log.add(call)
        yield from log.spans()  # No request of a batch can continue another.


FORMAT = Format(
    "openai-batch", "Batch results of OpenAI, Anthropic, Gemini or Bedrock", _detects, read_file=_read
)
