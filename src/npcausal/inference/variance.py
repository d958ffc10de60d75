"""The one route from influence values to sampling variance."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from npcausal._typing import FloatArray

if TYPE_CHECKING:
    from npcausal.data.sample import Units


def error_terms(influence: FloatArray, units: Units) -> FloatArray:
    """Each independent unit's part in the sampling error, as repeats × units.

    The norm of a row is a standard error, and the inner product of two estimates' rows is
    their covariance. Clusters get the delete-one-cluster jackknife, which is the usual
    G / (G − 1) sandwich when they are equal and does not shrink when a few dominate.
    """
    terms = influence * row_shares(units)
    shares = _cluster_shares(units)
    count = len(units.weights) if shares is None else len(shares)
    if count < 2:
        what = "rows" if units.clusters is None else "clusters"
        raise ValueError(f"A standard error needs at least 2 {what}, but there is {count}.")
    if units.clusters is None or shares is None or count == len(units.weights):
        return terms * math.sqrt(count / (count - 1))
    totals = np.array([np.bincount(units.clusters, weights=row) for row in terms])
    present = np.bincount(units.clusters) > 0
    return totals[:, present] * (math.sqrt((count - 1) / count) / (1 - shares))


def degrees_of_freedom(units: Units) -> float:
    """Infinite without clusters, and one less than their number with them."""
    shares = _cluster_shares(units)
    return math.inf if shares is None else len(shares) - 1.0


def row_shares(units: Units) -> FloatArray:
    """The sampling weights, scaled to sum to one."""
    return units.weights / units.weights.sum()


def norm(terms: FloatArray) -> FloatArray:
    """Root sum of squares along the last axis, where the squares themselves may overflow."""
    largest = np.abs(terms).max(axis=-1)
    scaled = terms / np.where(largest > 0, largest, 1.0)[..., None]
    return largest * np.sqrt(np.square(scaled, out=scaled).sum(axis=-1))


def pool_repeats(values: FloatArray, errors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The median over the last axis, and a standard error that includes the spread of splits.

    The variance is the median of se² + (value − median)², after Chernozhukov et al. (2018).
    """
    if values.shape[-1] == 1:
        return values[..., 0], errors[..., 0]
    centre = np.median(values, axis=-1)
    ordered = np.sort(np.hypot(errors, values - centre[..., None]), axis=-1)
    count = ordered.shape[-1]
    middle = ordered[..., (count - 1) // 2 : count // 2 + 1]
    return centre, norm(middle) / math.sqrt(middle.shape[-1])


def critical_value(level: float, df: float) -> float:
    """The half-width of a two-sided interval, in standard errors."""
    from scipy import special

    tail = (1 - checked_level(level)) / 2
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def two_sided_pvalue(statistic: float, df: float) -> float:
    """The level at which `critical_value` reaches the statistic, subtracted from one."""
    from scipy import special

    lower = -abs(statistic)
    return 2 * float(special.ndtr(lower) if math.isinf(df) else special.stdtr(df, lower))


def checked_level(level: float) -> float:
    """Refuse a confidence level that is not a proportion."""
    if not 0 < level < 1:
        raise ValueError(
            f"The confidence level must lie strictly between 0 and 1, but it is {level!r}. "
            "For a 95% interval, pass 0.95."
        )
    return float(level)


def _cluster_shares(units: Units) -> FloatArray | None:
    if units.clusters is None:
        return None
    shares = np.bincount(units.clusters, weights=row_shares(units))
    return shares[np.bincount(units.clusters) > 0]
