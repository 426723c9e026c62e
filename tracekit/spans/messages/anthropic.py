"""The results of tools that Anthropic runs itself."""

from __future__ import annotations

from typing import Any


def server_tool_failed(block: dict[str, Any]) -> bool:
    """These results have no `is_error`: their content is an error block, or has a command's exit code."""
    content = block.get("content")
    if not isinstance(content, dict):
        return False
    kind = str(content.get("type"))
    return kind.endswith("_error") or (kind.endswith("execution_result") and bool(content.get("return_code")))
