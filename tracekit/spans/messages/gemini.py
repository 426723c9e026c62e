"""Gemini's parts, as the REST API (camelCase) and the Python SDK (snake_case) spell them."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_text, first
from tracekit.spans.messages import blocks
from tracekit.spans.messages.model import Message, Request, Result, add_reasoning, add_text

_CODE_TOOL, _SEARCH_TOOL = "code_execution", "google_search"


def read_part(part: dict[str, Any], message: Message) -> bool:
    """False if the part is not one of Gemini's."""
    if isinstance(call := first(part, "functionCall", "function_call"), dict):
        message.requests.append(blocks.request(call))
    elif isinstance(answer := first(part, "functionResponse", "function_response"), dict):
        message.results.append(blocks.result(answer))
    elif part.get("thought"):
        add_reasoning(message, as_text(part.get("text")))
    elif isinstance(code := first(part, "executableCode", "executable_code"), dict):
        message.requests.append(Request(_CODE_TOOL, as_text(code.get("id")), {"code": code.get("code")}))
    elif isinstance(ran := first(part, "codeExecutionResult", "code_execution_result"), dict):
        failed = str(ran.get("outcome")).endswith(("FAILED", "DEADLINE_EXCEEDED")) or None
        message.results.append(Result(as_text(ran.get("output")), as_text(ran.get("id")), _CODE_TOOL, failed))
    elif isinstance(call := first(part, "toolCall", "tool_call"), dict):
        message.requests.append(blocks.request({"name": _server_tool(call)} | call))
    elif isinstance(answer := first(part, "toolResponse", "tool_response"), dict):
        message.results.append(blocks.result({"name": _server_tool(answer)} | answer))
    elif isinstance(media := first(part, "inlineData", "inline_data", "fileData", "file_data"), dict):
        kind = str(first(media, "mimeType", "mime_type")).partition("/")[0]
        add_text(message, f"[{kind if kind in ('image', 'audio', 'video') else 'file'}]")
    else:
        return "thoughtSignature" in part or "thought_signature" in part
    return True


def add_search(candidate: dict[str, Any], reply: Message) -> None:
    """A grounded reply shows its searches only in the metadata beside it."""
    grounding = as_dict(first(candidate, "groundingMetadata", "grounding_metadata"))
    queries = first(grounding, "webSearchQueries", "web_search_queries")
    if queries and not any(request.name.startswith(_SEARCH_TOOL) for request in reply.requests):
        reply.requests.insert(0, Request(_SEARCH_TOOL, None, {"queries": queries}))
        sources = first(grounding, "groundingChunks", "grounding_chunks")
        reply.results.insert(0, Result(as_text(sources), None, _SEARCH_TOOL))


def is_blocked(body: dict[str, Any]) -> bool:
    """Whether the prompt was refused, in which case there are no candidates."""
    return bool(
        first(as_dict(first(body, "promptFeedback", "prompt_feedback")), "blockReason", "block_reason")
    )


def _server_tool(part: dict[str, Any]) -> str | None:
    name = as_text(first(part, "toolName", "tool_name", "toolType", "tool_type"))
    return name and name.lower()
