"""One agent's runs, as the built-in checks of an agent read them: its steps come a piece at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

import polars as pl

from tracekit.checks import pieces
from tracekit.checks.inputs import AgentBasics, AgentRuns
from tracekit.checks.pieces import Piece, Pieces

Answer = TypeVar("Answer")
_BULKY = (
    "span_id",
    "error",
    "budget",
    "contract",
    "progress",
    "resumed_from",
    "tools_offered",
    "tool_path",
    "parent",
    "parent_step",
    "depth",
    "via",
)


class AgentData(AgentBasics):
    """`runs` and `invocations` are as in `AgentRuns`, but `invocations` has `has_offer` and not the `_BULKY` columns."""

    def __init__(self, name: str, everyone: Pieces, piece: Piece | None) -> None:
        """`piece` holds all its runs, if they fit in one."""
        self.agent, self.everyone, self.settings = name, everyone, everyone.settings
        self.delegates = everyone.delegates[name]
        self.answers: dict[tuple[Any, ...], Any] = {}
        self._only = piece.agent(name, self.delegates) if piece else None
        if self._only:
            self.runs, self.invocations = self._only.runs, _slim(self._only)
        else:
            self.runs = pieces.at(everyone.runs, everyone.places[name])
            self.invocations = self.collect(lambda part: pieces.compact(_slim(part)))

    def parts(self) -> Iterator[AgentRuns]:
        """Its share of each piece. No run is split, and no conversation that it leads.

        A part's `everyone` holds only that piece.
        """
        if self._only:
            yield self._only
            return
        for piece in self.everyone.holding_agent(self.agent):
            yield piece.agent(self.agent, self.delegates)

    def collect(self, of_part: Callable[[AgentRuns], pl.DataFrame]) -> pl.DataFrame:
        """The rows that a function makes of each part."""
        return pl.concat(map(of_part, self.parts()))

    @functools.cached_property
    def step_names(self) -> pl.DataFrame:
        """For each `kind` and `name` among its steps, how many were `made`, not only requested."""
        made, key = (pl.col("status") != "requested").sum().alias("made"), ("kind", "name")
        return self.collect(lambda part: part.steps.group_by(key).agg(made)).group_by(key).sum()

    @functools.cached_property
    def offers(self) -> pl.DataFrame:
        """Each different list of `tools_offered` in a part, with its `turns` and `input_tokens`."""
        return self.collect(
            lambda part: (
                part.invocations.select("tools_offered", "turns", "input_tokens")
                .drop_nulls("tools_offered")
                .group_by("tools_offered")
                .sum()
            )
        )

    @property
    def whole(self) -> AgentRuns:
        """All its runs at once, as a user's check reads them."""
        return self.everyone.whole.agent(self.agent, self.delegates)


def _slim(part: AgentRuns) -> pl.DataFrame:
    return part.invocations.with_columns(has_offer=pl.col("tools_offered").is_not_null()).drop(_BULKY)


def by_agent(everyone: Pieces, names: Collection[str] | None = None) -> Iterator[AgentData]:
    """Each agent that worked in a finished run, in order of name. Small agents are read together."""
    chosen = sorted(name for name in everyone.places if names is None or name in names)
    for group, fits in [(chosen, True)] if everyone.is_one else _groups(everyone, chosen):
        places = (everyone.present[name] for name in group)
        piece = everyone.whole if everyone.is_one else everyone.at(pl.concat(places)) if fits else None
        yield from (AgentData(name, everyone, piece) for name in group)


def _groups(everyone: Pieces, names: list[str]) -> list[tuple[list[str], bool]]:
    """Neighbours whose runs fit in one piece together, and each agent whose runs do not."""
    groups: list[tuple[list[str], bool]] = []
    room = -1
    for name in names:
        size = int(everyone.sizes.gather(everyone.present[name]).sum())
        if size > room:
            room = pieces.MOST_STEPS
            groups.append(([], size <= room))
        groups[-1][0].append(name)
        room -= size
    return groups


def once(function: Callable[..., Answer]) -> Callable[..., Answer]:
    """Keep what a function of an agent returns, as each call reads all of its steps."""

    @functools.wraps(function)
    def remembering(agent: AgentData, *arguments: Any) -> Any:
        if (key := (function, *arguments)) not in agent.answers:
            agent.answers[key] = function(agent, *arguments)
        return agent.answers[key]

    return remembering
