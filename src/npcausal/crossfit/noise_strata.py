"""Split the rows by how noisy their residuals are, as far as an estimand's terms tell.

The second-order correction spreads its weight over all the rows that it is fitted on. A quiet
group's estimate would then take on a noisy group's errors, so each is corrected on its own.
Weighting one fit by the inverse variance is no substitute: the noisy group would keep its bias.
"""

from itertools import pairwise

import numpy as np
from scipy.special import chdtri

from npcausal._subsample import LONG, some_rows
from npcausal._typing import FloatArray, IntArray

_MOST_STRATA, _FEWEST_ROWS = 6, 30
# A cut must about double the variance, and be this unlikely under equal variances.
_LEAST_RATIO, _LEVEL = 1.4, 1e-3


def noise_strata(residuals: FloatArray, terms: FloatArray) -> list[IntArray]:
    """The rows of each stratum, or no strata if the noise is about even.

    `residuals` is rows × arms × targets, with NaN wherever there is none.
    """
    if not terms.size or not np.ptp(terms, axis=0).any():
        return []
    # Absolute residuals, since one far outcome would decide a comparison of squares.
    sizes = np.nansum(np.abs(residuals), axis=(1, 2))
    seen = np.flatnonzero(~np.isnan(residuals).all(axis=(1, 2)))
    seen = seen[some_rows(len(seen), LONG)]
    if not sizes[seen].any():
        return []
    sizes = sizes[seen] / sizes[seen].mean()
    spans = np.ptp(terms, axis=0)
    design = (terms - terms[seen].mean(axis=0))[:, spans > 0] / spans[spans > 0]
    slopes, _, rank, _ = np.linalg.lstsq(design[seen], sizes - 1, rcond=1e-9)
    level = (design @ slopes).round(8)  # so that a group's rows tie

    order = np.argsort(level[seen], kind="stable")
    levels, sizes = level[seen][order], sizes[order]
    ends = [0, len(sizes)]
    while len(ends) <= _MOST_STRATA:
        evidence, cut = max(_best_cut(levels, sizes, *each) for each in pairwise(ends))
        # The order was fitted to these sizes, which costs a degree of freedom for each term.
        if evidence <= chdtri(rank + 1, _LEVEL):
            break
        ends = sorted([*ends, cut])
    codes = np.searchsorted(levels[ends[1:-1]], level, side="right")
    return [np.flatnonzero(codes == k) for k in range(len(ends) - 1)] if len(ends) > 2 else []


def _best_cut(levels: FloatArray, sizes: FloatArray, start: int, stop: int) -> tuple[float, int]:
    """The χ² evidence for the best cut of a run of rows, and the first row above that cut."""
    levels, sizes, n = levels[start:stop], sizes[start:stop] + 1e-6, stop - start
    below = np.flatnonzero(np.diff(levels)) + 1
    sums = np.cumsum(sizes)[below - 1]
    low, high = sums / below, (sizes.sum() - sums) / (n - below)
    allowed = (np.minimum(below, n - below) >= _FEWEST_ROWS) & (high >= _LEAST_RATIO * low)
    if not allowed.any():
        return 0.0, start
    # The fall in a gamma model's deviance, which is then divided by its dispersion.
    gains = 2 * (n * np.log(sizes.mean()) - below * np.log(low) - (n - below) * np.log(high))
    best = np.where(allowed, gains, -np.inf).argmax()
    dispersion = np.var(sizes / np.where(np.arange(n) < below[best], low[best], high[best]))
    return float(gains[best] / (dispersion + 1e-12)), start + int(below[best])
