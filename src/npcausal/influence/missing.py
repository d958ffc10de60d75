"""Outcomes missing at random given the covariates and the arm.

Every score here is linear in Y, so putting Y* = μ_A + R(Y − μ_A)/ω in its place gives the
influence function for incomplete data. R marks an observed outcome and ω = P(R=1 | X, A).
"""

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.data.sample import Sample
from npcausal.influence.arm_means import at_own_arm
from npcausal.influence.protocol import Regression, Request, Response


def outcome_nuisances(
    s: Sample, arms: IntArray, labels: tuple[str, ...], needed: tuple[int, ...] | None = None
) -> dict[str, Request]:
    """Ask for μ, and for ω if any outcome is missing."""
    if s.observed.all():
        return {"mu": Regression(s.y, arms, labels, needed=needed)}
    return {"mu": Regression(s.y, arms, labels), "omega": Response(s.observed, arms, labels)}


def completed_outcome(
    s: Sample, arms: IntArray, mu: FloatArray, omega: FloatArray | None
) -> FloatArray:
    """Y*, which is Y itself when nothing is missing."""
    return completed(s.y, s, arms, mu, omega)


def completed(
    target: FloatArray, s: Sample, arms: IntArray, mu: FloatArray, omega: FloatArray | None
) -> FloatArray:
    """The same for a function of Y, or for several along a last axis of `target` and `mu`."""
    if omega is None:
        return target
    expected = at_own_arm(mu, arms)
    residual = (target - expected).T
    return expected + np.divide(residual, omega[:, 0], np.zeros_like(residual), where=s.observed).T


def residual_weights(s: Sample, arms: IntArray, count: int, omega: FloatArray | None) -> FloatArray:
    """1(A=a)·R/ω, the weight of Y − μ_a in Y*, with a column for each of `count` arms."""
    weights = np.eye(count)[arms]
    if omega is None:
        return weights
    return weights * np.divide(1, omega, np.zeros_like(omega), where=s.observed[:, None])
