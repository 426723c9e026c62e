"""Tell apart the prompts that one agent sends in turn: the stages of a workflow, a router, a side call for a title."""

from __future__ import annotations

import polars as pl

DENSEST_PROMPT = 1.8  # recorded tokens over estimated ones; beyond it, the text is not all that was sent

col = pl.col


def separated(steps: pl.DataFrame) -> pl.DataFrame:
    """Begin a new `context` at each turn that was sent no earlier reply.

    A later turn goes on with the last context that began with its system prompt, or else with the turn before.
    """
    kind = col("kind")
    is_turn = (kind == "model") & (col("status") != "failed")
    steps = steps.with_row_index("row").with_columns(next_turn=pl.when(is_turn).then("row").backward_fill())
    steps = steps.with_columns(
        asked=pl.when(kind == "user").then("text").sum().over("context", "next_turn"),
    )
    turns = _threads(steps.filter(is_turn))
    steps = steps.join(turns, on="row", how="left", maintain_order="left")
    before, after = (
        col("thread").forward_fill().over("context"),
        col("thread").backward_fill().over("context"),
    )
    # What code fetched before the first turn is already counted, in the prompt that it was pasted into.
    is_pasted = (kind == "tool") & before.is_null() & col("is_whole").backward_fill().over("context")
    goes_ahead = kind.is_in(["user", "history", "model"])
    steps = (
        steps.with_columns(
            is_pasted=is_pasted.fill_null(False),
            thread=pl.when(goes_ahead).then(pl.coalesce(after, before)).otherwise(pl.coalesce(before, after)),
        )
        .filter(~col("is_pasted"), col("thread").is_not_null() | (kind == "model"))
        .with_columns(col("thread").fill_null(col("row")))
    )
    # Tools are recorded for the agent as a whole, but a stage that never calls one may not have been sent them.
    prompt = col("system_hash").drop_nulls().first().over("thread")
    steps = steps.with_columns(
        prompt=prompt, fits_without_tools=col("fits_without_tools").any().over("thread")
    )
    calls = (kind == "tool").any()
    is_toolless = col("fits_without_tools") & calls.over("context") & ~calls.over("owner", "prompt")
    return steps.with_columns(
        context=col("thread"), definitions=pl.when(~is_toolless).then("definitions")
    ).sort("context", "row")


def _threads(turns: pl.DataFrame) -> pl.DataFrame:
    """For each turn, the row at which its context began."""
    given, is_alone = col("input_tokens"), (col("history") == 0).fill_null(False)
    words = col("system").fill_null(0) + col("asked")
    alone = words + col("definitions").fill_null(0)
    # A provider may keep the conversation, so that only the new message is in the trace. The usage tells.
    carried_on = (given + col("output_tokens").fill_null(0)).shift() + col("asked")
    distance = pl.min_horizontal((given - alone).abs(), (given - words).abs())
    is_fresh = ((given < given.shift()) | (distance < (given - carried_on).abs())).fill_null(
        col("system").is_not_null()
    )
    begins = col("context").is_first_distinct() | (is_alone & is_fresh)
    turns = turns.with_columns(began=pl.when(begins).then("row"))
    resumed = pl.when(col("system_hash").is_not_null()).then(
        col("began").forward_fill().over("context", "system_hash")
    )
    return turns.select(
        "row",
        thread=pl.coalesce("began", resumed).forward_fill(),
        is_whole=(is_alone & (given <= DENSEST_PROMPT * alone)).fill_null(False),
        fits_without_tools=col("began").is_not_null() & ((given - words).abs() < (given - alone).abs()),
    )
