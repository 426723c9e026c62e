"""Put a streamed model response back together, as the body that an unstreamed request would have had."""

from __future__ import annotations

import re
from typing import Any

from tracekit.core.jsontext import as_dict, as_list, parsed

_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)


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
    else:
        whole = _chat(events)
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
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = arguments
    return message | {"content": list(blocks.values()), "usage": usage}


def _responses(events: list[dict[str, Any]]) -> dict[str, Any]:
    last = next((as_dict(event["response"]) for event in reversed(events) if "response" in event), {})
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return last | {"output": last.get("output") or done}


def _chat(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    if not chunks:
        return {}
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
