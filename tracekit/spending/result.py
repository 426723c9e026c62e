"""The answer to "where does the money go"."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
import polars as pl
from msgspec import Meta

from tracekit.core.config import Settings

PartKind = Literal[
    "system_prompt", "tool_definitions", "tool_results", "user_messages", "history", "not_recorded"
]


class Spend(msgspec.Struct, kw_only=True):
    """What a group of runs cost. Where there are `unpriced_runs`, each cost is a lower bound."""

    key: Annotated[
        str | None, Meta(description="The group's value. Null for runs without one, and in the total.")
    ]
    runs: int
    unpriced_runs: Annotated[int, Meta(description="Runs with no cost, or with that of only some turns.")]
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cost_per_run: Annotated[float | None, Meta(description="The mean of the runs that have a cost.")]
    succeeded: int
    failed: int
    cost_per_success: Annotated[
        float | None, Meta(description="The cost of the priced runs with an outcome, over their successes.")
    ]
    failed_cost_usd: Annotated[float | None, Meta(description="The cost of the runs that failed their task.")]


class InputPart(msgspec.Struct, kw_only=True):
    """An estimate of how much of the input was one kind of text, counted each time that it was sent."""

    kind: PartKind
    tool: Annotated[
        str | None, Meta(description="For tool results, the tool. Null where several cannot be told apart.")
    ] = None
    tokens: int
    share: float
    cost_usd: float | None
    results: Annotated[int | None, Meta(description="For tool results, how many reached a model.")] = None
    tokens_each: Annotated[int | None, Meta(description="For tool results, their mean size.")] = None
    times_sent: Annotated[float | None, Meta(description="For tool results, how often a token was sent.")] = (
        None
    )


class UnusedTool(msgspec.Struct):
    """A tool that was offered and never called, with an estimate of what its definition took."""

    tool: str
    tokens: int
    cost_usd: float | None


class AgentInput(msgspec.Struct, kw_only=True):
    """What one agent's input consisted of. It includes agents that it handed over to, and not its sub-agents."""

    agent: str
    runs: int
    turns: int
    input_tokens: int
    input_cost_usd: float | None
    from_usage: Annotated[
        bool,
        Meta(description="Whether the parts add up to recorded usage. If not, they come from text alone."),
    ]
    text_share: Annotated[
        float | None,
        Meta(
            description="The recorded text, at four bytes a token, as a share of the recorded input tokens."
        ),
    ]
    cached_share: Annotated[
        float | None, Meta(description="The share of the input that was read from a cache.")
    ]
    parts: list[InputPart]
    unused_tools: list[UnusedTool]


class Saving(msgspec.Struct, kw_only=True):
    """A change, and an estimate of what it would have saved on these runs. Savings overlap: do not add them."""

    kind: Literal["trim-result", "remove-tools", "use-cache", "cache-missed"]
    agent: str
    tool: str | None = None
    title: str
    evidence: str
    advice: str
    tokens: Annotated[int | None, Meta(description="Null where tokens would get cheaper and not fewer.")]
    cost_usd: float | None
    example_run_id: str | None = None


@dataclass(frozen=True)
class Cost:
    """Where the money goes. Get one from `Store.cost`.

    Args:
        by: The key that the runs are grouped by.
        total: The spend of all the runs: `runs`, `cost_usd`, `cost_per_success`, `failed_cost_usd` and more.
        groups: The same for each value of the key, one per row.
        inputs: For each agent, an estimate of what its input tokens consisted of.
        savings: What to change, with an estimate of what that would have saved, largest first.
        notes: What these runs cannot tell.

    Example:
        cost = store.cost(by="user")
        print(cost.total.cost_usd, cost.groups.head(3))
        for saving in cost.savings:
            print(saving.title, saving.cost_usd)
    """

    by: str
    total: Spend
    groups: pl.DataFrame
    inputs: list[AgentInput]
    savings: list[Saving]
    notes: list[str]
    _settings: Settings | None = field(default=None, repr=False, compare=False)  # for masking secrets

    def _repr_html_(self) -> str:
        from tracekit.report import notebook

        return notebook.of_cost(self)

    def to_dict(self) -> dict[str, Any]:
        """What `tracekit cost --json` prints."""
        rest = {"inputs": self.inputs, "savings": self.savings, "notes": self.notes}
        return dict(
            msgspec.to_builtins({"by": self.by, "total": self.total, "groups": self.groups.to_dicts()} | rest)
        )
