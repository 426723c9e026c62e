"""Test whether a rate or a mean changed between two periods. The runs of a conversation form one cluster."""

from __future__ import annotations

import math
from dataclasses import dataclass

import polars as pl

from tracekit.compare import stats

_FEWEST_CLUSTERS = 10
_FEWEST_EVENTS = 4
# A share must move by half a point and a fifth of itself, or by five points. A mean must move by a fifth.
_POINTS, _RELATIVE, _MANY_POINTS = 0.005, 0.2, 0.05


@dataclass(frozen=True)
class Shift:
    before: float
    now: float
    runs_before: int
    runs_now: int
    p: float | None  # None where there is too little to test
    is_large: bool

    @property
    def may_be_sound(self) -> bool:
        """Whether `sound` could pass it, whatever else was tested."""
        return self.is_large and self.p is not None and self.p < stats.ALPHA


def measure(rows: pl.DataFrame, is_share: bool) -> Shift | None:
    """Rows have a `value`, a `cluster` and `is_now`."""
    value = pl.col("value")
    clipped = value if is_share else value.clip(upper_bound=value.quantile(0.99, "higher"))
    clusters = rows.select(
        "is_now", "value", pl.col("cluster").hash(), clipped=clipped, n=pl.lit(1, pl.UInt32)
    )
    if clusters["cluster"].n_unique() < clusters.height:  # Grouping takes 400 bytes for each cluster.
        clusters = clusters.group_by("is_now", "cluster").sum()
    centre = pl.col("clipped").sum() / pl.col("n").sum()
    sides = (
        clusters.group_by("is_now")
        .agg(
            pl.col("n").sum(),
            value.sum(),
            centre=centre,
            clusters=pl.len(),
            squares=((pl.col("clipped") - centre * pl.col("n")) ** 2).sum(),
        )
        .sort("is_now")
        .to_dicts()
    )
    if len(sides) < 2:
        return None
    a, b = sides
    before, now = a["value"] / a["n"], b["value"] / b["n"]
    gap, p = abs(now - before), None
    if min(a["clusters"], b["clusters"]) >= _FEWEST_CLUSTERS:
        p = _of_shares(a, b) if is_share else _of_means(a, b)
    is_large = gap > 0 and gap >= _RELATIVE * before
    if is_share:
        is_large = gap >= _MANY_POINTS or (gap >= _POINTS and is_large)
    return Shift(before, now, a["n"], b["n"], p, is_large)


def _of_shares(a: dict[str, float], b: dict[str, float]) -> float | None:
    """Fisher's exact test, on counts shrunk by the design effect (after Rao and Scott)."""
    hits, runs = a["value"] + b["value"], a["n"] + b["n"]
    if min(hits, runs - hits) < _FEWEST_EVENTS:
        return None
    independent = sum(side["value"] * (1 - side["centre"]) for side in (a, b))
    effect = (
        (a["squares"] + b["squares"]) / independent if independent else runs / (a["clusters"] + b["clusters"])
    )
    return fisher(*(round(side[key] / max(effect, 1)) for side in (a, b) for key in ("value", "n")))


def fisher(hits_a: int, runs_a: int, hits_b: int, runs_b: int) -> float:
    """The two-sided p-value of Fisher's exact test, as twice the smaller tail."""

    def ways(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    hits = hits_a + hits_b
    is_low = hits_b * runs_a < hits_a * runs_b
    tail = range(hits_b, max(hits - runs_a, 0) - 1, -1) if is_low else range(hits_b, min(hits, runs_b) + 1)
    every, total = ways(runs_a + runs_b, hits), 0.0
    for k in tail:
        chance = math.exp(ways(runs_b, k) + ways(runs_a, hits - k) - every)
        total += chance
        if chance <= total * 1e-12:
            break
    return min(2 * total, 1.0)


def _of_means(a: dict[str, float], b: dict[str, float]) -> float:
    """Student's t with cluster-robust errors. Skewed costs make a small sample look steadier than it is, so
    the variance is the larger of the pooled one and the separate one."""
    separate = sum(s["squares"] / s["n"] ** 2 * s["clusters"] / (s["clusters"] - 1) for s in (a, b))
    pooled = (a["squares"] + b["squares"]) / (a["n"] * b["n"])
    variance, gap = max(separate, pooled), b["centre"] - a["centre"]
    if variance <= 1e-24:
        return float(abs(gap) < 1e-12)
    return stats.t_tails(gap / math.sqrt(variance), min(a["clusters"], b["clusters"]) - 1)


def sound(shifts: list[Shift]) -> list[bool]:
    """Which shifts are large, and hold after Holm's correction for all that were tested."""
    tested = [at for at, shift in enumerate(shifts) if shift.p is not None]
    adjusted = dict(zip(tested, stats.holm([shifts[at].p or 0.0 for at in tested]), strict=True))
    return [shift.is_large and adjusted.get(at, 1) < stats.ALPHA for at, shift in enumerate(shifts)]
