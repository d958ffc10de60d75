"""Weighted Gaussian mixtures whose size is chosen from the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from npcausal._typing import FloatArray, IntArray

PARAMETER_PRICE = 2.0  # in log likelihood: between AIC's and BIC's
_SIZES = (2, 3, 4, 6, 9, 13, 19, 27)
_SEARCH_ROWS = 4096  # sizes are compared on this many rows
_POLISH_ROWS = 65536  # and the winner is refined on this many


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of Gaussians with full covariances."""

    shares: FloatArray
    means: FloatArray
    roots: FloatArray  # Cholesky factors of the covariances

    @property
    def price(self) -> float:
        """The log likelihood that the parameters must earn."""
        size, dimension = self.means.shape
        return PARAMETER_PRICE * (size * (dimension + 1) * (dimension + 2) / 2 - 1)

    def log_joint(self, points: FloatArray) -> FloatArray:
        """log(share × density), with a row per component and a column per point."""
        whitened = np.linalg.inv(self.roots) @ _deviations(points, self.means)
        log_spreads = np.log(np.sqrt(2 * np.pi) * self.roots.diagonal(axis1=1, axis2=2))
        log_peaks = np.log(self.shares) - log_spreads.sum(axis=1)
        return log_peaks[:, None] - np.einsum("kdn,kdn->kn", whitened, whitened) / 2

    def log_density(self, points: FloatArray) -> FloatArray:
        blocks = np.array_split(points, len(points) // 8192 + 1)
        return np.concatenate([_normalise(self.log_joint(block))[1] for block in blocks])

    def transport(self, cube: FloatArray) -> FloatArray:
        """Turn uniform points of the unit cube into draws from the mixture."""
        component, cube = choose(self.shares, cube)
        draws = ndtri(np.clip(cube, 1e-15, 1 - 1e-15))
        for index, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            draws[component == index] = mean + draws[component == index] @ root.T
        return draws

    @property
    def separation(self) -> float:
        """The share of the variance that is between components, summed over whitened axes."""
        offsets = self.means - self.shares @ self.means
        between = offsets.T * self.shares @ offsets
        within = np.einsum("k,kij,klj->il", self.shares, self.roots, self.roots)
        return float(np.trace(np.linalg.solve(between + within, between)))

    def overlap(self, rng: np.random.Generator) -> float:
        """The chance that two components drawn for the same point, given that point, differ."""
        draws = self.transport(rng.random((1024, self.means.shape[1])))
        return float(1 - (_normalise(self.log_joint(draws))[0] ** 2).sum(axis=0).mean())


def choose(shares: FloatArray, cube: FloatArray) -> tuple[IntArray, FloatArray]:
    """Pick among options by the first coordinate, and stretch it to be uniform within each."""
    before = np.cumsum(shares) - shares
    option = np.searchsorted(before[1:], cube[:, 0])
    return option, np.column_stack([(cube[:, 0] - before[option]) / shares[option], cube[:, 1:]])


def fit_mixture(points: FloatArray, weights: FloatArray, rng: np.random.Generator) -> Mixture:
    """Add components while they earn their price. Weights sum to the effective sample size."""
    rows = rng.permutation(len(points))[:_POLISH_ROWS]
    points, weights = points[rows], weights[rows]
    few, few_weights = points[:_SEARCH_ROWS], weights[:_SEARCH_ROWS]

    best = single = _maximise(few, few_weights[None, :])
    best_merit = few_weights @ single.log_density(few) - single.price
    # Shells around the centre start heavy tails well; clumps start separate modes well.
    starts: list[tuple[Callable[[int], IntArray], int]] = [
        (lambda size: _clumps(few, few_weights, size, rng), 2),
        (lambda size: _shells(single.log_density(few), size), 1),
    ]
    for start, patience in starts:
        failures = 0
        for size in _SIZES:
            membership = start(size) == np.arange(size)[:, None]
            mixture = _refine(few, few_weights, membership * few_weights, steps=30)
            merit = few_weights @ mixture.log_density(few) - mixture.price
            if merit > best_merit:
                best, best_merit, failures = mixture, merit, 0
            elif (failures := failures + 1) == patience:
                break
    return _refine(points, weights, _normalise(best.log_joint(points))[0] * weights, steps=15)


def _refine(points: FloatArray, weights: FloatArray, owned: FloatArray, steps: int) -> Mixture:
    """Expectation–maximisation, from the weight of each point that each component owns."""
    previous = -np.inf
    for _ in range(steps):
        mixture = _maximise(points, owned)
        responsibilities, log_density = _normalise(mixture.log_joint(points))
        owned, log_likelihood = responsibilities * weights, float(weights @ log_density)
        if abs(log_likelihood - previous) < 0.25:
            break
        previous = log_likelihood
    return mixture


def _maximise(points: FloatArray, owned: FloatArray) -> Mixture:
    dimension = points.shape[1]
    counts = owned.sum(axis=1)
    # A component with fewer points than this would collapse onto them.
    kept = counts >= min(dimension + 3, counts.max())
    owned, counts = owned[kept], counts[kept]
    means = owned @ points / counts[:, None]
    deviations = _deviations(points, means)
    scatter = (deviations * owned[:, None, :]) @ deviations.transpose(0, 2, 1)
    ridge = 1e-12 * np.eye(dimension) * (1 + scatter / counts[:, None, None])
    # One imaginary point of the pooled shape, at the component's own size, keeps it from
    # flattening without widening a narrow mode.
    pooled = (scatter.sum(axis=0) / counts.sum()) + ridge.sum(axis=0)
    sizes = np.einsum("ij,kij->k", np.linalg.inv(pooled), scatter) / (counts * dimension)
    covariances = (scatter + sizes[:, None, None] * pooled) / (counts + 1)[:, None, None]
    return Mixture(counts / counts.sum(), means, np.linalg.cholesky(covariances + ridge))


def _deviations(points: FloatArray, means: FloatArray) -> FloatArray:
    """Component × axis × point: with points last, numpy's loops are long and contiguous."""
    return np.ascontiguousarray(points.T) - means[:, :, None]


def _normalise(log_joint: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each component's responsibility for each point, and the points' log density."""
    largest = log_joint.max(axis=0)
    joint = np.exp(np.maximum(log_joint - largest, -100))
    total = joint.sum(axis=0)
    return joint / total, largest + np.log(total)


def _clumps(
    points: FloatArray, weights: FloatArray, size: int, rng: np.random.Generator
) -> IntArray:
    """Label points by the nearest of `size` seeds, each the best of a few k-means++ draws."""
    labels, nearest = np.zeros(len(points), dtype=np.intp), np.full(len(points), 1e100)
    for label in range(size):
        odds = np.cumsum(weights * nearest)
        seeds = points[np.searchsorted(odds, odds[-1] * rng.random(4))]
        distances = np.minimum((_deviations(points, seeds) ** 2).sum(axis=1), nearest)
        chosen = distances[np.argmin(distances @ weights)]
        labels[chosen < nearest] = label
        nearest = chosen
    return labels


def _shells(log_density: FloatArray, size: int) -> IntArray:
    """Label points by depth, each shell holding a third as many as the one inside it."""
    return np.searchsorted(np.quantile(log_density, 3.0 ** np.arange(1 - size, 0)), log_density)
