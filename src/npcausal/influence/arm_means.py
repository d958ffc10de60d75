"""The doubly robust score of a counterfactual mean, on which the treatment effects are built."""

import numpy as np

from npcausal._typing import FloatArray, IntArray


def at_own_arm(values: FloatArray, arms: IntArray) -> FloatArray:
    """Pick from each row the column of the arm that the row is in."""
    return values[np.arange(len(arms)), arms]


def augmented_means(
    target: FloatArray, arms: IntArray, pi: FloatArray, mu: FloatArray
) -> FloatArray:
    """F_a(T) = μ_a + 1(A=a)(T − μ_a)/π_a, with a column for each arm a.

    Several targets go along a last axis of `target` and `mu`.
    """
    scores, own_mu = mu.astype(float), at_own_arm(mu, arms)
    scores[np.arange(len(arms)), arms] = own_mu + ((target - own_mu).T / at_own_arm(pi, arms)).T
    return scores
