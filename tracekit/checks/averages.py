"""The one definition of the median and of a percentile. They match SQL's `median` and `quantile_disc`."""

from __future__ import annotations

from typing import Final

import polars as pl

NEAREST_RANK: Final = "equiprobable"  # for `quantile` in an expression


def median(values: pl.Series) -> float:
    """The middle value, or the mean of the middle two; 0 if there are no values."""
    middle = values.cast(pl.Float64).quantile(0.5, "midpoint") or 0.0
    return int(middle) if middle.is_integer() else middle


def percentile(values: pl.Series, share: float) -> float | None:
    """The smallest value that `share` of the values do not exceed."""
    return values.quantile(share, NEAREST_RANK)
