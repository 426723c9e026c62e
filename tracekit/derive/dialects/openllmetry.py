"""OpenLLMetry (Traceloop), whose newer releases also write the GenAI conventions."""

from __future__ import annotations

from tracekit.derive.dialects.base import Dialect, text
from tracekit.derive.node import Node, Role
from tracekit.spans import attrs

_ROLES: dict[str, Role] = {"workflow": "workflow", "agent": "agent", "tool": "tool"}


def describe(node: Node) -> None:
    values = node.span.attributes
    request = values.get("llm.request.type")
    if request in ("chat", "completion"):
        node.role = "model"
        node.name = text(values, attrs.RESPONSE_MODEL, attrs.REQUEST_MODEL)
        node.provider = text(values, attrs.PROVIDER, "gen_ai.system")
    elif request in ("embedding", "rerank"):
        node.role = None
    elif node.role is None and (role := _ROLES.get(text(values, "traceloop.span.kind") or "")):
        node.role = role
        node.name = text(values, "traceloop.entity.name") or node.span.name


DIALECT = Dialect(describe, prefixes=("traceloop.span.kind", "llm.request.type"))
