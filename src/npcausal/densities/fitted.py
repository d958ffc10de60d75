"""A learner's fitted density, as something to evaluate and to integrate against."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import qmc

from npcausal._typing import FloatArray, IntArray
from npcausal.densities.frame import Frame
from npcausal.densities.joint import Blend, Distribution, Placed, fit_joint

_REPLICATES = 4  # independent sets of nodes, whose spread measures the error of an integral


@dataclass(frozen=True, eq=False)
class Nodes:
    """Weighted points that stand for a density p: ∫g·p ≈ Σ masses·g(points)."""

    points: FloatArray
    masses: FloatArray

    def integrate(self, values: FloatArray) -> tuple[float, float]:
        """∫g·p from g at the points, and the variance of its Monte Carlo error."""
        replicates = _REPLICATES * (self.masses * values).reshape(_REPLICATES, -1).sum(axis=1)
        return float(replicates.mean()), float(replicates.var(ddof=1) / _REPLICATES)

    def log_masses(self, sets: IntArray, members: IntArray, count: int) -> FloatArray:
        """The log mass of `count` sets, where the point ``members[i]`` is in ``sets[i]``."""
        slots = members // (len(self.masses) // _REPLICATES) * count + sets
        sums = np.bincount(slots, self.masses[members], _REPLICATES * count)
        replicates = _REPLICATES * sums.reshape(_REPLICATES, count)
        masses = np.maximum(replicates.mean(axis=0), 0.5 / len(self.masses))
        # The log of a noisy mass is low by half its relative variance.
        return np.log(masses) + replicates.var(axis=0, ddof=1) / _REPLICATES / masses**2 / 2


@dataclass(frozen=True, eq=False)
class FittedDensity:
    """A density and a way to put nodes where its mass is."""

    log_density: Callable[[FloatArray], FloatArray]
    proposal: Distribution
    is_own_proposal: bool
    dimension: int
    default: Placed  # the default learner's fit to the same points

    def __call__(self, points: FloatArray) -> FloatArray:
        return np.exp(self.log_density(points))

    def nodes(self, at_least: int, rng: np.random.Generator) -> Nodes:
        """Importance sampling at randomised Sobol points."""
        power = int(np.ceil(np.log2(at_least / _REPLICATES)))
        # Flipping the same random bits in every point keeps Sobol's balance and is unbiased.
        digits = qmc.Sobol(self.dimension, scramble=False).random_base2(power) * 2**52
        flips = rng.integers(2**52, size=(_REPLICATES, 1, self.dimension))
        cube = (digits.astype(np.int64) ^ flips).reshape(-1, self.dimension) / 2**52
        points = self.proposal.transport(cube)
        if self.is_own_proposal:
            return Nodes(points, np.full(len(points), 1 / len(points)))
        ratios = np.exp(self.log_density(points) - self.proposal.log_density(points))
        nodes = Nodes(points, ratios / len(points))
        _require_unit_mass(nodes)
        return nodes


def node_count(points: FloatArray) -> int:
    """Enough nodes for the error of an integral to be small beside that of these data."""
    return max(2048 if points.shape[1] == 1 else 4096, len(points) // 8)


def as_density(
    model: Any, points: FloatArray, weights: FloatArray, rng: np.random.Generator
) -> FittedDensity:
    """Wrap a model with ``score_samples`` that was fitted to these points."""
    dimension = points.shape[1]
    model = getattr(model, "best_estimator_", model)
    if isinstance(own := getattr(model, "distribution_", None), Placed):
        return FittedDensity(own.log_density, own, True, dimension, own)
    log_jacobian = _log_jacobian(model, points)
    pilot = fit_joint(points, weights, rng)
    return FittedDensity(
        lambda at: np.asarray(model.score_samples(at), dtype=float) + log_jacobian,
        _covering(pilot),
        False,
        dimension,
        pilot,
    )


def _covering(pilot: Placed) -> Distribution:
    """The default fit with ever wider copies, to reach wherever a learner has spread its mass."""
    copies = tuple(
        Placed(pilot.standard, Frame(pilot.frame.centre, stretch * pilot.frame.unit))
        for stretch in (1, 1.5, 4, 32)
    )
    return Blend(np.array([4, 2, 1, 1]) / 8, copies)


def _log_jacobian(model: Any, points: FloatArray) -> float:
    """What a pipeline's log density lacks: it is the density of the transformed points."""
    steps = getattr(model, "steps", ())
    if not steps:
        return 0.0
    last = getattr(steps[-1][1], "best_estimator_", steps[-1][1])
    if len(steps) == 1:
        return _log_jacobian(last, points)
    frame = Frame.of(points)
    design = np.column_stack([frame.standardise(points), np.ones(len(points))])
    transformed = np.asarray(model[:-1].transform(points), dtype=float)
    coefficients = np.linalg.lstsq(design, transformed)[0]
    misfit = np.abs(design @ coefficients - transformed).max(axis=0)
    if transformed.shape != points.shape or np.any(misfit > 1e-6 * transformed.std(axis=0)):
        raise ValueError(
            "`density_learner` is a pipeline whose transformation is not linear and invertible, "
            "so it gives the density of something other than `z`. Keep only scalers and "
            "rotations before its last step, or use the default learner."
        )
    own = np.linalg.slogdet(coefficients[:-1])[1] - frame.log_volume
    return float(own) + _log_jacobian(last, transformed)


def _require_unit_mass(nodes: Nodes) -> None:
    mass, variance = nodes.integrate(np.ones(len(nodes.masses)))
    # The allowance is wide because four replicates measure their own error roughly.
    if not abs(mass - 1) < min(0.1 + 10 * np.sqrt(variance), 0.75):
        raise ValueError(
            f"The density from `density_learner` integrates to about {mass:.3g} around the data, "
            "not 1. Its `score_samples` must return the log of a normalised density, with a "
            "bandwidth that suits the scale of every column. Put a scaler before it in a "
            "pipeline, or use the default learner."
        )
