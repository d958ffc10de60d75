"""Convex weights for a set of learners, from their held-out errors."""

import numpy as np
from scipy.optimize import nnls

from npcausal._typing import BoolArray, FloatArray

# A row that every member misses by more than this many typical errors counts for less.
_OUTLYING = 3
# The ridge on the weights, in standard errors.
_RIDGE = 5


def stack_weights(errors: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the convex weights with the least squared error, from members × rows × targets."""
    errors = errors / (np.abs(errors).max() or 1)
    best_miss = np.sqrt(np.sum(errors**2, axis=2).min(axis=0))
    limit = _OUTLYING * np.sqrt(np.average(best_miss**2, weights=weights)) or 1
    row_scale = np.sqrt(weights * limit / np.maximum(best_miss, limit))
    scaled = (errors * row_scale[:, None]).reshape(len(errors), -1)
    gram = scaled @ scaled.T
    # A ridge in step with the sampling error of the loss's gradient keeps the weights from
    # jumping between members that the data cannot tell apart.
    stacked = np.tensordot(_least_on_simplex(gram), errors, axes=1)
    gradients = np.sum(stacked * (errors - stacked), axis=2) * row_scale**2
    error = np.sqrt(gradients**2 @ (1 / np.where(weights > 0, weights, 1)))
    return _least_on_simplex(gram + _RIDGE * np.diag(error))


def _least_on_simplex(gram: FloatArray) -> FloatArray:
    """Minimise b'Gb over convex weights b, as a multiple of the least b'Gb − 2·sum(b), b ≥ 0."""
    gram = gram + np.diag(1e-8 * np.diag(gram) + 1e-20)
    root = np.linalg.cholesky(gram / np.diag(gram).min())
    solution = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))))[0]
    return solution / solution.sum()


def contenders(errors: FloatArray, weights: FloatArray, margin: float) -> BoolArray:
    """Flag the members that the stack uses, or whose loss is within `margin` standard errors."""
    shares = stack_weights(errors, weights)
    errors = errors / (np.abs(errors).max() or 1)
    sizes = np.linalg.norm([*errors, np.tensordot(shares, errors, axes=1)], axis=2)
    sizes /= np.sqrt(np.mean(sizes[-1] ** 2)) or 1
    # The loss turns linear for outliers, which would otherwise hide a clear difference.
    loss = sizes * np.minimum(sizes, _OUTLYING) * weights
    excess = loss[:-1] - loss[-1]
    clearly_worse = excess.mean(axis=1) > margin * excess.std(axis=1) / np.sqrt(len(weights))
    return (shares >= min(0.2, shares.max())) | ~clearly_worse


def indispensable(errors: FloatArray, weights: FloatArray) -> BoolArray:
    """Flag the members without which the stack's loss rises by over a standard error.

    They are tried from the last to the first, so list the slowest last.
    """
    errors = errors / (np.abs(errors).max() or 1)

    def loss(members: BoolArray) -> FloatArray:
        stacked = np.tensordot(stack_weights(errors[members], weights), errors[members], axes=1)
        return np.sum(stacked**2, axis=1) * weights

    kept = np.ones(len(errors), dtype=bool)
    least = loss(kept)
    for member in reversed(range(len(errors))):
        others = kept & (np.arange(len(errors)) != member)
        if others.any():
            excess = loss(others) - least
            kept = others if excess.mean() <= excess.std() / np.sqrt(len(weights)) else kept
    return kept
