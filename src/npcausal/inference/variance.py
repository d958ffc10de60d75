"""The one route from influence values to sampling variance."""

import math

import numpy as np
from scipy import special

from npcausal._typing import FloatArray
from npcausal.data.sample import Units

_DOMINANT_SHARE = 0.05


def error_terms(influence: FloatArray, units: Units, leverage: FloatArray | None) -> FloatArray:
    """Each independent unit's part in the sampling error, as repeats × units.

    The norm of a row is a standard error, and the inner product of two estimates' rows is
    their covariance. Clusters get the delete-one-cluster jackknife, which is the usual
    G / (G − 1) sandwich when they are equal and does not shrink when a few dominate.
    """
    terms = influence * row_shares(units)
    # Among rows of ordinary weight, a leverage by row sets only the degrees of freedom.
    if leverage is None or (units.clusters is None and not _one_weight_dominates(units)):
        return terms * math.sqrt(terms.shape[1] / (terms.shape[1] - 1))
    totals = terms
    if units.clusters is not None:
        totals = np.array([np.bincount(units.clusters, weights=row) for row in terms])
    count = np.count_nonzero(leverage)
    return totals * np.where(leverage > 0, math.sqrt((count - 1) / count) / (1 - leverage), 1.0)


def degrees_of_freedom(units: Units, leverage: FloatArray | None) -> float:
    """Infinite without clusters, G − 1 with G equal ones, and fewer the more they differ.

    This is Satterthwaite's approximation for the jackknife variance of a mean of independent
    rows, in the manner of Bell and McCaffrey (2002). Without clusters, a `leverage` by row
    marks an estimate that rests on few of the rows.
    """
    if leverage is None:
        return math.inf if units.clusters is None else len(units.clusters) - 1.0
    shares = leverage[leverage > 0] / leverage.sum()
    odds = shares / (1 - shares)
    squares = odds**2
    # The sum over pairs goes through running totals: (Σ)² − Σ² cancels if one cluster dominates.
    df = odds.sum() ** 2 / (squares.sum() + 2 * (squares[1:] * np.cumsum(squares)[:-1]).sum())
    return round(float(df), 9)


def cluster_leverage(units: Units, population: FloatArray | float = 1.0) -> FloatArray | None:
    """Each cluster's share of the population's weight; None if the rows are independent.

    If one row's sampling weight dominates, the rows count as clusters of unequal size.
    """
    totals: FloatArray = units.weights * population
    if units.clusters is None:
        count, what = len(units.weights), "rows"
    else:
        totals = np.bincount(units.clusters, weights=totals).astype(float)
        count, what = int(np.count_nonzero(totals)), "clusters"
    if count < 2:
        raise ValueError(
            f"A standard error needs at least 2 {what} in the population that is averaged over, "
            f"but it has {count}."
        )
    single_rows = units.clusters is None or np.bincount(units.clusters).max() == 1
    if single_rows and not _one_weight_dominates(units):
        return None
    return totals / totals.sum()


def _one_weight_dominates(units: Units) -> bool:
    return bool(row_shares(units).max() >= max(_DOMINANT_SHARE, 10 / len(units.weights)))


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
    deviations = values - centre[..., None]
    widened = np.hypot(errors, deviations)
    ordered = np.sort(widened, axis=-1)
    count = ordered.shape[-1]
    middle = ordered[..., (count - 1) // 2 : count // 2 + 1]
    return centre, norm(middle) / math.sqrt(middle.shape[-1])


def critical_value(level: float, df: float) -> float:
    """The half-width of a two-sided interval, in standard errors."""

    tail = (1 - checked_level(level)) / 2
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def two_sided_pvalue(statistic: float, df: float) -> float:
    """The level at which `critical_value` reaches the statistic, subtracted from one."""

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
