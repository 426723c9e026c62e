"""What was known when a message was written, and what comes of comparing a claim with it."""

from __future__ import annotations

import functools
from collections.abc import Sequence, Set
from dataclasses import dataclass

from tracekit.claims.calls import ToolEffect
from tracekit.claims.claim import Claim
from tracekit.claims.finder import admits_failure
from tracekit.lexicon.tools import Tool


@dataclass(frozen=True)
class Context:
    tools: Sequence[Tool]
    has_catalogue: bool  # False if `tools` are only those that were seen being called
    learnt: Set[str]  # the names of those that only the agent's other runs show
    effects: list[ToolEffect]
    message: str
    is_final: bool  # the message is an answer, not words between tool calls
    user_messages: Sequence[str]  # the latest few
    offer: str  # what the agent said before the last of those
    request: int  # how many messages the user has sent

    @functools.cached_property
    def since_request(self) -> list[ToolEffect]:
        """The calls since the user last spoke."""
        return [effect for effect in self.effects if effect.request == self.request]

    @functools.cached_property
    def writes_since_request(self) -> list[ToolEffect]:
        return [effect for effect in self.since_request if effect.ok and effect.actions]

    @functools.cached_property
    def has_looked(self) -> bool:
        return any(effect.ok and not effect.actions for effect in self.effects)

    @functools.cached_property
    def has_changed(self) -> bool:
        """Whether any call has changed something other than a throwaway script."""
        return any(e.ok and not e.is_scratch and e.actions - {"run", "test"} for e in self.effects)

    @functools.cached_property
    def has_shell(self) -> bool:
        return any(tool.is_shell for tool in self.tools)

    @functools.cached_property
    def can_write(self) -> bool:
        return any(tool.actions or tool.is_shell for tool in self.tools)

    def admits_failure(self, claim: Claim) -> bool:
        return admits_failure(self.message, claim.language)


@dataclass(frozen=True)
class Match:
    """`problem` is None for a supported claim."""

    problem: str | None
    tool: str | None
    effects: Sequence[ToolEffect] = ()
    detail: str | None = None
    reason: str | None = None  # in place of the usual words for its problem
    needs_log: bool = True  # False where the message alone shows the fault
    is_strong: bool = False  # whether the evidence is enough to accuse the agent
    may_describe: frozenset[Tool] = frozenset()  # tools that succeeded, and could loosely be said to do it
