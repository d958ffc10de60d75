"""Estimate the error of a learned probability, so that a score can take away its remainder."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.correction import _GROUPS, _penalties, correction_basis
from npcausal.data.sample import Sample


def probability_error(
    events: IntArray, by_fold: FloatArray, folds: IntArray, sample: Sample
) -> FloatArray:
    """Return Δ̂ ≈ p − p̂ for each row, from the fits (folds × rows) of p = P(event | sample.x).

    A row's Δ̂ smooths the other rows' residuals from its own fold's fit. Their held-out residuals
    would not do: those fits saw this row's event, and so does the score that Δ̂ multiplies, which
    would add a bias of its own.
    """
    basis, x, weights = correction_basis(sample, events), sample.x.varying, sample.weights
    units = np.arange(len(sample)) if sample.units.clusters is None else sample.units.clusters
    groups = [np.flatnonzero(units % _GROUPS == group) for group in np.unique(units % _GROUPS)]
    grams, moments = [], []
    for rows in groups:
        root_weights = np.sqrt(weights[rows])
        features = basis(x[rows]) * root_weights.astype("f")
        grams.append(features @ features.T)
        moments.append(features @ ((events[rows] - by_fold[:, rows]) * root_weights).T.astype("f"))

    gram, moment = np.sum(grams, axis=0, dtype=float), np.sum(moments, axis=0, dtype=float)
    gram += np.diag(_penalties(np.diag(gram), basis.prior, weights.sum() ** 2 / np.sum(weights**2)))
    error = np.empty(len(sample))
    for rows, own_gram, own_moment in zip(groups, grams, moments, strict=True):
        others = cho_factor((gram - own_gram).T, overwrite_a=True, check_finite=False)
        coefficients = cho_solve(others, moment - own_moment, check_finite=False).astype("f")
        error[rows] = (coefficients.T @ basis(x[rows]))[folds[rows], np.arange(len(rows))]
    return error
