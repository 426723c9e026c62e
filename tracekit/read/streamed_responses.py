"""Put a streamed model response back together, as the body that an unstreamed request would have had."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tracekit.core.jsontext import as_dict, as_list, first, parsed

_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)
_PLAIN_TEXT_KEYS = ("generation", "completion", "outputText", "text")


def opens_a_stream(value: Any) -> bool:
    """Whether a JSON value is the first chunk of a response."""
    if not isinstance(value, dict):
        return False
    kind = value.get("type")
    return (
        (kind == "message_start" and as_dict(value.get("message")).get("type") == "message")
        or (kind == "response.created" and "response" in value)
        or "messageStart" in value
        or value.get("object") == "chat.completion.chunk"
        or _is_unfinished(value)
    )


def joined(values: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any] | list[dict[str, Any]]]:
    """The values, with the chunks of each streamed response gathered in a list."""
    chunks: list[dict[str, Any]] = []
    for value in values:
        if chunks and not _goes_on(chunks, value):
            yield chunks
            chunks = []
        if chunks or opens_a_stream(value):
            chunks.append(value)
        else:
            yield value
    if chunks:
        yield chunks


def _is_unfinished(chunk: dict[str, Any]) -> bool:
    """Gemini's and Ollama's chunks look like whole responses, but for the mark that ends one."""
    if "done" in chunk:
        return chunk["done"] is False and "model" in chunk and "message" in chunk
    candidate = as_dict(next(iter(as_list(chunk.get("candidates"))), None))
    return "parts" in as_dict(candidate.get("content")) and not first(
        candidate, "finishReason", "finish_reason"
    )


def _goes_on(chunks: list[dict[str, Any]], value: dict[str, Any]) -> bool:
    last = chunks[-1]
    if "request" in value:
        return False
    if "choices" in last:
        is_chunk = value.get("object") in ("chat.completion.chunk", "")
        return is_chunk and (value.get("id") == last.get("id") or not (value.get("id") and last.get("id")))
    if last.keys() & {"candidates", "done", "usageMetadata"}:
        own, next_id = (first(each, "responseId", "response_id") for each in (last, value))
        return own == next_id if own else _is_unfinished(last)
    return not opens_a_stream(value) and not value.keys() & {"choices", "candidates", "output"}


def whole_body(body: Any) -> dict[str, Any]:
    """`body` is an object, its JSON text, server-sent-event text or a list of chunks."""
    body = parsed(body)
    if isinstance(body, str):
        body = _DATA.findall(body) or body.split("\n")
    if not isinstance(body, list):
        return as_dict(body)
    events = [event for each in body if (event := as_dict(each))]
    kinds = {str(event.get("type")) for event in events}
    if "message_start" in kinds:
        whole = _anthropic(events)
    elif any(kind.startswith("response.") for kind in kinds):
        whole = _responses(events)
    elif any("messageStart" in event or "contentBlockDelta" in event for event in events):
        whole = _converse(events)
    elif any("candidates" in event for event in events):
        whole = _gemini(events)
    elif any("choices" in event for event in events):
        whole = _chat(events)
    else:
        whole = _plain(events)
    errors = [
        event.get("error") or event for event in events if event.get("error") or event.get("type") == "error"
    ]
    return whole | {"error": errors[-1]} if errors else whole


def _anthropic(events: list[dict[str, Any]]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    for event in events:
        kind, delta = event.get("type"), as_dict(event.get("delta"))
        if kind == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif kind == "content_block_delta":
            _append(blocks.setdefault(event["index"], {}), delta, "text", "thinking", "partial_json")
        elif kind in ("message_start", "message_delta"):
            message |= as_dict(event.get("message")) | delta
            counts = as_dict(event.get("usage") or as_dict(event.get("message")).get("usage"))
            usage |= {key: count for key, count in counts.items() if count is not None}
        elif kind == "message_stop":
            message |= {key: value for key, value in event.items() if key != "type"}  # Bedrock's metrics
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = arguments
    return message | {"content": list(blocks.values()), "usage": usage}


def _converse(events: list[dict[str, Any]]) -> dict[str, Any]:
    body: dict[str, Any] = {}
    blocks: dict[Any, dict[str, Any]] = {}
    for event in events:
        piece = as_dict(first(event, "contentBlockStart", "contentBlockDelta"))
        for key, value in as_dict(first(piece, "start", "delta")).items():
            block = blocks.setdefault(piece.get("contentBlockIndex"), {})
            if key == "text":
                _append(block, {key: value}, key)
            elif key == "toolResult" and isinstance(value, list):
                block.setdefault(key, {}).setdefault("content", []).extend(value)
            elif key != "citation":
                inner = block.setdefault(key, {})
                inner |= {
                    name: item for name, item in as_dict(value).items() if name not in ("input", "text")
                }
                _append(inner, as_dict(value), "input", "text")
        body |= as_dict(event.get("messageStop")) | as_dict(event.get("metadata"))
        if failure := next((key for key in event if key.endswith("Exception")), None):
            body["error"] = {"type": failure} | as_dict(event[failure])
    return body | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}


def _gemini(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    """Each chunk has the usage so far, and the next piece of text."""
    body: dict[str, Any] = {}
    candidate: dict[str, Any] = {}
    parts: list[dict[str, Any]] = []
    for chunk in chunks:
        body |= {key: value for key, value in chunk.items() if value}
        for each in as_list(chunk.get("candidates"))[:1]:
            candidate |= {key: value for key, value in each.items() if value}
            for part in as_list(as_dict(each.get("content")).get("parts")):
                is_text = parts and all(isinstance(p.get("text"), str) for p in (part, parts[-1]))
                if is_text and bool(part.get("thought")) == bool(parts[-1].get("thought")):
                    _append(parts[-1], part, "text")
                elif part.get("text") != "" or first(part, "functionCall", "function_call"):
                    parts.append(dict(part))
    return body | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}


def _plain(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    """Ollama's chunks, and those of Bedrock's models that complete a prompt."""
    body: dict[str, Any] = {}
    text: dict[str, Any] = {}
    message: dict[str, Any] = {}
    for chunk in chunks:
        chunk = chunk | as_dict(next(iter(as_list(first(chunk, "outputs", "generations"))), None))
        body |= {
            key: value for key, value in chunk.items() if value and key not in ("outputs", "generations")
        }
        _append(text, chunk, *_PLAIN_TEXT_KEYS)
        if delta := as_dict(chunk.get("message")):
            _append(message, delta, "content", "thinking")
            message["tool_calls"] = message.get("tool_calls", []) + as_list(delta.get("tool_calls"))
    return body | text | ({"message": message | {"role": "assistant"}} if message else {})


def _responses(events: list[dict[str, Any]]) -> dict[str, Any]:
    last = next((as_dict(event["response"]) for event in reversed(events) if "response" in event), {})
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return last | {"output": last.get("output") or done}


def _chat(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    body: dict[str, Any] = {}
    message: dict[str, Any] = {"role": "assistant"}
    calls: list[dict[str, Any]] = []
    by_index: dict[Any, dict[str, Any]] = {}
    reason = None
    for chunk in chunks:
        body |= {key: value for key, value in chunk.items() if value}
        for choice in as_list(chunk.get("choices")):
            if choice.get("index"):
                continue  # An alternative reply
            delta, reason = as_dict(choice.get("delta")), choice.get("finish_reason") or reason
            _append(message, delta, "content", "reasoning_content", "refusal")
            for piece in as_list(delta.get("tool_calls")):
                call = by_index.get(piece.get("index"))
                if call is None or (piece.get("id") and piece["id"] != call["id"]):
                    call = by_index[piece.get("index")] = {"id": piece.get("id")}
                    calls.append(call)
                function = as_dict(piece.get("function"))
                call["name"] = call.get("name") or function.get("name")
                _append(call, function, "arguments")
    return body | {"choices": [{"message": message | {"tool_calls": calls}, "finish_reason": reason}]}


def _append(whole: dict[str, Any], delta: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if isinstance(delta.get(key), str):
            whole[key] = (whole.get(key) or "") + delta[key]
