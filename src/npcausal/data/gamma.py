"""Read the sizes of hidden confounding to allow for."""

from typing import Any

import numpy as np

from npcausal._checks import finite_vector
from npcausal._typing import FloatArray

MOST_GAMMAS = 1000


def read_gamma(gamma: Any, most: int = MOST_GAMMAS) -> FloatArray:
    """The distinct values, in rising order."""
    values = np.empty(0) if isinstance(gamma, bool | str) else finite_vector(gamma)
    if not 0 < len(values) <= most or values.min() < 0:
        several = f", or a list of up to {most:,}" if most > 1 else ""
        raise ValueError(
            f"gamma must be a finite number from 0{several}; got {gamma!r:.60}. It is the most "
            "that confounding could shift a mean outcome between arms, in the outcome's units."
        )
    return np.unique(values) + 0.0
