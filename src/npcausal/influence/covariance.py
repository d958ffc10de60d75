"""The expected conditional covariance ψ = E cov(A, Y | X), with π = E(A | X) and μ = E(Y | X).

The influence function is (A − π)(Y − μ) − ψ, and the remainder is E(π̂ − π)(μ̂ − μ). Both fits
follow the same rows' noise, so the remainder is about ψ·df/n even when they are unbiased. Two
held-out rows share nothing but those errors, so with a projection kernel K the mean over pairs of
(A − π̂)ᵢ K(Xᵢ, Xⱼ) (Y − μ̂)ⱼ estimates it (Robins et al. 2008).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from npcausal._typing import FloatArray
from npcausal.influence.protocol import Regression, Request

if TYPE_CHECKING:
    from npcausal.data.sample import Sample
    from npcausal.inference.estimate import Estimate

NAME = "E{cov(A,Y|X)}"
# From held-out rows and columns of values on them, to Σⱼ K(Xᵢ, Xⱼ)·valueⱼ averaged over others.
Smoother: TypeAlias = Callable[["Sample", FloatArray], FloatArray]


def learn(s: Sample) -> dict[str, Request]:
    everyone = np.zeros(len(s), dtype=np.intp)
    return {
        "pi": Regression(s.dose, everyone, ("",), "treatment"),
        "mu": Regression(s.y, everyone, ("",)),
    }


def score(
    s: Sample, pi: FloatArray, mu: FloatArray, smooth: Smoother | None = None
) -> dict[str, FloatArray]:
    a, y = s.dose - pi[:, 0], s.y - mu[:, 0]
    if smooth is None:
        return {"psi": a * y}
    pi_error, mu_error = smooth(s, np.column_stack([a, y])).T
    # A row is on either side of a pair, so it has twice the influence that its mean counts.
    pairs = a * mu_error + y * pi_error
    return {"psi": a * y - pairs + np.average(pairs, weights=s.weights) / 2}


def plugin(s: Sample, pi: FloatArray, mu: FloatArray, **_: object) -> dict[str, FloatArray]:
    """E(AY) − E(π̂μ̂), about the means so that the variables' origins do not matter."""
    a, y = (np.average(each, weights=s.weights) for each in (s.dose, s.y))
    return {"psi": (s.dose - a) * (s.y - y) - (pi[:, 0] - a) * (mu[:, 0] - y)}


def finish(means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
    return {NAME: means["psi"]}
