"""Where each provider's request keeps its system prompt and its tools."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, first
from tracekit.spans.messages import read_message, read_tools

_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction", "system_prompt")
KEYS = (*_SYSTEM_KEYS, "tools", "functions", "toolConfig", "function_call", "kwargs", "config")


def system_prompt(request: dict[str, Any]) -> str | None:
    given = first(request, *_SYSTEM_KEYS) or first(as_dict(request.get("config")), *_SYSTEM_KEYS)
    if given is None or isinstance(given, str):
        return given
    message = read_message((given if isinstance(given, dict) else {"content": given}) | {"role": "system"})
    return message.text if message else None


def tools(request: dict[str, Any]) -> list[dict[str, Any]]:
    holders = request, as_dict(request.get("toolConfig")), as_dict(request.get("config"))
    given = next(filter(None, (first(each, "tools", "functions") for each in holders)), None)
    if isinstance(given, dict):  # The Vercel AI SDK lists them by name.
        given = [as_dict(tool) | {"name": name} for name, tool in given.items()]
    return read_tools(given)
