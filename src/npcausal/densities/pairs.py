"""Estimate ∫p² from the distances between rows, with no fitted density.

∫p² is the density of Z − Z′ at zero. Averaged over directions, that density at distance t is
∫p² − at − bt² + O(t³), where a comes from jumps in p and b from curvature and corners. So a
quadratic fitted to the close pairs extrapolates to ∫p², whatever the shape of an edge.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gamma

from npcausal._roots import gram_root
from npcausal._typing import FloatArray, IntArray
from npcausal.data.sample import Units
from npcausal.densities.frame import Frame
from npcausal.densities.ties import unround
from npcausal.inference.estimate import Estimate

_NEIGHBOURS = 160  # of an average row at the widest radius; fixed, so the work is O(n log n)
_LARGEST_SHARE = 0.15  # of all pairs
_VOLUMES = 0.5 ** np.arange(6)  # of the balls that are tried, relative to the widest
_LEAST_PAIRS = 1400  # in a ball; with fewer, its standard error is unreliable
_BLOCK = 512  # rows whose pairs are in memory at once


def close_pair_estimate(
    points: FloatArray, units: Units, repeats: int, rng: np.random.Generator
) -> Estimate:
    """The U-statistic at the widest radius that narrower ones do not contradict."""
    count, dimension = points.shape
    clusters = units.codes
    frame = Frame.of(points)
    points = unround(frame.standardise(points), rng)
    share = min(_NEIGHBOURS / count, _LARGEST_SHARE)
    matrix, radius = _neighbourhood(points, clusters, share, rng)
    rungs = max(np.count_nonzero(_VOLUMES * share * count**2 / 2 >= _LEAST_PAIRS), 1)
    sums = _kernel_sums(points @ matrix / radius, units.weights, clusters)[:rungs]
    sums *= np.exp(np.linalg.slogdet(matrix)[1] - dimension * np.log(radius) - frame.log_volume)

    partners = units.weights.sum() - np.bincount(clusters, units.weights)[clusters]
    values = (sums @ units.weights / (partners @ units.weights))[:, None]
    # These scores' variance holds the pairs' own noise twice. The excess is left in, to allow
    # for the choice of radius and for the cubic term.
    scores = values + 2 * (sums - values * partners) / np.average(partners, weights=units.weights)
    ladder = [Estimate.from_scores(np.tile(row, (repeats, 1)), units) for row in scores]
    return _widest_consistent(ladder)


def _widest_consistent(ladder: list[Estimate]) -> Estimate:
    """Lepski's rule. Where it finds bias, some is left below its notice, so it goes a step on."""
    # A chance excess at the narrowest radius would reject every other, so it must be larger.
    limits = [2] * (len(ladder) - 1) + [3]
    for rung, estimate in enumerate(ladder[:-1]):
        gaps = (narrower - estimate for narrower in ladder[rung + 1 :])
        if all(abs(gap.est) < z * gap.se for gap, z in zip(gaps, limits[rung + 1 :], strict=True)):
            return ladder[rung + 1] if rung else estimate
    return ladder[-1]


def _neighbourhood(
    points: FloatArray, clusters: IntArray, share: float, rng: np.random.Generator
) -> tuple[FloatArray, float]:
    """A linear map that makes close pairs' differences round, and the radius that holds them."""
    count, dimension = points.shape
    left, right = rng.integers(count, size=(2, max(2 * count, 2**15)))
    differences = (points[left] - points[right])[clusters[left] != clusters[right]]
    matrix = np.eye(dimension)
    # Narrowing down keeps far modes and outliers from setting the shape.
    for kept in (1, 0.5, _LARGEST_SHARE, _LARGEST_SHARE, share, share):
        mapped = differences @ matrix
        lengths = np.linalg.norm(mapped, axis=1)
        close = mapped[lengths <= np.quantile(lengths, kept)]
        matrix = matrix @ np.linalg.inv(gram_root(close / np.sqrt(len(close))))
    return matrix, float(np.quantile(np.linalg.norm(differences @ matrix, axis=1), share))


def _kernel_sums(points: FloatArray, weights: FloatArray, clusters: IntArray) -> FloatArray:
    """Radii × rows: the weighted kernel summed over other clusters' rows, within radius one."""
    count, dimension = points.shape
    # The quadratic on the unit ball whose integral is one and whose moments in t and t² are zero.
    powers = np.arange(3)
    surface = 2 * np.pi ** (dimension / 2) / gamma(dimension / 2)
    kernel = np.linalg.inv(surface / (dimension + powers + powers[:, None]))[0, ::-1]
    tree = KDTree(points)
    sums = np.empty((len(_VOLUMES), count))
    for rows in np.array_split(tree.indices, count // _BLOCK + 1):
        pairs = KDTree(points[rows]).sparse_distance_matrix(tree, 1.0, output_type="ndarray")
        is_kept = clusters[rows][pairs["i"]] != clusters[pairs["j"]]
        row, weight, distance = pairs["i"], weights[pairs["j"]], pairs["v"]
        for rung, volume in enumerate(_VOLUMES):
            radius = volume ** (1 / dimension)
            kept = np.flatnonzero(is_kept & (distance < radius))
            row, weight, distance, is_kept = row[kept], weight[kept], distance[kept], is_kept[kept]
            heights = weight * np.polyval(kernel, distance / radius) / volume
            sums[rung, rows] = np.bincount(row, heights, len(rows))
    return sums
