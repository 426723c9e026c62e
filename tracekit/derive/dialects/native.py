"""tracekit's own attributes, written by `tracekit.run`, by the readers, or by anyone who wants to."""

from __future__ import annotations

from tracekit.core.jsontext import as_bool, as_count
from tracekit.derive.dialects.base import Dialect
from tracekit.derive.node import Node
from tracekit.spans import attrs, exits


def describe(node: Node) -> None:
    values = node.span.attributes
    if attrs.EXIT_REASON in values:
        node.exit_reason = exits.exit_reason_named(values[attrs.EXIT_REASON]) or "unknown"
        node.exit_inferred = bool(as_bool(values.get(attrs.EXIT_INFERRED)))
    if attrs.MAX_TURNS in values:
        node.cap = as_count(values[attrs.MAX_TURNS]) or None
        node.cap_scope = "run" if values.get(attrs.CAP_SCOPE) == "run" else "invocation"
    if values.get(attrs.RECORDS_TOOLS):
        node.records_tools = True


DIALECT = Dialect(describe, prefixes=(attrs.EXIT_REASON, attrs.MAX_TURNS, attrs.RECORDS_TOOLS))
