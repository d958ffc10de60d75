"""Estimate the error of a learned probability, so that a score can take away its remainder."""

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.correction import smooth_basis
from npcausal.crossfit.light_ridge import left_out_groups, penalties, solve_ridge
from npcausal.data.sample import Sample


def probability_error(
    events: IntArray, by_fold: FloatArray, folds: IntArray, sample: Sample
) -> FloatArray:
    """Return Δ̂ ≈ p − p̂ for each row, from the fits (folds × rows) of p = P(event | sample.x).

    A row's Δ̂ smooths the other rows' residuals from its own fold's fit. Their held-out residuals
    would not do: those fits saw this row's event, and so does the score that Δ̂ multiplies, which
    would add a bias of its own.
    """
    basis, x, weights = smooth_basis(sample, events), sample.x.varying, sample.weights
    groups = left_out_groups(sample.units)
    grams, moments = [], []
    for rows in groups:
        root_weights = np.sqrt(weights[rows])
        features = basis(x[rows]) * root_weights.astype("f")
        grams.append(features @ features.T)
        moments.append(features @ ((events[rows] - by_fold[:, rows]) * root_weights).T.astype("f"))

    gram, moment = np.sum(grams, axis=0, dtype=float), np.sum(moments, axis=0, dtype=float)
    gram += np.diag(penalties(np.diag(gram), basis.prior, weights))
    error = np.empty(len(sample))
    for rows, own_gram, own_moment in zip(groups, grams, moments, strict=True):
        coefficients = solve_ridge(gram - own_gram, moment - own_moment)
        error[rows] = (coefficients.T @ basis(x[rows]))[folds[rows], np.arange(len(rows))]
    return error
