"""Small statistics that several layers share."""

from __future__ import annotations

import math

Z95 = 1.959963984540054


def wilson(hits: float, count: float) -> tuple[float, float]:
    """The 95% Wilson interval of a share."""
    if not count:
        return 0.0, 1.0
    share, spread = hits / count, Z95**2 / count
    half = Z95 * math.sqrt(share * (1 - share) / count + spread / (4 * count))
    low, high = ((share + spread / 2 + sign * half) / (1 + spread) for sign in (-1, 1))
    return low if hits else 0.0, high if hits < count else 1.0


def rounded_up(value: float) -> int:
    """Round up to two significant figures."""
    whole = math.ceil(value - 1e-9)
    size = 10 ** max(len(str(whole)) - 2, 0)
    return int(-(-whole // size) * size)
