"""Find tied values, and undo the rounding that hides a density."""

import numpy as np

from npcausal._typing import FloatArray, IntArray


def distinct_values(column: FloatArray) -> tuple[FloatArray, IntArray]:
    """The sorted distinct values, and each row's position among them.

    Differences of rounded measurements agree only up to floating-point error, so a gap a
    thousand times smaller than those in the densest quarter of the data counts as a tie.
    """
    order = np.argsort(column)
    ordered = column[order]
    quarter = max(len(column) // 4, 1)
    densest_gap = np.min(ordered[quarter:] - ordered[:-quarter]) / quarter
    is_new = np.diff(ordered, prepend=-np.inf) > max(1e-3 * densest_gap, _float_error(ordered))
    positions = np.empty(len(column), dtype=np.intp)
    positions[order] = np.cumsum(is_new) - 1
    return ordered[is_new], positions


def _float_error(ordered: FloatArray) -> float:
    return 4 * float(np.spacing(abs(ordered[len(ordered) // 2])))


def unround(points: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Spread each set of tied values evenly over the interval that was rounded to it."""
    spread = np.empty_like(points)
    for axis, column in enumerate(points.T):
        values, positions = distinct_values(column)
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        step = np.minimum(gaps[:-1], gaps[1:]) if len(values) > 1 else np.ones(1)
        step[np.bincount(positions) == 1] = 0
        spread[:, axis] = column + step[positions] * rng.uniform(-0.5, 0.5, len(column))
    return spread
