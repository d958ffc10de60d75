"""The light ridge that smooths residuals for a correction, leaving out a group at a time."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from npcausal._typing import FloatArray, IntArray
from npcausal._weights import effective_size
from npcausal.data.sample import Units

GROUPS = 10


def left_out_codes(units: Units) -> IntArray:
    """Each row's group, with clusters kept whole."""
    return (units.codes % GROUPS).astype(np.int8)


def left_out_groups(units: Units) -> list[IntArray]:
    """The rows of each group."""
    groups = left_out_codes(units)
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]


def solve_ridge(gram: FloatArray, moment: FloatArray) -> FloatArray:
    """Single-precision coefficients from a penalised Gram matrix, which is overwritten."""
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    return cho_solve(factor, moment, check_finite=False).astype("f")


def penalties(squared_norms: FloatArray, prior: FloatArray, weights: FloatArray) -> FloatArray:
    """Penalties inverse to the prior, set by the degrees of freedom of orthogonal features."""
    n = effective_size(weights)
    # More freedom removes more bias and lengthens the interval; this rate was set by simulation.
    freedom = min(3.7 * n**0.57, n / 3)
    signal = (squared_norms * np.where(np.isfinite(prior), prior, 0))[:, None]
    strengths = (signal.sum() + 1e-12) * np.logspace(1, -9, 101)
    freedoms = np.sum(signal / (signal + strengths), axis=0)
    # A basis that is small beside that freedom is hardly shrunk; a larger one keeps four fifths.
    kept = 1 - 0.2 * min(freedoms[-1] / freedom, 1)
    strength = np.interp(min(freedom, kept * freedoms[-1]), freedoms, strengths)
    # The floor outweighs the Gram matrix's rounding error, and steadies the constants.
    return strength / prior + 1e-4 * squared_norms + 1e-3
