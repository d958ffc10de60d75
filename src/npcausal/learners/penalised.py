"""Ridge fits whose penalties, one for each block of columns, maximise the marginal likelihood.

Penalties follow MacKay's fixed-point update. Weights count as frequencies.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from npcausal._typing import FloatArray, IntArray
from npcausal.learners.blocks import normal_equations, product

UNPENALISED = -1

_RIDGE_UPDATES = 8
_LOGISTIC_UPDATES = 6
# Bounds on a penalty, relative to its block's mean squared column norm.
_SMALLEST_PENALTY, _LARGEST_PENALTY = 1e-6, 1e3
# No row's log-odds moves further in one Newton step, so separated data cannot overshoot.
_LARGEST_STEP = 6.0
# Newton steps stop once the log-odds move by less than this, in root mean square.
_SETTLED = 0.05


def inverse_root(matrix: FloatArray) -> FloatArray:
    """Return the inverse of a positive definite matrix's lower Cholesky factor."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


class _Penalties:
    """One penalty per block, starting light so that real signal is not shrunk away."""

    def __init__(self, blocks: IntArray, gram: FloatArray, start: float) -> None:
        self.blocks = blocks - UNPENALISED
        sizes = np.maximum(np.bincount(self.blocks), 1)
        self.unit = np.bincount(self.blocks, np.diag(gram)) / sizes + 1e-12
        self.values = start * self.unit
        self.values[0] = 1e-9 * self.unit[0]  # keeps an empty group solvable

    def solve(self, gram: FloatArray, moments: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the coefficients and each column's degrees of freedom."""
        penalty = self.values[self.blocks]
        root = inverse_root(gram + np.diag(penalty))
        return root.T @ (root @ moments), 1 - penalty * np.einsum("ij,ij->j", root, root)

    def update(self, squared_coefficients: FloatArray, freedom: FloatArray) -> None:
        """`squared_coefficients` is in units of the noise variance."""
        wanted = np.bincount(self.blocks, freedom) / (
            np.bincount(self.blocks, squared_coefficients) + 1e-100
        )
        bounded = np.clip(wanted, _SMALLEST_PENALTY * self.unit, _LARGEST_PENALTY * self.unit)
        self.values[1:] = bounded[1:]


def fit_ridge(
    design: FloatArray, blocks: IntArray, targets: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return coefficients (columns × targets). The targets share their penalties."""
    gram, moments = normal_equations(design, weights, targets * weights[:, None])
    n, total = weights.sum(), weights @ targets**2
    penalties = _Penalties(blocks, gram, start=1 / n)
    for _ in range(_RIDGE_UPDATES):
        coefficients, freedom = penalties.solve(gram, moments)
        error = total - np.sum(coefficients * (2 * moments - gram @ coefficients), axis=0)
        noise = np.maximum(error, 1e-12 * n) / max(n - freedom.sum(), 1.0)
        penalties.update(np.mean(coefficients**2 / noise, axis=1), freedom)
    return coefficients


def class_probabilities(logits: FloatArray) -> FloatArray:
    """Softmax of each row's log-odds against the first class."""
    scores = np.vstack([np.zeros(len(logits)), logits.T])
    odds = np.exp(scores - scores.max(axis=0))
    return (odds / odds.sum(axis=0)).T


def fit_logistic(
    design: FloatArray, blocks: IntArray, indicators: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return multinomial coefficients (columns × classes after the first).

    The design's first column is the intercept. Classes take Newton steps in turn.
    """
    shares = np.average(indicators, axis=0, weights=weights) + 1e-12
    coefficients = np.zeros((design.shape[1], len(shares) - 1))
    coefficients[0] = np.log(shares[1:] / shares[0])
    logits = np.vstack([np.zeros(len(design)), np.tile(coefficients[0], (len(design), 1)).T])
    penalties: dict[int, _Penalties] = {}
    for _ in range(_LOGISTIC_UPDATES):
        before = logits.copy()
        for k in range(1, len(shares)):
            p = expit(logits[k] - np.logaddexp.reduce(np.delete(logits, k, axis=0)))
            variances, errors = np.maximum(p * (1 - p), 1e-6), indicators[:, k] - p
            gram, gradient = normal_equations(design, weights * variances, weights * errors)
            current = coefficients[:, k - 1]
            moments = gram @ current + gradient
            if k not in penalties:
                penalties[k] = _Penalties(blocks, gram, start=10 / weights.sum())
            for _ in range(2):
                proposed, freedom = penalties[k].solve(gram, moments)
                penalties[k].update(proposed**2, freedom)
            change = product(design, proposed - current)
            step = _LARGEST_STEP / max(np.abs(change).max(), _LARGEST_STEP)
            current += step * (proposed - current)
            logits[k] += step * change
        if np.average((logits - before) ** 2, axis=1, weights=weights).max() < _SETTLED**2:
            break
    return coefficients
