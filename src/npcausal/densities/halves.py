"""Split training rows in two, for density fits whose errors are independent."""

import numpy as np

from npcausal._subsample import random_places
from npcausal._typing import FloatArray, IntArray
from npcausal.densities.calibration import divide

_LEAST_ROWS = 30


def independent_halves(
    points: FloatArray, clusters: IntArray | None, rng: np.random.Generator
) -> list[IntArray]:
    """The rows of each half. No cluster is in both."""
    if clusters is None:
        return [np.sort(rows) for rows in np.array_split(rng.permutation(len(points)), 2)]
    codes = np.unique_inverse(clusters).inverse_indices
    side = random_places(codes, rng) % 2
    # Learners take rows to be independent, and would fit a spike to each tight cluster.
    step = design_effect(points, codes)
    return [_thin(np.flatnonzero(side == half), codes, step, rng) for half in (0, 1)]


def design_effect(points: FloatArray, codes: IntArray) -> float:
    """How many times clustering multiplies the variance of a histogram of the points."""
    cell = divide(points, len(points)).locate(points)
    shares, sizes = np.bincount(cell) / len(cell), np.bincount(codes)
    counts = np.unique_counts(codes * len(shares) + cell).counts
    # Σ (count − size × share)² over clusters and cells, without forming the whole table.
    squares = counts @ counts - 2 * sizes[codes] @ shares[cell] + sizes @ sizes * (shares @ shares)
    return max(float(squares / (len(cell) * (1 - shares @ shares))), 1.0)


def _thin(rows: IntArray, codes: IntArray, step: float, rng: np.random.Generator) -> IntArray:
    """Keep one row in every `step`, with equal chances and evenly over the clusters."""
    step = min(step, max(len(rows) / _LEAST_ROWS, 1.0))
    lined_up = rows[np.lexsort((rng.random(len(rows)), codes[rows]))]
    return np.sort(lined_up[np.arange(step * rng.random(), len(rows), step).astype(np.intp)])
