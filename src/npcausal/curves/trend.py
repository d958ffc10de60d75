"""What the outcome regression missed along the direction that the dose's weights must balance.

Weights that are bounded or smoothed leave the predicted dose α(X) out of balance, most of all at
extreme doses, and an error of μ that varies with α then biases the curve to first order. So the
residuals are regressed on α around each dose, and the fit is added to μ.
"""

import numpy as np

from npcausal._typing import FloatArray
from npcausal.crossfit.light_ridge import left_out_groups
from npcausal.curves.bins import Bins, kernel
from npcausal.data.sample import Sample

# The bandwidth on the dose's normal score is this times n^(−1/5): wide, so that it adds no noise.
_WIDTH = 2.0
# A ridge of this many rows takes the fit to zero where there are hardly any.
_RIDGE_ROWS = 2.0


def standardised(predicted: FloatArray, sample: Sample) -> FloatArray:
    """α with mean zero and variance one, or zero if it varies by rounding alone."""
    centred = predicted - np.average(predicted, weights=sample.weights)
    spread = np.sqrt(np.average(centred**2, weights=sample.weights))
    return centred / spread if spread > 1e-8 else np.zeros(len(sample))


def residual_trend(
    residual: FloatArray, alpha: FloatArray, score: FloatArray, weight: FloatArray, sample: Sample
) -> tuple[FloatArray, FloatArray]:
    """The level and slope of the weighted residuals in `alpha`, near each row's normal `score`.

    A row's own group is left out, or a heavy row would shrink its residual and so the variance.
    """
    bins = Bins.of(score, sample.weights / sample.weights.mean())
    near = kernel((bins.centres - bins.centres[:, None]) / (_WIDTH * len(sample) ** -0.2))
    products = weight * np.array([alpha**0, alpha, alpha**2, residual, alpha * residual])
    sums = np.empty_like(products)
    for rows in left_out_groups(sample.units):
        others = products.copy()
        others[:, rows] = 0
        sums[:, rows] = [bins.at_rows(near @ bins.totals(each), score[rows]) for each in others]
    s0, s1, s2, t0, t1 = sums
    s0, s2 = s0 + _RIDGE_ROWS, s2 + _RIDGE_ROWS
    determinant = s0 * s2 - s1 * s1
    return (s2 * t0 - s1 * t1) / determinant, (s0 * t1 - s1 * t0) / determinant
