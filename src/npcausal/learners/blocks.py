"""Products with a long design, a block of rows at a time and in double precision."""

from typing import Any

import numpy as np

from npcausal._subsample import blocks_of
from npcausal._typing import FloatArray

_WHOLE, _BLOCK = 32_768, 4096


def row_blocks(n: int) -> list[slice]:
    """All rows at once or, if there are many, in blocks that fit in the cache."""
    return [slice(None)] if n <= _WHOLE else blocks_of(n, _BLOCK)


def product(design: FloatArray, coefficients: FloatArray) -> FloatArray:
    return np.concatenate([design[rows] @ coefficients for rows in row_blocks(len(design))])


def normal_equations(
    design: FloatArray, weights: FloatArray, weighted_targets: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """X′WX, and X′ times the targets."""
    gram: Any = 0
    moments: Any = 0
    for rows in row_blocks(len(design)):
        scaled = design[rows] * np.sqrt(weights[rows])[:, None]
        gram, moments = gram + scaled.T @ scaled, moments + design[rows].T @ weighted_targets[rows]
    return gram, moments
