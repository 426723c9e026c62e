"""What a token cost each time that it was sent, and what it would have cost with prompt caching."""

from __future__ import annotations

from datetime import timedelta

import polars as pl

from tracekit.core.config import Price
from tracekit.derive.cost import listed_or_own_rates

# The terms that the large providers share: the shortest prompt that is cached, and for how long.
CACHED_FROM, CACHED_FOR = 1024, timedelta(minutes=5)
# Some models of these families cache only longer prompts.
_LONGER_FOR, _LONGER_FROM = "(?i)haiku|opus|gemini", 4096
_RATES = ("rate_input", "rate_output", "rate_read", "rate_write")

col = pl.col


def priced(turns: pl.DataFrame, prices: dict[str, Price]) -> pl.DataFrame:
    """Add `input_cost`, the prices of an old token and of a new one, and how often and at what price one is resent.

    Rates only divide a turn's own cost, so a cost that the source states, or a batch discount, carries through.
    """
    turns = turns.join(_rates(turns, prices), on="name", how="left", maintain_order="left")
    read, written = (col(name).fill_null(0) for name in ("cache_read_tokens", "cache_write_tokens"))
    uncached = (col("input") - read).clip(0)
    uncached_cost = (uncached - written).clip(0) * col("rate_input") + written * col("rate_write")
    listed = uncached_cost + read * col("rate_read")
    turns = turns.with_columns(
        paid=(col("cost_usd") / (listed + col("output_tokens") * col("rate_output"))).fill_nan(0)
    ).with_columns(paid=pl.when(col("paid").is_finite()).then("paid"))
    # A cache holds the start of a prompt, so the newest tokens are the ones that pay in full.
    full_price = pl.min_horizontal("added", uncached)
    new_cost = (uncached_cost * full_price / uncached).fill_nan(0) + (col("added") - full_price) * col(
        "rate_read"
    )
    old = col("input") - col("added")
    turns = turns.with_columns(
        input_cost=listed * col("paid"),
        new_price=(new_cost / col("added") * col("paid")).fill_nan(0).fill_null(0),
        old_price=pl.when(old > 1e-6).then((listed - new_cost) / old * col("paid")).fill_null(0),
    )
    for part in ("words", "results"):
        kept = turns[f"kept_{part}"].cast(pl.Float64)
        turns = turns.with_columns(
            (1 + _later(kept, pl.ones(turns.height, eager=True))).alias(f"{part}_sent"),
            _later(kept, turns["old_price"]).alias(f"{part}_resend_price"),
        )
    return turns


def _rates(turns: pl.DataFrame, prices: dict[str, Price]) -> pl.DataFrame:
    models = (
        turns.drop_nulls(["name", "cost_usd"]).group_by("name").agg(col("started_at").max().dt.epoch("ns"))
    )
    found = ((model, listed_or_own_rates(model, None, when, 0, prices)) for model, when in models.iter_rows())
    rows = [(model, r.input, r.output, r.cache_read, r.cache_write) for model, r in found if r]
    return pl.DataFrame(rows, {"name": pl.String} | dict.fromkeys(_RATES, pl.Float64), orient="row")


def _later(kept: pl.Series, values: pl.Series) -> pl.Series:
    """For each turn, the sum of the later turns' values, each times the share that is kept until then.

    This is total[t] = kept[t+1] * (values[t+1] + total[t+1]), with the reach doubled on each pass.
    """
    reach = kept.shift(-1, fill_value=0)
    total = reach * values.shift(-1, fill_value=0)
    step = 1
    while (reach != 0).any():
        total += reach * total.shift(-step, fill_value=0)
        reach *= reach.shift(-step, fill_value=0)
        step *= 2
    return total


def with_caching(turns: pl.DataFrame) -> pl.DataFrame:
    """Add the tokens that a cache could have held (`repeated`), whether it `missed` them, and the `cache_saving`."""
    is_soon = (col("started_at") - col("started_at").shift() <= CACHED_FOR).fill_null(True)
    is_same = pl.all_horizontal(col("agent", "name").eq_missing(col("agent", "name").shift()))
    # Without text, only a tool's result shows that a longer input carries on from the one before.
    is_known = col("has_content") | (col("unsized") > col("unsized_users"))
    turns = turns.with_columns(goes_on=(col("kept") > 0.999) & is_soon & is_same & is_known)
    prefix = ("agent", "name", "system_hash", "catalogue")
    # Calls that start together cannot read what the first of them has yet to write.
    ended = col("started_at") + pl.duration(
        microseconds=(col("duration_ms").fill_null(0) * 1000).cast(pl.Int64)
    )
    was_seen = (
        (col("started_at").diff() <= CACHED_FOR) & (ended.cum_min().shift() <= col("started_at"))
    ).over(prefix, order_by="started_at")
    shortest = pl.when(col("name").str.contains(_LONGER_FOR)).then(_LONGER_FROM).otherwise(CACHED_FROM)
    repeated = (
        pl.when("goes_on")
        .then(pl.min_horizontal(col("input").shift(), "input"))
        .when(was_seen)
        .then(col("system") + col("definitions"))
    )
    is_offered = col("rate_read") < col("rate_input")
    turns = turns.with_columns(
        repeated=pl.when((repeated >= shortest) & is_offered).then(repeated).otherwise(0)
    )
    read, written = (col(name).fill_null(0) for name in ("cache_read_tokens", "cache_write_tokens"))
    is_read_next = (col("goes_on") & (col("repeated") > 0)).shift(-1, fill_value=False)
    rate_of_rest = pl.when(is_read_next).then("rate_write").otherwise("rate_input")
    ideal = col("repeated") * col("rate_read") + (col("input") - col("repeated")) * rate_of_rest
    missed = read < col("repeated") / 2
    return turns.with_columns(
        missed=missed,
        cache_saving=pl.when(missed | (read + written == 0)).then(col("input_cost") - ideal * col("paid")),
        prefix_changed=col("goes_on")
        & pl.any_horizontal(col("system_hash", "catalogue") != col("system_hash", "catalogue").shift()),
    )
