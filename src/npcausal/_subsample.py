"""A fixed subsample of rows, for work that does not need them all."""

import numpy as np

from npcausal._typing import IntArray


def some_rows(n: int, most: int) -> IntArray | slice:
    """Choose at most `most` of `n` rows. A regular stride would alias with panel data."""
    if n <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n, most, replace=False))
