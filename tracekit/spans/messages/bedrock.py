"""The content blocks of Bedrock's Converse API, and the plain texts of InvokeModel."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_list, as_text, first
from tracekit.spans.messages import blocks
from tracekit.spans.messages.model import Message, add_reasoning, add_text

_MEDIA = ("image", "document", "video", "audio", "searchResult")
_BOOKKEEPING = ("cachePoint", "toolAddition", "toolRemoval")


def read_block(block: dict[str, Any], message: Message) -> bool:
    """False if the block is not one of Converse's."""
    if isinstance(call := block.get("toolUse"), dict):
        message.requests.append(blocks.request(call))
    elif isinstance(answer := block.get("toolResult"), dict):
        message.results.append(blocks.result(answer))
    elif isinstance(thought := block.get("reasoningContent"), dict):
        add_reasoning(message, as_text((as_dict(thought.get("reasoningText")) or thought).get("text")))
    elif isinstance(cited := block.get("citationsContent"), dict):
        add_text(message, blocks.content_text(cited.get("content") or None) or "")
    elif isinstance(guarded := block.get("guardContent"), dict):
        add_text(message, as_text(as_dict(guarded.get("text")).get("text")) or "[image]")
    elif kind := next((key for key in _MEDIA if block.get(key)), None):
        add_text(message, f"[{kind}]")
    else:
        return any(key in block for key in _BOOKKEEPING)
    return True


def completion(body: dict[str, Any]) -> Message | None:
    """The reply of a model that completes a prompt: Llama, Titan, Mistral, Cohere, Jurassic or early Claude."""
    listed = as_list(first(body, "results", "outputs", "generations", "completions"))
    inner = as_dict(listed[0]) if listed else body
    texts = (inner.get(key) for key in ("generation", "completion", "outputText", "text"))
    text = next((t for t in (*texts, as_dict(inner.get("data")).get("text")) if isinstance(t, str)), None)
    if text is None:
        return None
    reason = first(inner, "stop_reason", "completionReason", "finish_reason")
    calls = [blocks.request(as_dict(call)) for call in as_list(inner.get("tool_calls"))]
    return Message("assistant", text, calls, finish_reason=as_text(reason))
