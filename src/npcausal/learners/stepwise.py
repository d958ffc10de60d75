"""Add and drop least-squares terms by sweeping their Gram matrix."""

import numpy as np
from scipy.linalg.blas import dger

from npcausal._typing import BoolArray, FloatArray

# A term with less than this share of its squared norm outside the model is collinear with it.
_COLLINEAR = 1e-4


def stepwise(
    gram: FloatArray, moments: FloatArray, n_start: int, costs: FloatArray, most_added: int
) -> tuple[BoolArray, FloatArray]:
    """Start from the first `n_start` terms, and keep those that lower the error by their cost.

    `gram` has a unit diagonal, `moments` is terms × targets, and a cost of −inf forces a term in.
    Returns which terms are kept, and their coefficients.
    """
    size = len(gram)
    table = np.empty((size, size + moments.shape[1]), order="F")
    table[:, :size], table[:, size:] = gram, moments
    inverse = np.linalg.inv(gram[:n_start, :n_start] + 1e-6 * np.eye(n_start))
    solved = inverse @ table[:n_start, n_start:]
    table[n_start:, n_start:] -= gram[n_start:, :n_start] @ solved
    table[:n_start, :n_start], table[:n_start, n_start:] = -inverse, solved
    table[n_start:, :n_start] = solved[:, : size - n_start].T

    # +1 for a term that could enter, and −1 for one that could leave.
    move = np.where(np.arange(size) < n_start, -1.0, 1.0)
    pivots, effects = table.diagonal(), table[:, size:]
    for _ in range(size + 2 * most_added):
        change = np.einsum("ij,ij->i", effects, effects) / np.maximum(move * pivots, _COLLINEAR)
        profit = move * (change - costs)
        profit[(move > 0) & ((pivots < _COLLINEAR) | (most_added <= 0))] = -np.inf
        # Rounding lets the earlier of two equivalent terms win, whatever the rounding error.
        best = int(np.argmax(profit >= profit.max() - 1e-3 * abs(profit.max())))
        if not profit[best] > 0:
            break
        most_added -= int(move[best] > 0)
        pivot, row = pivots[best], table[best].copy()
        dger(-1 / pivot, row[:size], row, a=table, overwrite_a=True)
        table[best] = move[best] * row / pivot
        table[:, best] = table[best, :size]
        table[best, best] = -1 / pivot
        move[best] *= -1
    kept = move < 0
    return kept, effects[kept]
