"""The expected conditional covariance ψ = E cov(A, Y | X), with π = E(A | X) and μ = E(Y | X).

The influence function is (A − π)(Y − μ) − ψ, and the remainder is E(π̂ − π)(μ̂ − μ). Both fits
follow the same rows' noise, so the remainder is about ψ·df/n even when they are unbiased. Two
held-out rows share nothing but those errors, so with a projection kernel K the mean over pairs of
(A − π̂)ᵢ K(Xᵢ, Xⱼ) (Y − μ̂)ⱼ estimates it (Robins et al. 2008).

Pairs miss the errors at jumps and kinks. If those fall as 1/√n to 1/n, fits to a quarter of the
training rows move the estimate by one to three times what is left. So half of that move is taken
away, and counts as a standard deviation too.
"""

from collections.abc import Callable, Mapping

import numpy as np

from npcausal._subsample import random_places
from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import Fitter, Regression, Request, WithinFold

NAME = "E{cov(A,Y|X)}"
# From held-out rows and columns of values on them, to Σⱼ K(Xᵢ, Xⱼ)·valueⱼ averaged over others.
type Smoother = Callable[[Sample, FloatArray], FloatArray]
_LEAST_ROWS, _ROWS_PER_COVARIATE, _LEAST_UNITS = 100, 5, 10  # in a quarter of a training fold


def learn(s: Sample, extrapolate: bool = False) -> dict[str, Request]:
    everyone = np.zeros(len(s), dtype=np.intp)
    requests: dict[str, Request] = {
        "pi": Regression(s.dose, everyone, ("",), "treatment"),
        "mu": Regression(s.y, everyone, ("",)),
    }
    least_rows = max(_LEAST_ROWS, _ROWS_PER_COVARIATE * len(s.x.informative))
    if extrapolate and len(s) >= 5 * least_rows and s.units.codes.max() + 1 >= 5 * _LEAST_UNITS:
        requests["quarter"] = WithinFold(_from_a_quarter, ("pi", "mu"), "outcome", ("treatment",))
    return requests


def score(
    s: Sample,
    pi: FloatArray,
    mu: FloatArray,
    quarter: FloatArray | None = None,
    smooth: Smoother | None = None,
) -> dict[str, FloatArray]:
    # The regressions from all of the training rows, and then those from a quarter.
    observed = np.column_stack([s.dose, s.y])
    residuals = np.hstack([observed - fit for fit in (np.c_[pi, mu], quarter) if fit is not None])
    a, y = residuals[:, 0::2], residuals[:, 1::2]
    products = a * y
    if smooth is not None:
        errors = smooth(s, residuals)
        # A row is on either side of a pair, so it has twice the influence that its mean counts.
        pairs = a * errors[:, 1::2] + y * errors[:, 0::2]
        products += np.average(pairs, axis=0, weights=s.weights) / 2 - pairs
    scores = {"psi": products[:, 0]}
    if quarter is not None:
        scores["left"] = (products[:, 1] - products[:, 0]) / 2
    return scores


def plugin(s: Sample, pi: FloatArray, mu: FloatArray, **_: object) -> dict[str, FloatArray]:
    """E(AY) − E(π̂μ̂), about the means so that the variables' origins do not matter."""
    a, y = (np.average(each, weights=s.weights) for each in (s.dose, s.y))
    return {"psi": (s.dose - a) * (s.y - y) - (pi[:, 0] - a) * (mu[:, 0] - y)}


def finish(means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
    if "left" not in means:
        return {NAME: means["psi"]}
    left = means["left"].with_plugin(0)
    return {NAME: (means["psi"] - left).with_extra_variance(left.by_repeat**2)}


def _from_a_quarter(train: Sample, test: Sample, fit: Fitter) -> FloatArray:
    places = random_places(train.units.codes, np.random.default_rng(fit.seed))
    few = train.take(np.flatnonzero(places % 4 == 0))
    pi, mu = fit.regress("treatment", few.dose, few), fit.regress("outcome", few.y, few)
    return np.column_stack([pi(test.x), mu(test.x)])
