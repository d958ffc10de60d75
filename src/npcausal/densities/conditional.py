"""The density of a dose given covariates, relative to its marginal density.

The ratio π(a|x)/f(a) is the same for every increasing transformation of the dose, so it is
learned for the dose's normal score T, which has no skew, bounds or outliers. The model is
T = α(X) + σ(X)ε, with α and σ from the treatment learner and ε's density from the density learner.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtri

from npcausal._subsample import random_places
from npcausal._typing import BoolArray, FloatArray
from npcausal.data.sample import Covariates, Sample
from npcausal.influence.protocol import Fitter

# A fitted spread is held above this share of the mean spread, which keeps it positive.
_LEAST_SPREAD = 0.3
# A learned density ends where its rows do, and a new row just beyond would get a huge weight. So
# a share, this over √n, goes to the logistic density with E|ε| = 1.
_LOGISTIC_SHARE, _LOGISTIC_SCALE = 8.0, 1 / np.log(4)


@dataclass(frozen=True, eq=False)
class ScoreDensity:
    """The fitted law of the normal score given the covariates."""

    location: Callable[[Covariates], FloatArray]
    spread: Callable[[Covariates], FloatArray]
    log_density: Callable[[FloatArray], FloatArray]  # of ε, given as a column
    logistic_share: float

    def at(self, scores: FloatArray, x: Covariates) -> FloatArray:
        """The density of each row of `x`, along the last axis, at `scores`."""
        spread = self.spread(x)
        errors = (scores - self.location(x)) / spread
        learned = np.exp(self.log_density(errors.reshape(-1, 1))).reshape(errors.shape)
        logistic = expit(errors / _LOGISTIC_SCALE) * expit(-errors / _LOGISTIC_SCALE)
        return (learned + self.logistic_share * (logistic / _LOGISTIC_SCALE - learned)) / spread


def normal_scores(dose: FloatArray, among: Sample, rng: np.random.Generator) -> FloatArray:
    """Φ⁻¹ of each dose's weighted rank `among` a sample. Tied doses share out their ranks."""
    order = np.argsort(among.dose, kind="stable")
    mass = np.r_[0, np.cumsum(among.weights[order])] / among.weights.sum()
    below, up_to = (mass[np.searchsorted(among.dose[order], dose, s)] for s in ("left", "right"))
    rank = below + rng.random(len(dose)) * (up_to - below)
    return ndtri((rank * len(among) + 0.5) / (len(among) + 1))


def fit_score_density(scores: FloatArray, train: Sample, fit: Fitter) -> ScoreDensity:
    """Fit α, then σ to the absolute residuals, then the density of the scaled residuals."""
    # Seeded apart from the fitter, whose own split of a half would otherwise follow this one.
    half = random_places(train.units.codes, np.random.default_rng([fit.seed, 1])) % 2 == 0

    location, expected = _fit_on_halves(scores, train, half, fit, "location")
    sizes = np.abs(scores - expected)
    size, expected_size = _fit_on_halves(sizes, train, half, fit, "spread")
    least = _LEAST_SPREAD * np.average(sizes, weights=train.weights)
    errors = (scores - expected) / np.maximum(expected_size, least)
    column = Covariates(errors[:, None], ("residual",), np.array([0]))
    density = fit.density(replace(train, x=column))
    share = min(_LOGISTIC_SHARE / np.sqrt(len(train)), 0.5)
    return ScoreDensity(
        location, lambda x: np.maximum(size(x), least), density.score_samples, share
    )


def _fit_on_halves(
    target: FloatArray, train: Sample, half: BoolArray, fit: Fitter, label: str
) -> tuple[Callable[[Covariates], FloatArray], FloatArray]:
    """The mean of a fit to each half, and each row's prediction from the other half.

    A flexible learner's residuals on its own rows are too small, and would give a narrow density.
    """
    fits, crossed = [], np.empty(len(train))
    for own in (half, ~half):
        rows = train.take(np.flatnonzero(own))
        fits.append(fit.regress("treatment", target[own], rows, label=label))
        crossed[~own] = fits[-1](train.x.take(np.flatnonzero(~own)))
    return lambda x: (fits[0](x) + fits[1](x)) / 2, crossed
