"""How much information unequal sampling weights leave."""

import numpy as np

from npcausal._typing import FloatArray

# With fewer effective units than this, a weighted mean is far from normal.
FEWEST_EFFECTIVE = 30


def effective_size(weights: FloatArray) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.sum(weights**2))


def effective_sizes(weights: FloatArray) -> FloatArray:
    """The same for each column."""
    return np.apply_along_axis(effective_size, 0, weights)


def as_frequencies(weights: FloatArray) -> FloatArray:
    """Scale weights to sum to the effective sample size, since learners read them as counts."""
    return weights * weights.sum() / np.sum(weights**2)
