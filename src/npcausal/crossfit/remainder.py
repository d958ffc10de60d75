"""Estimate the error of a learned probability, so that a score can take away its remainder."""

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.correction import correction_basis, second_order_terms
from npcausal.data.sample import Sample


def probability_error(
    events: IntArray, by_fold: FloatArray, folds: IntArray, sample: Sample
) -> FloatArray:
    """Return Δ̂ ≈ p − p̂ for each row, from the fits (folds × rows) of p = P(event | sample.x).

    A row's Δ̂ smooths the other rows' residuals from its own fold's fit. Their held-out residuals
    would not do: those fits saw this row's event, and so does the score that Δ̂ multiplies, which
    would add a bias of its own.
    """
    residuals = (events - by_fold).T[:, None]
    # A slope of one reads off the smoothed residuals themselves.
    slopes = {("", fold): 1.0 * (folds == fold) for fold in range(len(by_fold))}
    terms = second_order_terms(residuals, slopes, correction_basis(sample, events), sample)
    return np.sum([shift for shift, _ in terms.values()], axis=0)
