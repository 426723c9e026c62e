"""Checks on what agents say to each other, which need no tool log."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import polars as pl
from msgspec import Meta

from tracekit.checks.facts import CONTENT, Facts
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.results import Finding, Outcome
from tracekit.core.formatting import clip
from tracekit.privacy.dropping import DROPPED


@check("repeated-message", mast="1.3", facts=Facts(role="loop", needs=(CONTENT,)))
def repeated_message(
    data: Runs, *, times: Annotated[int, Meta(ge=2)] = 3, min_length: Annotated[int, Meta(ge=1)] = 60
) -> Iterator[Outcome]:
    """An agent in a team says the same thing again and again.

    It sends one message word for word three times, calling no tool, with no word from a person between.

    Why it matters: the others did not act on it, or it did not take in their answers, and all re-read it.
    False alarms: a fixed status line longer than `min_length`.
    What to do: Keep a list of what was tried outside the chat, and stop or replan when a step comes up again.
    """
    steps = data.steps.join(
        data.runs.filter(pl.col("agents") > 1), on="run_id", how="semi", maintain_order="left"
    )
    is_person = (pl.col("kind") == "user") & pl.col("name").is_null()
    said = (
        steps.with_columns(request=is_person.cum_sum())
        .filter(
            pl.col("text").str.len_chars() >= min_length,
            ~pl.col("text").str.contains(DROPPED, literal=True),
            kind="model",
        )
        .join(data.calls, on=["run_id", "turn"], how="anti", maintain_order="left")
    )
    repeats = said.group_by("run_id", "request", "agent", "text", maintain_order=True).agg("turn", "step")
    for row in repeats.filter(pl.col("turn").list.len() >= times).iter_rows(named=True):
        yield Finding(
            message=f'{row["agent"]} sent the same message {len(row["turn"])} times: "{clip(row["text"], 100)}".',
            run_id=row["run_id"],
            agent=row["agent"],
            turns=row["turn"][1:],
            steps=row["step"][1:],
            wasted_turns=row["turn"][1:],
            evidence={"times": len(row["turn"]), "first_turn": row["turn"][0]},
        )
