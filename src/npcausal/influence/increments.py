"""A grid of odds multipliers, a few of which stand for all in the outcome regressions.

The regressions' targets are built from logistic curves in log δ, so a polynomial through a few
increments gives the others. Scores use each increment itself, and their mean is right for any
regression when the propensities are: interpolating can cost only a little precision.
"""

import math
from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray, IntArray

_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Increments:
    values: FloatArray  # distinct and positive
    labels: tuple[str, ...]
    fitted: IntArray  # the positions of those that get a regression
    lagrange: FloatArray  # fitted × all

    @classmethod
    def of(cls, values: FloatArray) -> Increments:
        logs = np.log(values)
        fitted = _spread_points(logs)
        lagrange = np.ones((len(fitted), len(logs)))
        for row, node in zip(lagrange, logs[fitted], strict=True):
            for other in logs[fitted]:
                row *= 1 if other == node else (logs - other) / (node - other)
        return cls(values, _distinct_labels(values), fitted, lagrange)

    def interpolate(self, at_fitted: FloatArray) -> FloatArray:
        """From a column per fitted increment to one per increment. One column serves all."""
        if at_fitted.shape[1] == 1:
            return at_fitted
        # Measured from the first column, a large offset is not amplified with the rounding.
        return at_fitted[:, :1] + (at_fitted - at_fitted[:, :1]) @ self.lagrange


def _spread_points(logs: FloatArray) -> IntArray:
    """Leja points: each as far as can be from those before, which keeps interpolation stable."""
    if len(logs) <= 2:
        return np.arange(len(logs))
    # A logistic curve has poles at ±iπ, which set how fast polynomials converge to it.
    rate = math.asinh(2 * math.pi / np.ptp(logs))
    count = min(len(logs), 1 + math.ceil(-math.log(_TOLERANCE) / rate))
    chosen, distance = [int(np.argmin(logs))], np.ones(len(logs))
    while len(chosen) < count:
        distance *= np.abs(logs - logs[chosen[-1]])
        distance /= distance.max()
        chosen.append(int(np.argmax(distance)))
    return np.sort(chosen)


def _distinct_labels(values: FloatArray) -> tuple[str, ...]:
    """The values to four significant digits, or as many as tell them apart."""
    candidates = (tuple(f"{value:.{digits}g}" for value in values) for digits in range(4, 18))
    return next(labels for labels in candidates if len(set(labels)) == len(labels))
