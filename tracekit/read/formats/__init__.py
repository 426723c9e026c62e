"""One module per file format.

To add one, write a `Format` and list it below, or name it under the `tracekit.formats` entry point.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterator

from tracekit.core import plugins
from tracekit.core.errors import TracekitError, suggest
from tracekit.read.base import Format

# In the order they are tried: the more particular before the more general.
_BUILT_IN = (
    "otlp.FORMAT",
    "jaeger.FORMAT",
    "mlflow.FORMAT",
    "phoenix.FORMAT",
    "sdk_spans.CONSOLE",
    "sdk_spans.DUMP",
    "braintrust.FORMAT",
    "langsmith.FORMAT",
    "langfuse.FORMAT",
    "tau.TAU_BENCH",
    "tau.TAU2",
    "claude_code.FORMAT",
    "codex.FORMAT",
    "gemini_cli.FORMAT",
    "copilot_cli.FORMAT",
    "cursor.FORMAT",
    "cline.FORMAT",
    "opencode.FORMAT",
    "pi.FORMAT",
    "adk.FORMAT",
    "atif.FORMAT",
    "swe_agent.FORMAT",
    "mini_swe_agent.FORMAT",
    "openhands.FORMAT",
    "inspect.FORMAT",
    "bedrock_logs.FORMAT",
    "openai_batch.FORMAT",
    "exchanges.FORMAT",
    "messages.FORMAT",
    "messages.MESSAGE_LINES",
    "table.FORMAT",
)


def all_formats() -> Iterator[Format]:
    """Each is imported when it is reached, so that commands which read no file start quickly."""
    yield from plugins.load("tracekit.formats")
    yield from map(_built_in, _BUILT_IN)


@functools.cache
def _built_in(name: str) -> Format:
    module, _, attribute = name.partition(".")
    found: Format = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return found


def named(name: str) -> Format:
    for each in all_formats():
        if each.name == name.lower().replace("_", "-"):
            return each
    raise TracekitError(f"unknown format {name!r}.", suggest(name, [each.name for each in all_formats()]))
