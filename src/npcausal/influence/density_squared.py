"""The integrated squared density ψ = ∫p², whose influence function is 2{p(Z) − ψ}.

The textbook estimate 2Pₙp̂ − ∫p̂² has remainder −∫(p̂ − p)², which is always negative. With two
fits on separate halves of the training rows, Pₙ(p̂₁ + p̂₂) − ∫p̂₁p̂₂ has remainder
−∫(p̂₁ − p)(p̂₂ − p) instead. Their noise is independent, so only their shared bias is left in its
mean, and calibrating each fit on a grid of cells makes that small.
"""

from collections.abc import Mapping

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.densities.calibration import cell_factors
from npcausal.densities.fitted import FittedDensity, as_density, node_count
from npcausal.densities.halves import independent_halves
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import Fitter, Request, WithinFold

NAME = "Integrated squared density"
# With the true density these are p(Z), ∫p², 0 and 0.
LABELS = ("p", "integral", "noise", "integration_variance")


def learn(s: Sample, calibrate: bool = True) -> Mapping[str, Request]:
    return {"density": WithinFold(_two_fits if calibrate else _one_fit, LABELS, "density")}


def score(s: Sample, density: FloatArray) -> Mapping[str, FloatArray]:
    p, integral, noise, integration_variance = density.T
    return {"psi": 2 * p - integral, "noise": noise, "integration_variance": integration_variance}


def plugin(s: Sample, density: FloatArray) -> Mapping[str, FloatArray]:
    return {"psi": density[:, LABELS.index("integral")]}


def finish(means: Mapping[str, Estimate], s: Sample) -> Mapping[str, Estimate]:
    second_order_variance = means["noise"].se ** 2
    extra = second_order_variance + means["integration_variance"].est
    return {NAME: means["psi"].with_extra_variance(extra)}


def _one_fit(train: Sample, test: Sample, fit: Fitter) -> FloatArray:
    rng = np.random.default_rng(fit.seed)
    p = _fit_density(train, fit, rng)
    nodes = p.nodes(4 * node_count(train.x.matrix), rng)
    integral, variance = nodes.integrate(p(nodes.points))
    return _columns(p(test.x.matrix), integral, 0.0, variance / _fold_count(train, test))


def _two_fits(train: Sample, test: Sample, fit: Fitter) -> FloatArray:
    rng = np.random.default_rng(fit.seed)
    count = node_count(train.x.matrix)
    halves = [
        train.take(rows) for rows in independent_halves(train.x.matrix, train.units.clusters, rng)
    ]
    p1, p2 = (_fit_density(half, fit, rng) for half in halves)
    factor1, factor2 = (
        cell_factors(p.nodes(count, rng), half.x.matrix, half.weights)
        for p, half in zip((p1, p2), halves, strict=True)
    )
    nodes = p1.nodes(count, rng)
    at = nodes.points
    integral, variance = nodes.integrate(factor1(at) * factor2(at) * p2(at))

    z = test.x.matrix
    first, second = factor1(z) * p1(z), factor2(z) * p2(z)
    # The scores' own variance holds the fits' noise once. Dependence between folds adds up to
    # this multiple of it, which matters where the influence function vanishes.
    multiple = 2 * len(test) / len(train)
    noise = np.sqrt(multiple) * (first - second)
    return _columns((first + second) / 2, integral, noise, variance / _fold_count(train, test))


def _fit_density(rows: Sample, fit: Fitter, rng: np.random.Generator) -> FittedDensity:
    return as_density(fit.density(rows), rows.x.matrix, rows.weights, rng)


def _fold_count(train: Sample, test: Sample) -> float:
    """How many folds' independent integration errors are averaged; at least, when train is test."""
    return max(len(train) / len(test), 1.0)


def _columns(*values: FloatArray | float) -> FloatArray:
    return np.column_stack(np.broadcast_arrays(*values))
