"""The `Dialect` type, which interprets one convention's span attributes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tracekit.core.jsontext import as_text
from tracekit.derive.node import Node


@dataclass(frozen=True)
class Dialect:
    """Interprets the spans of one convention or framework. Register it under `tracekit.dialects`.

    Args:
        describe: Sets the fields of a matching span's `Node`, whose children are already attached.
        prefixes: A span matches if one of its attribute names starts with one of these.
        scopes: A span also matches if its instrumentation scope contains one of these.

    Example:
        def describe(node):
            node.role, node.name = "tool", node.span.attributes["acme.tool"]

        DIALECT = Dialect(describe, prefixes=("acme.tool",))
    """

    describe: Callable[[Node], None]
    prefixes: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()


def text(values: dict[str, Any], *keys: str) -> str | None:
    """The first of these attributes that holds anything, as text."""
    for key in keys:
        if value := values.get(key):
            return value if type(value) is str else as_text(value)
    return None
