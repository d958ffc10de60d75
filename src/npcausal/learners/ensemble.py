"""A convex combination of learners, weighted by held-out error."""

import numpy as np
from scipy.optimize import nnls

from npcausal._typing import FloatArray, Learner
from npcausal.learners.linear import RidgeGLMClassifier, RidgeGLMRegressor


def default_members(classify: bool) -> list[tuple[str, Learner]]:
    """The default ensemble's named members."""
    if classify:
        return [("ridge", RidgeGLMClassifier())]
    return [("ridge", RidgeGLMRegressor())]


def stack_weights(errors: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the convex weights with the least squared error, from members × rows × targets."""
    size = np.abs(errors).max()
    scaled = (errors * np.sqrt(weights)[:, None] / (size or 1)).reshape(len(errors), -1)
    gram = scaled @ scaled.T
    # The small ridge splits the weight evenly between members that cannot be told apart.
    gram = gram / (np.diag(gram).min() or 1) + 1e-8 * np.diag(
        np.diag(gram) / (np.diag(gram).min() or 1) + 1
    )
    # Minimising b'Gb − 2·sum(b) over b ≥ 0 gives a multiple of the best convex weights.
    root = np.linalg.cholesky(gram)
    solution = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))))[0]
    return solution / solution.sum()
