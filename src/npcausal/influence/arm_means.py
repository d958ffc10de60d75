"""The doubly robust score of a counterfactual mean, on which the treatment effects are built."""

from collections.abc import Callable
from typing import Any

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


def unweighted[Scores](score: Callable[..., Scores]) -> Callable[..., Scores]:
    """The plug-in of a score whose every correction is divided by π: an infinite π leaves none."""

    def plugin(*sample: Any, pi: FloatArray, **others: Any) -> Scores:
        return score(*sample, pi=np.full_like(pi, np.inf), **others)

    return plugin
