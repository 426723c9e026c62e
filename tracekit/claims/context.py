"""What was known when a message was written, and what comes of comparing a claim with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tracekit.claims.calls import Tool, ToolEffect


@dataclass(frozen=True)
class Context:
    tools: Sequence[Tool]
    has_catalogue: bool  # False if `tools` are only those that were seen being called
    effects: Sequence[ToolEffect]
    message: str
    user_messages: Sequence[str]  # the user's latest messages
    request: int  # how many messages the user has sent

    @property
    def since_request(self) -> list[ToolEffect]:
        """The calls since the user last spoke."""
        return [effect for effect in self.effects if effect.request == self.request]


@dataclass(frozen=True)
class Match:
    """`problem` is None for a supported claim."""

    problem: str | None
    tool: str | None
    effects: Sequence[ToolEffect] = ()
    detail: str | None = None
