"""How much information unequal sampling weights leave."""

import numpy as np

from npcausal._typing import FloatArray


def effective_size(weights: FloatArray) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.sum(weights**2))


def as_frequencies(weights: FloatArray) -> FloatArray:
    """Scale weights to sum to the effective sample size, since learners read them as counts."""
    return weights * weights.sum() / np.sum(weights**2)
