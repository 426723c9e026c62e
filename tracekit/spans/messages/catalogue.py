"""Tool catalogues, in any provider's shape."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, as_list, first, parsed


def read_tools(raw: Any) -> list[dict[str, Any]]:
    """A tool catalogue as `{name, description, parameters}` objects; the last two where known."""
    tools: list[dict[str, Any]] = []
    for item in as_list(raw):
        item = parsed(item)
        if isinstance(item, str):
            tools.append({"name": item})
        elif isinstance(item, dict):
            if nested := first(item, "function_declarations", "functionDeclarations"):
                tools += read_tools(nested)
                continue
            inner = as_dict(first(item, "function", "toolSpec", "systemTool")) or item
            schema = as_dict(
                first(
                    inner,
                    "parameters",
                    "input_schema",
                    "inputSchema",
                    "parameters_json_schema",
                    "parametersJsonSchema",
                )
            )
            if isinstance(name := first(inner, "name", "type"), str):
                fields = {"description": inner.get("description"), "parameters": schema.get("json", schema)}
                tools.append({"name": name} | {key: value for key, value in fields.items() if value})
    return tools
