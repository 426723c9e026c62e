"""Differences with confidence intervals. SciPy would add 100 MB for two functions, so the tests check against it."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import statistics
from collections.abc import Sequence

import msgspec

ALPHA = 0.05
_NORMAL = statistics.NormalDist()
_POWER_Z = _NORMAL.inv_cdf(1 - ALPHA / 2) + _NORMAL.inv_cdf(0.8)


class Difference(msgspec.Struct):
    """The variant minus the baseline, with a 95% interval where the data allows one."""

    baseline: float
    variant: float
    difference: float
    low: float | None
    high: float | None
    p: float
    units: int  # the tasks or runs that it rests on
    p_adjusted: float = 1.0  # for the number of variants
    is_exact: bool = False  # every task differed alike, so the interval is an exact bound

    @property
    def is_shown(self) -> bool:
        return self.p_adjusted < ALPHA

    def ends(self, is_share: bool) -> tuple[float, float] | None:
        """The interval for display. With few tasks, that of a share can exceed ±100 points and is clipped."""
        if self.low is None or self.high is None:
            return None
        return (max(self.low, -1.0), min(self.high, 1.0)) if is_share else (self.low, self.high)


def t_tails(t: float, df: float) -> float:
    """The two-sided p-value of Student's t."""
    return _beta(df / (df + t * t), df / 2, 0.5)


@functools.lru_cache(maxsize=512)
def t_95(df: float) -> float:
    low, high = 1.9, 13.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if t_tails(middle, df) > ALPHA else (low, middle)
    return high


def _beta(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta(1 - x, b, a)
    fraction, up, down = 1.0, 1.0, 0.0
    for k in range(1, 5000):
        m = k // 2
        term = x * (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) / ((a + k - 1) * (a + k))
        up, down = (1 + term / up) or 1e-300, 1 / ((1 + term * down) or 1e-300)
        fraction *= up * down
        if abs(up * down - 1) < 1e-14:
            break
    logarithm = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)
    return math.exp(logarithm) / (a * fraction)


def _moments(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and the variance of that mean."""
    count, mean = len(values), statistics.fmean(values)
    spread = math.fsum((value - mean) ** 2 for value in values) / max(count - 1, 1)
    return mean, spread / count if spread > 1e-20 * max(mean * mean, 1e-6) else 0.0


def _student(a: float, b: float, variance: float, df: float, units: int) -> Difference:
    error, gap = math.sqrt(variance), b - a
    half, p = t_95(df) * error, t_tails(gap / error, df)
    return Difference(a, b, gap, gap - half, gap + half, p, units, p)


def paired(before: Sequence[float], after: Sequence[float], span: float | None = None) -> Difference:
    """Student's t over per-task differences. `span` is the most by which two values can differ.

    Differences that are all equal would give an interval of no width, which proves nothing. Then an
    exact bound on the share of tasks that could differ otherwise takes its place.
    """
    count, a, b = len(before), statistics.fmean(before), statistics.fmean(after)
    gap, variance = _moments([y - x for x, y in zip(before, after, strict=True)])
    if variance:
        return _student(a, b, variance, count - 1, count)
    p = min(1.0, 2 * 0.5**count) if abs(gap) > 1e-12 else 1.0
    if span is None:
        return Difference(a, b, gap, None, None, p, count, p)
    unseen = 1 - (ALPHA / 2) ** (1 / count)
    low, high = gap - unseen * (span + gap), gap + unseen * (span - gap)
    p = 1.0 if low <= 0 <= high else p
    return Difference(a, b, gap, low, high, p, count, p, True)


def unpaired(before: Sequence[float], after: Sequence[float]) -> Difference:
    """Welch's t."""
    (a, va), (b, vb), units = _moments(before), _moments(after), min(len(before), len(after))
    if units < 2 or not va + vb:
        # Without a spread on each side, only values that do not overlap at all are evidence.
        p = 1.0 if a == b or va + vb else min(1.0, 2 / math.comb(len(before) + len(after), min(units, 100)))
        return Difference(a, b, b - a, None, None, p, units, p)
    df = (va + vb) ** 2 / (va**2 / (len(before) - 1) + vb**2 / (len(after) - 1))
    return _student(a, b, va + vb, df, units)


def unpaired_shares(before: Sequence[float], after: Sequence[float]) -> Difference:
    """Agresti and Caffo's interval, which holds for few runs and for shares near 0 or 1."""
    (x, nx), (y, ny) = (((sum(each) + 1) / (len(each) + 2), len(each) + 2) for each in (before, after))
    error = math.sqrt(x * (1 - x) / nx + y * (1 - y) / ny)
    half, p = _NORMAL.inv_cdf(1 - ALPHA / 2) * error, 2 * _NORMAL.cdf(-abs(y - x) / error)
    a, b = statistics.fmean(before), statistics.fmean(after)
    return Difference(a, b, b - a, y - x - half, y - x + half, p, min(nx, ny) - 2, p)


def holm(values: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false alarm among them stays at the level used."""
    adjusted, floor = [1.0] * len(values), 0.0
    for rank, at in enumerate(sorted(range(len(values)), key=values.__getitem__)):
        floor = adjusted[at] = min(1.0, max(floor, values[at] * (len(values) - rank)))
    return adjusted


def adjust(differences: Sequence[Difference | None]) -> None:
    known = [each for each in differences if each]
    for each, p in zip(known, holm([each.p for each in known]), strict=True):
        each.p_adjusted = p


def units_needed(found: Difference, margin: float) -> int | None:
    """About how many units would show the observed gap, or show it to be within the margin, 4 times in 5."""
    if found.low is None or found.high is None or found.units < 2:
        return None
    gap, half = abs(found.difference), (found.high - found.low) / 2
    if not gap and not margin:
        return None
    if found.is_exact:  # If further tasks go the same way, only the bound has to shrink.
        span = half / (1 - (ALPHA / 2) ** (1 / found.units))
        unseen = min(max(gap / (span + gap), (margin - gap) / span), 0.5)
        needed = math.log(ALPHA / 2) / math.log1p(-unseen)
    else:
        deviation = half / t_95(found.units - 1) * math.sqrt(found.units)
        needed = (_POWER_Z * deviation / max(gap, margin - gap)) ** 2
    return max(math.ceil(needed), found.units + 1)


def pass_hat(successes: int, trials: int, k: int) -> float:
    """The chance that k tries all succeed."""
    return math.comb(successes, k) / math.comb(trials, k)


def pass_hats(successes: int, trials: int) -> list[float]:
    """`pass_hat` for each k from 1 to the number of trials."""
    return list(
        itertools.accumulate((max(successes - k, 0) / (trials - k) for k in range(trials)), operator.mul)
    )


def pass_at(successes: int, trials: int, k: float) -> float:
    """The chance that one of k tries succeeds, interpolated for a fractional k.

    Past the number of trials it is an upper bound, since each further try adds less than the one before.
    That is not capped at 1, because capping each task would pull the mean under the truth.
    """
    whole = min(int(k), trials - 1)
    low, high = (1 - pass_hat(trials - successes, trials, tries) for tries in (whole, whole + 1))
    return low + (k - whole) * (high - low)
