"""Subsamples, random groups and blocks of rows, for work that does not need them all at once."""

import numpy as np

from npcausal._typing import FloatArray, IntArray

# Beyond this many rows, what is learned once for all rows is learned on a subsample.
LONG = 200_000
# Not a seed that anyone would pick: data simulated from the same one would decide the lottery.
_LOTTERY_SEED = 0x9C5E_71B3_D2A8_406F


def some_rows(n: int, most: int) -> IntArray | slice:
    """Choose at most `most` of `n` rows. A regular stride would alias with panel data."""
    if n <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n, most, replace=False))


def enough_rows(n: int) -> int:
    """How many rows of each group to learn from, in a sample of `n`.

    The error from learning on m rows enters an estimate at order 1/m. This m grows as n^(2/3),
    so that error shrinks faster than the standard error.
    """
    return round(62_500 * max(n / 1e6, 1) ** (2 / 3))


def thinned(groups: IntArray, most: int) -> tuple[IntArray, FloatArray]:
    """About `most` rows of each group, or all of a smaller one; and each group's sampling rate.

    Every call draws by the same lottery, so finer groups keep all that coarser ones do.
    """
    rates = most / np.maximum(np.bincount(groups), most)
    lottery = np.random.default_rng(_LOTTERY_SEED).random(len(groups), dtype=np.float32)
    return np.flatnonzero(lottery < rates.astype(np.float32)[groups]), rates


def some_of_each(groups: IntArray, most: int) -> IntArray | slice:
    """Exactly `most` rows of each group, or all of a smaller one. Unlike `thinned`, not nested."""
    if len(groups) <= most:
        return slice(None)
    members = (np.flatnonzero(groups == group) for group in np.unique(groups))
    kept = [rows[some_rows(len(rows), most)] for rows in members]
    return np.sort(np.concatenate(kept))


def random_places(units: IntArray, rng: np.random.Generator) -> IntArray:
    """Each row's place when the units are lined up at random. Its remainder deals out groups."""
    codes = np.unique_inverse(units).inverse_indices
    return rng.permutation(codes.max() + 1)[codes]


def blocks_of(n: int, size: int) -> list[slice]:
    """Consecutive runs of `size` that cover `n` rows or columns."""
    return [slice(start, start + size) for start in range(0, n, size)]
