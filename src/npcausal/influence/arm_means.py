"""The doubly robust score of a counterfactual mean, on which the treatment effects are built."""

import numpy as np

from npcausal._typing import FloatArray, IntArray


def at_own_arm(values: FloatArray, arms: IntArray) -> FloatArray:
    """Pick from each row the column of the arm that the row is in."""
    return values[np.arange(len(arms)), arms]


def augmented_means(
    target: FloatArray, arms: IntArray, pi: FloatArray, mu: FloatArray
) -> FloatArray:
    """F_a(T) = μ_a + 1(A=a)(T − μ_a)/π_a, with a column for each arm a."""
    in_arm = arms[:, None] == np.arange(mu.shape[1])
    weighted_residual = (target - at_own_arm(mu, arms)) / at_own_arm(pi, arms)
    return mu + in_arm * weighted_residual[:, None]
