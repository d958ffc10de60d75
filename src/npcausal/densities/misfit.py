"""Notice a shape that the default learner cannot follow, and estimate ∫p² without it.

Both half-sample fits blur a curved edge alike, and finer than calibration reaches. Close pairs
have no such bias but more noise, so they are used only on evidence of misfit.
"""

from itertools import product
from math import factorial

import numpy as np
from scipy.special import gammaincc

from npcausal._typing import FloatArray
from npcausal._weights import effective_size
from npcausal.data.sample import Sample
from npcausal.densities.halves import independent_halves
from npcausal.densities.joint import Blend, Copula, Placed, Slanted, fit_joint
from npcausal.densities.mixture import Mixture
from npcausal.densities.pairs import close_pair_estimate
from npcausal.densities.ties import unround
from npcausal.inference.estimate import Estimate

_DIMENSIONS = (2, 3)
_LEAST_ROWS = 200  # independent ones; fewer have too few close pairs
_MOST_ROWS = 2**15  # for the checks, so that a large sample that fits well pays little
_FEW_ROWS = 1000  # too few to pay for a third component
_LEAST_OVERLAP = 0.05
_LEAST_SEPARATION = 0.2
_CORNER_LEVEL = 1e-4


def estimate_if_misfit(
    fitted: Estimate, sample: Sample, repeats: int, rng: np.random.Generator
) -> Estimate | None:
    """The estimate from close pairs, or None if the one from the default learner can stand."""
    points = sample.x.matrix
    if points.shape[1] not in _DIMENSIONS:
        return None
    rows = np.concatenate(independent_halves(points, sample.units.clusters, rng))
    if len(rows) < _LEAST_ROWS:
        return None
    rows = rng.permutation(rows)[:_MOST_ROWS]
    checked = points[rows], sample.weights[rows]
    is_strained = imitates_shape(fit_joint(*checked, rng), *checked, rng)
    if not is_strained and len(points) > _MOST_ROWS:
        return None
    paired = close_pair_estimate(points, sample.units, repeats, rng)
    gap = paired - fitted  # one-sided, because shared bias can only lower the fitted estimate
    return paired if paired.est > 0 and (is_strained or gap.est > 2 * gap.se) else None


def imitates_shape(
    placed: Placed, points: FloatArray, weights: FloatArray, rng: np.random.Generator
) -> bool:
    """Whether the default fit to these rows only imitates their shape.

    Likelihood sees mass beyond an edge long before a comparison of the two estimates does.
    """
    if points.shape[1] not in _DIMENSIONS or len(points) < _LEAST_ROWS // 2:
        return False
    form = placed.standard.members[0] if isinstance(placed.standard, Blend) else placed.standard
    mixture = form.mixture if isinstance(form, Copula) else form
    if isinstance(mixture, Mixture):
        # Gaussians side by side tile a shape. Apart they are modes, and nested they are tails.
        is_few = effective_size(weights) < _FEW_ROWS
        return (
            len(mixture.shares) >= (2 if is_few else 3)
            and mixture.separation > _LEAST_SEPARATION
            and mixture.overlap(rng) > _LEAST_OVERLAP
        )
    axes = unround(placed.frame.standardise(points), rng)
    return _has_empty_corners(axes @ form.unmixing if isinstance(form, Slanted) else axes)


def _has_empty_corners(points: FloatArray) -> bool:
    """Independent columns' ranks fill the unit cube, and a rounded support leaves its corners."""
    count, dimension = points.shape
    ranks = (points.argsort(axis=0).argsort(axis=0) + 0.5) / count
    corners = np.array(list(product((0, 1), repeat=dimension)))
    reach = np.array([np.abs(ranks - corner).sum(axis=1).min() for corner in corners])
    # The rows expected in each corner's empty simplex are about standard exponential.
    expected = count * reach**dimension / factorial(dimension)
    return bool(gammaincc(len(corners), expected.sum()) < _CORNER_LEVEL)
