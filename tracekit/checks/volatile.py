"""Text that differs between two results of the same call although nothing has changed."""

from __future__ import annotations

import polars as pl

_VOLATILE = "|".join(
    (
        r"\b(?:\d+m)?\d+(?:\.\d+)? ?(?:[mnµ]?s|secs?|(?:milli)?seconds?)\b",  # timings
        r"\b\d\d?:\d\d:\d\d(?:[.,]\d+)?|T\d\d:\d\d:\d\d(?:[.,]\d+)?",  # clock times
        r'(?:elapsed|duration|took|latency|timestamp|time_ms)[a-z_]*"?[:= ]+[\d.]+',
        r"\b0x[0-9a-f]{8,}|/tmp/(?:tmp|pytest-)[\w-]+",  # memory addresses, temporary names
        r'\b(?:request|trace|correlation|chunk)[_ -]?id"?[:= ]+"?[\w-]+',
        r"\b(?:iteration|attempt|pid)[ :=#]{0,2}\d+",
    )
).replace(r"\b", r"(?-u:\b)")
_MEASURES_TIME = (
    r"(?i)(?:^|[^a-z])(?:bench|timeit|perf[^o]|latency|ping[^a-z]|speed|clock|(?:current|get).?time)"
)


def steady(result: pl.Expr) -> pl.Expr:
    """A call's result without timings, counters and the like, unless the call is there to measure time.

    Only runs that repeat a call are searched, so compare these within a run.
    """
    has_repeats = pl.struct("run_id", "name", pl.col("arguments").hash()).is_duplicated().any().over("run_id")
    call = pl.concat_str("name", pl.col("arguments").str.head(200), separator=" ")
    searched = pl.when(has_repeats & ~call.str.contains(_MEASURES_TIME)).then(result)
    return pl.coalesce(searched.str.replace_all(f"(?i){_VOLATILE}", "…"), result)
