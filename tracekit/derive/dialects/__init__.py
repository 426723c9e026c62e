"""One module per convention or framework, each saying what its spans mean.

To add one, write a `Dialect` and list it below, or name it under the `tracekit.dialects` entry point.
"""

from __future__ import annotations

from tracekit.core import plugins
from tracekit.derive.dialects import (
    adk,
    claude_code,
    genai,
    langchain,
    litellm,
    llamaindex,
    microsoft,
    native,
    openai_agents,
    openinference,
    openllmetry,
    pydantic_ai,
    smolagents,
    strands,
    vercel,
)
from tracekit.derive.dialects.base import Dialect

# Conventions come first, so that frameworks can correct them.
_BUILT_IN = (
    genai,
    openinference,
    openllmetry,
    vercel,
    litellm,
    llamaindex,
    claude_code,
    langchain,
    openai_agents,
    smolagents,
    pydantic_ai,
    strands,
    adk,
    microsoft,
    native,
)


def matching(scope: str, keys: tuple[str, ...]) -> tuple[Dialect, ...]:
    """The dialects that match this instrumentation scope and these attribute names."""
    dialects = (*(module.DIALECT for module in _BUILT_IN), *plugins.load("tracekit.dialects"))
    return tuple(
        dialect
        for dialect in dialects
        if any(part in scope for part in dialect.scopes) or any(k.startswith(dialect.prefixes) for k in keys)
    )
