"""Test an agent with pytest: the `agent_trace` fixture, and the cases that `tracekit case` writes.

pytest imports this package in every run, so the names load on first use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracekit.testing.assertions import AgentTrace as AgentTrace
    from tracekit.testing.replay import Case as Case
    from tracekit.testing.replay import NotRecorded as NotRecorded
    from tracekit.testing.replay import ToolFailed as ToolFailed

_HOMES = {"AgentTrace": "assertions", "Case": "replay", "NotRecorded": "replay", "ToolFailed": "replay"}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
