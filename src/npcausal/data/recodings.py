"""Decide whether one variable is another in disguise.

Every test asks for an exact relation that chance could not have produced, so that a covariate
that is merely a strong predictor passes.
"""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import gammaln

from npcausal._typing import BoolArray, FloatArray, IntArray

_LOG_ODDS_AGAINST_CHANCE = math.log(1e6)
_ROUNDING = 1e-5  # of a typical deviation: what survives storage as 32-bit floats
_FEWEST_ROWS_FOR_RANKS = 50  # in fewer, a strong predictor can rank every row correctly
_ROWS_AROUND_CUT = 10
_MOST_CODES = 20


def beyond_chance(values: FloatArray, candidates: int) -> bool:
    """Whether the values have too many arrangements for any of `candidates` to match by luck."""
    counts = np.bincount(pd.factorize(values)[0])
    log_arrangements = gammaln(len(values) + 1) - gammaln(counts + 1).sum()
    return bool(log_arrangements > _LOG_ODDS_AGAINST_CHANCE + math.log(candidates))


def is_function(values: FloatArray | IntArray, of: FloatArray | IntArray) -> bool:
    codes, distinct = pd.factorize(of)
    any_value = np.empty(len(distinct), dtype=values.dtype)
    any_value[codes] = values
    return bool((any_value[codes] == values).all())


def follows(block: FloatArray, target: FloatArray) -> tuple[BoolArray, BoolArray]:
    """Which columns vary only with the target, and which are monotone in it. NaN is ignored."""
    order = np.argsort(target)
    starts = np.flatnonzero(np.diff(target[order], prepend=-np.inf))
    block = block[order]
    low, high = np.fmin.reduceat(block, starts), np.fmax.reduceat(block, starts)
    ceiling, floor = np.fmax.accumulate(high), np.fmin.accumulate(low)
    varies = ceiling[-1] > floor[-1]
    rises = ~(ceiling[:-1] > low[1:]).any(axis=0)
    falls = ~(floor[:-1] < high[1:]).any(axis=0)
    # Without repeated targets, every column would count as a function of the target.
    determined = ~(high > low).any(axis=0) & (len(starts) <= len(target) / 2 + 1)
    return varies & determined, varies & (rises | falls)


def linear_terms(block: FloatArray, target: FloatArray) -> IntArray | None:
    """The columns of which the target is an exact linear function, if there are any."""
    deviations, centred = target - target.mean(), block - block.mean(axis=0)
    spread, scales = np.abs(deviations).max(), np.abs(centred).max(axis=0)
    if spread == 0:
        return None
    scaled = centred / np.where(scales > 0, scales, 1)
    coefficients = np.linalg.lstsq(scaled, deviations / spread, rcond=1e-9)[0] * spread
    distances = np.abs(target - np.median(target))
    tolerance = _ROUNDING * np.median(distances[distances > 0])  # robust to a shared outlier
    if np.abs(deviations - scaled @ coefficients).max() > tolerance:
        return None
    return np.flatnonzero(np.abs(coefficients) > 10 * tolerance)


def fits_anything(block: FloatArray) -> bool:
    """Whether a few distinct rows repeat, as with many measurements on a few clusters."""
    are_indicators = ((block == 0) | (block == 1)).all()
    return not are_indicators and len(pd.DataFrame(block).drop_duplicates()) < block.shape[1] + 3


def is_recoded_outcome(column: FloatArray, y: FloatArray, arms: IntArray, candidates: int) -> bool:
    """Whether the column relabels, transforms or coarsens the outcome, or the reverse."""
    determined, monotone = (found[0] for found in follows(column[:, None], y))
    from_y, gives_y = is_function(column, of=y), is_function(y, of=column)
    if not (from_y or gives_y) or not beyond_chance(column if from_y else y, candidates):
        return False
    if from_y and gives_y:
        # Repeated rows pair up any two variables, so only small sets of codes count as labels.
        relabelled = determined and _are_codes(y) and _are_codes(column)
        ranks_agree = monotone and len(y) >= _FEWEST_ROWS_FOR_RANKS
        return bool(relabelled or ranks_agree or linear_terms(column[:, None], y) is not None)
    if not monotone or len(y) < _FEWEST_ROWS_FOR_RANKS:
        return False
    if gives_y:
        return _is_cut_from(coarse=y, fine=column)
    # An outcome without noise, such as 2x + a, reveals its covariate.
    noiseless = is_function(y, of=pd.factorize(column)[0] * (arms.max() + 1) + arms)
    return not noiseless and _is_cut_from(coarse=column, fine=y)


def _are_codes(values: FloatArray) -> bool:
    distinct = pd.unique(values)
    return len(distinct) <= _MOST_CODES and bool((distinct == np.round(distinct)).all())


def _is_cut_from(coarse: FloatArray, fine: FloatArray) -> bool:
    """Tell groups made by cutting a variable from groups that merely lie far apart in it.

    A cut falls where values are as crowded as elsewhere; real groups thin out before they meet.
    """
    order = np.argsort(fine)
    fine = fine[order]
    steps, is_cut = np.diff(fine), np.diff(coarse[order]) != 0
    cuts, inner_steps = np.flatnonzero(is_cut) + 1, steps[~is_cut & (steps > 0)]
    if len(inner_steps) <= len(cuts) / 4:  # light rounding, which merges few values
        return True
    if len(cuts) >= 4:
        unit = np.diff(np.unique(coarse)).min()
        rounded = 0.45 * unit <= np.abs(coarse[order] - fine).max() <= unit
        # The narrower cuts, since those in the tails are wide in any case.
        return bool(rounded or np.quantile(steps[is_cut], 0.25) <= 1.5 * np.median(inner_steps))
    groups = np.split(fine, cuts)
    spread = min(group.std() for group in groups if group[0] < group[-1])
    crowded = max(spread, steps[steps > 0].min())
    return any(
        above[_ROWS_AROUND_CUT - 1] - below[-_ROWS_AROUND_CUT] <= crowded
        for below, above in pairwise(groups)
        if min(len(below), len(above)) >= _ROWS_AROUND_CUT
    )
