"""Fixed subsamples of rows, for work that does not need them all."""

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
