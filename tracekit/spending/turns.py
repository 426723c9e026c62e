"""Split each turn's input tokens into the prefix, what is new, and what is sent again.

Text sizes are rough, since models count tokens differently. So they only share out what recorded usage gives: the
first turn's input, and then the growth of the input from one turn to the next.
"""

from __future__ import annotations

import polars as pl

from tracekit.spending.contexts import DENSEST_PROMPT, separated

_FRAME = 4  # the tokens around a message or a call
# Bounds on recorded tokens over estimated ones. Beyond them, the text is not what was sent, or not all of it.
_SPARSEST, _DENSEST_RESULT = 0.5, 2.5

col = pl.col
_IS_FIRST = col("context").is_first_distinct()


def split(steps: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The turns, and the tool results with the `turn` that first read each and its size in `tokens`.

    A turn's `input` is its prefix (`system`, `definitions`, `hidden`), what is new in it (`user`, `reply`, `results`,
    `surplus`), and the share `kept` of all that the turn before had beyond its prefix: `kept_words` of the user
    messages and replies, and `kept_results` of the rest.
    """
    steps = _numbered(separated(steps))
    turns = _prefix(_turns(steps))
    turns = _kept(_share_out(_growth(turns)))
    results = steps.filter(col("kind").is_in(["tool", "history"]), col("status") != "requested").join(
        turns.select("turn", "scale", "per_unsized"), on="turn"
    )
    tokens = ((col("result") + _FRAME) * col("scale")).fill_null(col("per_unsized"))
    # Without their text, the results of different tools that one turn reads cannot be told apart.
    is_unsized = col("result").is_null()
    is_mixed = is_unsized & (col("name").filter(is_unsized).n_unique().over("turn") > 1)
    tool = pl.when(~is_mixed).then(col("name").fill_null(""))
    return turns, results.select("turn", "run_id", tool=tool, tokens=tokens)


def _numbered(steps: pl.DataFrame) -> pl.DataFrame:
    """Give each turn a number, `own`, and each step the number of the `turn` that first reads it."""
    is_model, has_usage = col("kind") == "model", col("input_tokens").fill_null(0) > 0
    steps = steps.with_columns(from_usage=has_usage.any().over("context"))
    is_turn = is_model & pl.when("from_usage").then(has_usage).otherwise(
        col("has_content") & (col("status") != "failed")
    )
    steps = steps.with_columns(
        own=pl.when(is_turn).then(is_turn.cum_sum() - 1),
        turn=is_turn.cum_sum(),
        turns_before=is_turn.cum_sum().over("context"),
    )
    steps = steps.with_columns(
        col("system", "system_hash").forward_fill().over("context"),
        turn=pl.when(col("turns_before") < col("turns_before").max().over("context")).then("turn"),
    )
    # Calls from before a run are new only where the context does not hold the earlier run.
    return steps.filter((col("kind") != "history") | (col("turns_before") == 0))


def _turns(steps: pl.DataFrame) -> pl.DataFrame:
    """One row per turn, with the estimated sizes of what is new in it."""
    kind = col("kind")
    is_call = kind.is_in(["tool", "history"])
    has_result = is_call & (col("status") != "requested")
    is_read = has_result | (kind == "user")
    size = pl.when(has_result).then("result").otherwise("text") + _FRAME
    said = (
        pl.when(is_call).then(col("arguments") + 2 * _FRAME).when(kind == "model").then(col("text") + _FRAME)
    )
    news = (
        steps.drop_nulls("turn")
        .select(
            "turn",
            said=said,
            words=pl.when(~is_call).then("text"),
            written=col("output_tokens") - col("reasoning_tokens").fill_null(0),
            user=pl.when(kind == "user").then(size),
            results=pl.when(has_result).then(size),
            unsized_users=(kind == "user") & size.is_null(),
            unsized=is_read & size.is_null(),
        )
        .group_by("turn")
        .sum()
    )
    turns = steps.drop_nulls("own").drop("turn", "text", "arguments", "result").rename({"own": "turn"})
    is_plausible = ~col("has_content") | (col("written") <= _DENSEST_RESULT * col("said"))
    return (
        turns.join(news, on="turn", how="left", maintain_order="left")
        .with_columns(col(news.columns[1:]).fill_null(0), is_first=_IS_FIRST)
        .with_columns(
            reply=pl.when(is_plausible).then(pl.max_horizontal("said", "written")).otherwise("said")
            + pl.when("is_first").then("history").fill_null(0),
            lacks_definitions=col("definitions").is_null() & (col("results") > 0).any().over("context"),
        )
        .with_columns(
            col("system", "definitions").fill_null(0), new=col("reply") + col("user") + col("results")
        )
    )


def _prefix(turns: pl.DataFrame) -> pl.DataFrame:
    """Fit the system prompt and tool definitions to the first turn's usage. What they cannot be is `hidden`."""
    prefix = col("system") + col("definitions")
    turns = turns.with_columns(prefix_text=prefix, from_text=prefix + col("new").cum_sum().over("context"))
    turns = turns.with_columns(
        input=pl.when("from_usage").then("input_tokens").otherwise("from_text").cast(pl.Float64)
    )
    ratio = (col("input") / col("from_text")).fill_nan(1)
    is_whole = (ratio <= DENSEST_PROMPT) & ~col("lacks_definitions") & (col("system") > 0)
    fit = pl.when(is_whole | (ratio < 1)).then(ratio).otherwise(1)
    turns = turns.with_columns(fit=pl.when("is_first").then(fit).forward_fill())
    hidden = (col("input") - col("fit") * col("from_text")).clip(0)
    turns = turns.with_columns(
        col("system", "definitions") * col("fit"), hidden=pl.when("is_first").then(hidden).forward_fill()
    )
    # A later call may have a smaller prompt of its own.
    shrink = (col("input") / (prefix + col("hidden"))).fill_nan(1).clip(upper_bound=1)
    turns = turns.with_columns(col("system", "definitions", "hidden") * shrink)
    return turns.with_columns(messages=(col("input") - prefix - col("hidden")).clip(0))


def _growth(turns: pl.DataFrame) -> pl.DataFrame:
    """How many tokens were `added`, and what share of the earlier messages was `kept`."""
    before = pl.when("is_first").then(0).otherwise(col("messages").shift())
    growth = col("messages") - before
    # Too little growth: old messages were dropped. Or, if the new ones would not fit even then, those were cut.
    was_trimmed = (growth < _SPARSEST * col("new")) & (
        (growth <= 0) | (_SPARSEST * col("new") <= col("messages"))
    )
    turns = turns.with_columns(
        added=pl.when(was_trimmed)
        .then(pl.min_horizontal(col("new") * col("fit"), "messages"))
        .otherwise(growth)
    )
    kept = ((col("messages") - col("added")) / before).fill_nan(1).clip(0, 1)
    return turns.with_columns(kept=pl.when("is_first").then(0).otherwise(kept))


def _share_out(turns: pl.DataFrame) -> pl.DataFrame:
    """Share the added tokens among the reply, user messages and results. What none can be is `surplus`."""
    sized = col("user") + col("results")
    least = col("reply") * (col("added") / col("new")).fill_nan(0).clip(upper_bound=1)
    # Output far beyond the reply's text may be reasoning that is not sent back. It counts where there is room.
    room = col("added") - sized * col("fit")
    as_written = pl.when(room >= col("written") / 2).then(pl.min_horizontal("written", room))
    turns = turns.with_columns(reply=pl.max_horizontal(least, as_written))
    rest = (col("added") - col("reply")).clip(0)
    most = pl.when(col("unsized") > 0).then(1).otherwise(_DENSEST_RESULT)
    turns = turns.with_columns(
        scale=pl.when(sized > 0).then(pl.min_horizontal(rest / sized, most)).otherwise(0)
    )
    left = (rest - sized * col("scale")).clip(0)
    turns = turns.with_columns(
        per_unsized=pl.when(col("unsized") > 0).then(left / col("unsized")).otherwise(0),
        surplus=pl.when(col("unsized") > 0).then(0).otherwise(left),
    )
    return turns.with_columns(user=col("user") * col("scale") + col("unsized_users") * col("per_unsized"))


def _kept(turns: pl.DataFrame) -> pl.DataFrame:
    """Where the input shrank but still held all that was said, it was tool results that were cleared."""

    def before(sizes: pl.Expr) -> pl.Expr:
        return sizes.cum_sum().shift(fill_value=0).over("context")

    old = col("messages") - col("added")
    turns = turns.with_columns(talk=before(col("user") + col("reply")), words=before(col("words")))
    holds_words = (col("history") >= 0.9 * col("words")).fill_null(False) & (col("talk") <= old * 1.001)
    turns = turns.with_columns(
        clears=(col("is_first") | (col("kept") > 0.999) | holds_words).all().over("context")
    )
    of_results = ((old - col("talk")) / (col("messages").shift() - col("talk"))).fill_nan(1).clip(0, 1)
    was_cleared = col("clears") & ~col("is_first") & (col("kept") <= 0.999)
    return turns.with_columns(
        kept_words=pl.when(was_cleared).then(1).otherwise("kept"),
        kept_results=pl.when(was_cleared).then(of_results).otherwise("kept"),
    )
