"""Calls and results written as text: ShareGPT's `function_call` entries, and Hermes-style tags."""

from __future__ import annotations

import ast
import re
from typing import Any

from tracekit.core.jsontext import as_text, first, parsed
from tracekit.spans.messages import blocks
from tracekit.spans.messages.model import Message, Request, Result, add_reasoning

CALL_ROLES = ("function_call", "tool_call")
_CALL = re.compile(
    r"<(?:tool_call|functioncall)>(.*?)(?:</(?:tool_call|functioncall)>|<\|endoftext\|>|\Z)", re.DOTALL
)
_RESPONSE = re.compile(r"<tool_response>(.*?)(?:</tool_response>|\Z)", re.DOTALL)
_THOUGHT = re.compile(r"\s*<think>(.*?)</think>", re.DOTALL)
_XML_FUNCTION = re.compile(r"<function=([^>\s]{1,200})>")
_XML_PARAMETER = re.compile(r"<parameter=([^>\s]{1,200})>(.*?)(?:</parameter>|\Z)", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_LONGEST_LITERAL = 100_000


def read_call_entry(message: Message) -> bool:
    """Turn the text of a `function_call` entry into its calls. False if it holds none."""
    _take_thought(message)
    if calls := _calls(message.text or ""):
        message.requests, message.text = calls, None
    return bool(calls) or (read_tags(message) and bool(message.requests))


def read_tags(message: Message) -> bool:
    """Move tagged calls, results and reasoning out of the text. False if a tagged call was not understood."""
    if message.role == "tool":
        message.results = [found for each in message.results for found in _results(each.text) or [each]]
    elif message.role == "user" and (message.text or "").lstrip().startswith("<tool_response>"):
        message.role, message.results, message.text = "tool", _results(message.text), None
    elif message.role == "assistant" and message.text and not message.requests:
        _take_thought(message)
        tagged = [_calls(text) for text in _CALL.findall(message.text or "")]
        message.requests = [call for calls in tagged for call in calls]
        if tagged and all(tagged):
            message.text = _CALL.sub("", message.text or "").strip() or None
        return all(tagged)
    return True


def _take_thought(message: Message) -> None:
    if message.text and (thought := _THOUGHT.match(message.text)):
        add_reasoning(message, thought[1].strip())
        message.text = message.text[thought.end() :].strip()


def _calls(text: str) -> list[Request]:
    if function := _XML_FUNCTION.match(text.strip()):  # Qwen's coder models
        return [
            Request(function[1], None, {key: value.strip() for key, value in _XML_PARAMETER.findall(text)})
        ]
    value = _value(text)
    items = value if isinstance(value, list) else [value]
    calls = [blocks.request(item) for item in items if isinstance(item, dict)]
    return [call for call in calls if call.name != "unknown"]


def _results(text: str | None) -> list[Result]:
    found = []
    for tagged in _RESPONSE.findall(text or ""):
        value = _value(tagged)
        if (
            isinstance(value, dict)
            and "content" in value
            and value.keys() <= {"content", "name", "tool_call_id"}
        ):
            call_id, name = (as_text(first(value, key)) for key in ("tool_call_id", "name"))
            found.append(Result(as_text(value["content"]), call_id, name))
        else:
            found.append(Result(tagged.strip()))
    return found


def _value(text: str) -> Any:
    """JSON, or the Python literal that some data sets write in its place."""
    value = parsed(text.strip().removeprefix("\\n").removesuffix("\\n"))
    if isinstance(value, str) and value.startswith(("{", "[")) and len(value) < _LONGEST_LITERAL:
        # Python warns of an escape that it does not know.
        literal = _ESCAPE.sub(lambda match: match[0] if match[1] in "\\'\"nrtu" else f"\\{match[0]}", value)
        try:
            return ast.literal_eval(literal)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return value
    return value
