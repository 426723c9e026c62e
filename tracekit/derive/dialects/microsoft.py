"""AutoGen and Microsoft Agent Framework. Both end a capped run as if it had finished."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect
from tracekit.derive.node import Node


def describe(node: Node) -> None:
    node.records_tools = node.hides_cap = True
    node.ends_to_wait = "autogen" not in node.span.scope


DIALECT = Dialect(describe, scopes=("autogen", "agent_framework"))
