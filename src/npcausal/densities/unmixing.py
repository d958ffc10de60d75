"""Find the slanted axes along which the data are most nearly independent.

A map with determinant one keeps the joint entropy, so lowering the sum of the marginal entropies
lowers the dependence. Entropies from spacings are sharp at edges, which Gaussians fit worst.
"""

from itertools import combinations, permutations

import numpy as np

from npcausal._typing import FloatArray, IntArray

_SEARCH_ROWS = 4096
_ANGLES = np.linspace(0, np.pi / 2, 8, endpoint=False)
_SHEARS = np.array([0.0, -1, -0.5, 0.5, 1])


def unmixing_matrix(points: FloatArray, rng: np.random.Generator) -> FloatArray:
    """A matrix W such that the columns of ``points @ W`` are nearly independent."""
    points = points[rng.permutation(len(points))[:_SEARCH_ROWS]]
    dimension = points.shape[1]
    covariance = np.cov(points.T)
    ridge = 1e-10 * np.diag(1 + covariance.diagonal())
    matrix = np.linalg.inv(np.linalg.cholesky(covariance + ridge)).T
    ranks = _ranks(len(points))

    def entropies(directions: FloatArray) -> FloatArray:
        spacings = np.diff(np.sort(directions @ points.T)[:, ranks])
        return np.log(spacings + 1e-12) @ np.diff(ranks)

    # Coarse rotations, then ever finer shears.
    cos, sin = np.cos(_ANGLES)[:, None], np.sin(_ANGLES)[:, None]
    for i, j in list(combinations(range(dimension), 2)) * min(dimension - 1, 2):
        first = cos * matrix[:, i] + sin * matrix[:, j]
        second = cos * matrix[:, j] - sin * matrix[:, i]
        best = np.argmin(entropies(first) + entropies(second))
        matrix[:, i], matrix[:, j] = first[best], second[best]
    for step in 0.15 / 2.5 ** np.arange(6):
        for i, j in permutations(range(dimension), 2):
            sheared = matrix[:, i] + step * _SHEARS[:, None] * matrix[:, j]
            matrix[:, i] = sheared[np.argmin(entropies(sheared))]
    return matrix


def _ranks(count: int) -> IntArray:
    """A few ranks that crowd toward both ends."""
    return np.unique(np.round((count - 1) * np.sin(np.linspace(0, np.pi / 2, 17)) ** 2)).astype(int)
