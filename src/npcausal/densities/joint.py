"""The default density: adaptive marginals, joined by whichever dependence the data support."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from npcausal._typing import FloatArray
from npcausal.densities.frame import Frame
from npcausal.densities.marginal import Marginal, fit_marginal
from npcausal.densities.mixture import PARAMETER_PRICE, Mixture, choose, fit_mixture
from npcausal.densities.ties import unround
from npcausal.densities.unmixing import unmixing_matrix


class Distribution(Protocol):
    """A density that can be evaluated and drawn from."""

    def log_density(self, points: FloatArray) -> FloatArray:
        """The log density of each row."""

    def transport(self, cube: FloatArray) -> FloatArray:
        """Turn uniform points of the unit cube into draws."""


@dataclass(frozen=True, eq=False)
class Independent:
    """The product of the marginals."""

    marginals: tuple[Marginal, ...]

    @property
    def merit(self) -> float:
        return sum(marginal.merit for marginal in self.marginals)

    def evaluate(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The log density, and each coordinate's distribution function."""
        parts = [one.evaluate(x) for one, x in zip(self.marginals, points.T, strict=True)]
        log_densities, cdfs = zip(*parts, strict=True)
        return np.sum(log_densities, axis=0), np.column_stack(cdfs)

    def log_density(self, points: FloatArray) -> FloatArray:
        return self.evaluate(points)[0]

    def transport(self, cube: FloatArray) -> FloatArray:
        return np.column_stack(
            [one.quantile(u) for one, u in zip(self.marginals, cube.T, strict=True)]
        )


@dataclass(frozen=True, eq=False)
class Copula:
    """A Gaussian mixture for the normal scores of the marginals."""

    independent: Independent
    mixture: Mixture

    def log_density(self, points: FloatArray) -> FloatArray:
        log_product, cdfs = self.independent.evaluate(points)
        scores = _normal_scores(cdfs)
        log_standard_normal = -(scores**2 + np.log(2 * np.pi)).sum(axis=1) / 2
        return log_product + self.mixture.log_density(scores) - log_standard_normal

    def transport(self, cube: FloatArray) -> FloatArray:
        return self.independent.transport(ndtr(self.mixture.transport(cube)))


@dataclass(frozen=True, eq=False)
class Slanted:
    """Independent along the axes ``points @ unmixing``."""

    independent: Independent
    unmixing: FloatArray

    def log_density(self, points: FloatArray) -> FloatArray:
        log_jacobian = np.linalg.slogdet(self.unmixing)[1]
        return self.independent.log_density(points @ self.unmixing) + log_jacobian

    def transport(self, cube: FloatArray) -> FloatArray:
        return self.independent.transport(cube) @ np.linalg.inv(self.unmixing)


@dataclass(frozen=True, eq=False)
class Blend:
    """A mixture of any distributions."""

    shares: FloatArray
    members: tuple[Distribution, ...]

    def log_density(self, points: FloatArray) -> FloatArray:
        logs = np.array([member.log_density(points) for member in self.members])
        return np.asarray(np.logaddexp.reduce(logs + np.log(self.shares)[:, None]))

    def transport(self, cube: FloatArray) -> FloatArray:
        option, draws = choose(self.shares, cube)
        for index, member in enumerate(self.members):
            draws[option == index] = member.transport(draws[option == index])
        return draws


@dataclass(frozen=True, eq=False)
class Placed:
    """A distribution in standard coordinates, moved into a frame."""

    standard: Distribution
    frame: Frame

    def log_density(self, points: FloatArray) -> FloatArray:
        return self.standard.log_density(self.frame.standardise(points)) - self.frame.log_volume

    def transport(self, cube: FloatArray) -> FloatArray:
        return self.frame.restore(self.standard.transport(cube))


def fit_joint(points: FloatArray, weights: FloatArray, rng: np.random.Generator) -> Placed:
    """Fit the default density to rows with positive weights."""
    frame = Frame.of(points)
    points = unround(frame.standardise(points), rng)
    weights = weights / weights.max()
    weights = weights * weights.sum() / (weights @ weights)  # now worth one observation each
    independent = _fit_independent(points, weights)
    if points.shape[1] == 1:
        return Placed(independent, frame)
    best = _best_joint(independent, points, weights, rng)
    if best is not independent:
        # One observation's worth of the marginals' slow tails keeps outliers' logs moderate.
        share = 1 / (weights.sum() + 1)
        best = Blend(np.array([1 - share, share]), (best, independent))
    return Placed(best, frame)


def _fit_independent(points: FloatArray, weights: FloatArray) -> Independent:
    return Independent(tuple(fit_marginal(column, weights) for column in points.T))


def _best_joint(
    independent: Independent, points: FloatArray, weights: FloatArray, rng: np.random.Generator
) -> Distribution:
    """The form of dependence with the highest penalised likelihood."""
    log_product, cdfs = independent.evaluate(points)
    copula = Copula(independent, fit_mixture(_normal_scores(cdfs), weights, rng))
    copula_gain = float(weights @ (copula.log_density(points) - log_product)) - copula.mixture.price
    mixture = fit_mixture(points, weights, rng)
    unmixing = unmixing_matrix(points, rng)
    slanted = Slanted(_fit_independent(points @ unmixing, weights), unmixing)
    slant_gain = weights.sum() * np.linalg.slogdet(unmixing)[1] - PARAMETER_PRICE * unmixing.size
    merits: dict[Distribution, float] = {
        independent: independent.merit,
        copula: independent.merit + copula_gain,
        slanted: slanted.independent.merit + slant_gain,
        mixture: float(weights @ mixture.log_density(points)) - mixture.price,
    }
    return max(merits, key=merits.__getitem__)


def _normal_scores(cdfs: FloatArray) -> FloatArray:
    return ndtri(np.clip(cdfs, 1e-15, 1 - 1e-15))
