"""The answer to "how many runs failed, and why"."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
import polars as pl
from msgspec import Meta

from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError

Kind = Literal["finding", "expectation", "pattern"]


class Example(msgspec.Struct):
    """A run that shows a reason, the step where it shows, and what happened there."""

    run_id: str
    step: int | None
    text: str | None


class Part(msgspec.Struct, kw_only=True):
    """One tool's or one argument's share of a reason."""

    id: str
    name: str
    failed: int
    succeeded: int
    no_outcome: int


class Reason(msgspec.Struct, kw_only=True):
    """Something that failed runs share. `failed`, `succeeded` and `no_outcome` count the runs that show it."""

    id: str
    kind: Kind
    title: str
    summary: Annotated[str, Meta(description="The counts, as a sentence.")]
    caveat: Annotated[str | None, Meta(description="Why it is less than certain, if it is.")]
    advice: str
    failed: int
    succeeded: int
    no_outcome: int
    adds: Annotated[int, Meta(description="The failed runs that no reason above it accounts for.")]
    cost_usd: Annotated[float | None, Meta(description="Of its failed runs; of all its runs if none failed.")]
    tokens: int | None
    check: str | None
    parts: list[Part]
    examples: list[Example]


class AgentReasons(msgspec.Struct, kw_only=True):
    """One top-level agent's runs. `unexplained` counts the failed ones that show none of the reasons."""

    agent: str
    runs: int
    failed: int
    succeeded: int
    no_outcome: int
    outcome_sources: dict[str, int]
    unexplained: int
    weakly_explained: Annotated[int, Meta(description="The failed runs whose only reasons have a caveat.")]
    unexplained_examples: list[str]
    reasons: list[Reason]
    ruled_out: Annotated[
        list[Part], Meta(description="Findings that are about as common in successful runs.")
    ]
    notes: Annotated[list[str], Meta(description="What these runs cannot tell.")]


class Review(msgspec.Struct):
    """A run without an outcome, with its estimated chance of having failed, its reasons' ids, and what raised the risk."""

    run_id: str
    agent: str
    risk: float
    reasons: list[str]
    signs: list[str]


class Ranking(msgspec.Struct, kw_only=True):
    """How the runs to review were ordered."""

    model: Literal["shipped", "learned"]
    outcomes: Annotated[int, Meta(description="How many of the store's outcomes it learned from.")]
    auc: Annotated[
        float | None,
        Meta(
            description="How often it puts a failed run above a successful one: on held-out tasks of the store if "
            "learned, on public benchmarks that it was not trained on if shipped. Null with too few outcomes."
        ),
    ]


@dataclass(frozen=True)
class Why:
    """How many runs failed and for what reasons, as returned by `Store.why` and `tracekit.why`.

    Attributes:
        agents: For each top-level agent, its counts and reasons. The agent with the most failures comes first.
        review: Every run without an outcome, riskiest first: run_id, agent, risk, reasons and signs.
        ranking: Which model ordered `review`, and how well it does; None if there is nothing to review.
        notes: What was left out.

    Example:
        for agent in store.why().agents:
            for reason in agent.reasons:
                print(agent.agent, reason.title, reason.summary)
    """

    agents: list[AgentReasons]
    review: pl.DataFrame
    ranking: Ranking | None
    notes: list[str]
    _run_ids: pl.Series = field(repr=False)  # of all the runs; a row is a position in it
    _members: dict[str, pl.Series] = field(repr=False)  # the rows of each reason and part, by its id
    _traits: dict[str, list[int]] = field(repr=False)  # by the same ids
    _unexplained: pl.Series = field(repr=False)  # rows
    _settings: Settings | None = field(default=None, repr=False, compare=False)  # for masking secrets

    def _repr_html_(self) -> str:
        from tracekit.report import notebook

        return notebook.of_why(self)

    @property
    def runs(self) -> int:
        """The number of runs examined."""
        return sum(agent.runs for agent in self.agents)

    @property
    def failed(self) -> int:
        """The number of runs whose outcome is a failure."""
        return sum(agent.failed for agent in self.agents)

    @property
    def outcomes(self) -> int:
        """The number of runs that have an outcome."""
        return sum(agent.failed + agent.succeeded for agent in self.agents)

    @property
    def unexplained(self) -> list[str]:
        """The ids of the failed runs that show no reason."""
        return self._run_ids.gather(self._unexplained).to_list()

    def run_ids(self, reason: str) -> list[str]:
        """List the runs that show a reason, whatever their outcome.

        Args:
            reason: The id of a reason, or of one of its parts.

        Example:
            why = store.why()
            why.run_ids(why.agents[0].reasons[0].id)
        """
        if reason not in self._members:
            hint = "`tracekit why` prints the ids. Use the same filters with both commands."
            raise TracekitError(f"there is no reason {reason!r}.", hint)
        return self._run_ids.gather(self._rows(reason)).to_list()

    def _rows(self, reason: str) -> pl.Series:
        return self._members[reason].unique().sort()

    def to_dict(self) -> dict[str, Any]:
        """What `tracekit why --json` prints."""
        summary = {"agents": self.agents, "ranking": self.ranking, "notes": self.notes}
        return {**msgspec.to_builtins(summary), "review": self.review.to_dicts()}
