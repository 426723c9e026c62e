"""Logistic regression with an L2 penalty, on sparse features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_NEWTON_STEPS, _INNER_STEPS, _TOLERANCE = 8, 15, 1e-2


@dataclass(frozen=True)
class Features:
    """A matrix as its entries that are not zero."""

    rows: NDArray[Any]
    columns: NDArray[Any]
    values: Floats
    height: int
    width: int

    def times(self, weights: Floats) -> Floats:
        return np.bincount(self.rows, self.values * weights[self.columns], self.height).astype(float)

    def transposed_times(self, by_row: Floats) -> Floats:
        return np.bincount(self.columns, self.values * by_row[self.rows], self.width).astype(float)


def probability(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def fit(features: Features, failed: Floats, counts: Floats, start: Floats, penalty: Floats) -> Floats:
    """Weights that stay near `start` unless the outcomes say otherwise. Newton's method, by conjugate gradients.

    `counts` says how much each row counts.
    """
    squared = Features(features.rows, features.columns, features.values**2, features.height, features.width)

    def loss(weights: Floats) -> float:
        odds = features.times(weights)
        return float(counts @ (np.logaddexp(0, odds) - failed * odds) + penalty @ (weights - start) ** 2 / 2)

    weights, current = start, loss(start)
    for _ in range(_NEWTON_STEPS):
        risk = probability(features.times(weights))
        curvature = counts * risk * (1 - risk)
        residual = features.transposed_times(counts * (failed - risk)) - penalty * (weights - start)
        scale = 1 / (squared.transposed_times(curvature) + penalty)
        step, direction = np.zeros_like(weights), scale * residual
        size = first_size = float(residual @ direction)
        if size < _TOLERANCE:
            break
        for _ in range(_INNER_STEPS):
            pushed = features.transposed_times(curvature * features.times(direction)) + penalty * direction
            length = size / float(direction @ pushed)
            step, residual = step + length * direction, residual - length * pushed
            previous, size = size, float(residual @ (scale * residual))
            if size < _TOLERANCE * first_size:
                break
            direction = scale * residual + size / previous * direction
        while (reached := loss(weights + step)) > current + 1e-9:  # A full step can overshoot.
            step = step / 2
        weights, current = weights + step, reached
    return weights


def auc(risks: Floats, failed: NDArray[np.bool_]) -> float:
    """The chance that a failed run has a higher risk than a successful one. Ties count half."""
    good, bad = np.sort(risks[~failed]), risks[failed]
    below = np.searchsorted(good, bad, "left") + np.searchsorted(good, bad, "right")
    return float(below.sum() / (2 * len(good) * len(bad)))
