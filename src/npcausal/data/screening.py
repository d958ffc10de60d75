"""Keep checks on large samples cheap: screen on a few rows, then confirm on all."""

import hashlib
from collections import Counter
from typing import Any

import numpy as np

from npcausal._typing import FloatArray, IntArray

SCREEN_ROWS = 512


def screen_rows(rows: int, count: int = SCREEN_ROWS) -> IntArray:
    """The same scattered rows for every sample of this size."""
    if rows <= count:
        return np.arange(rows)
    # Multiples of the golden ratio spread evenly and follow no period in the data.
    return np.unique((np.arange(count) * 0.6180339887498949 % 1 * rows).astype(np.intp))


def digest(*arrays: Any) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update((array + 0).tobytes())  # adding zero turns -0.0 into 0.0
    return hashed.hexdigest()


def informative_columns(matrix: FloatArray) -> IntArray:
    """The columns that are not constant and do not repeat an earlier one."""
    screen = matrix[screen_rows(len(matrix))]
    varies = (screen != screen[0]).any(axis=0)
    glimpses = [(column + 0.0).tobytes() for column in screen.T]
    sightings = Counter(glimpses)
    kept, seen = [], set()
    for position, glimpse in enumerate(glimpses):
        if not varies[position] or sightings[glimpse] > 1:
            column = np.ascontiguousarray(matrix[:, position])
            if column.min() == column.max() or (whole := digest(column)) in seen:
                continue
            seen.add(whole)
        kept.append(position)
    return np.array(kept, dtype=np.intp)
