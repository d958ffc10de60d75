"""Find covariate values far beyond all the others, such as 99999 typed for "unknown"."""

import numpy as np

from npcausal._subsample import some_rows
from npcausal._typing import FloatArray

# A value is far when it lies this many times the middle 80% of the distinct values outside them.
_FAR = 10
_ROWS_FOR_QUANTILES = 2000


def usual_ranges(matrix: FloatArray) -> dict[int, tuple[float, float]]:
    """For each column that has far values, the range of its other values."""
    ordered = np.sort(matrix[some_rows(len(matrix), _ROWS_FOR_QUANTILES)], axis=0)
    # Ranking distinct values counts a code once, however many rows have it.
    rank = np.cumsum(np.diff(ordered, axis=0, prepend=ordered[:1]) > 0, axis=0)
    trimmed = np.where(rank[-1] >= 3, np.ceil(rank[-1] / 10), 0)
    low, high = (
        ordered[np.argmax(rank >= wanted, axis=0), np.arange(matrix.shape[1])]
        for wanted in (trimmed, rank[-1] - trimmed)
    )
    reach = np.where(trimmed > 0, _FAR * (high - low), np.inf)
    low, high = low - reach, high + reach
    ranges = {}
    for column in np.flatnonzero((matrix.min(axis=0) < low) | (matrix.max(axis=0) > high)):
        values = matrix[:, column]
        usual = values[(values >= low[column]) & (values <= high[column])]
        ranges[int(column)] = float(usual.min()), float(usual.max())
    return ranges
