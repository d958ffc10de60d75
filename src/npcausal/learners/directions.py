"""Waves along the few directions in which some targets rise or bend the most.

A curve in a sum of several columns is an interaction of every order, which products of two or
three columns leave out. On long data, that much is enough to bias an estimate.
"""

import numpy as np

from npcausal._typing import FloatArray
from npcausal.learners.screening import leading_columns
from npcausal.learners.smooth_features import Waves

_MOST_COLUMNS, _BENDS, _WAVES = 40, 3, 6


class DirectionWaves:
    """For each target, its linear index and its principal Hessian directions (Li 1992)."""

    def __init__(self, x: FloatArray, targets: FloatArray) -> None:
        """`x` is standardised."""
        ones, targets = np.ones(len(x)), targets - targets.mean(axis=0)
        scaled = targets / (np.abs(targets).mean(axis=0) + 1e-300)
        self.columns = leading_columns(x, scaled, ones, _MOST_COLUMNS)
        x = x[:, self.columns]
        variances, axes = np.linalg.eigh(x.T @ x / len(x))
        whitening = (axes / np.sqrt(variances.clip(1e-300)))[:, variances > 1e-6]
        white, directions = x @ whitening, []
        for target in scaled.T:
            slope = white.T @ target / len(x)
            bends, vectors = np.linalg.eigh(white.T * (target - white @ slope) @ white)
            sizes = np.abs(bends)
            sharpest = np.argsort(-sizes, kind="stable")[:_BENDS]
            directions += [slope, *vectors.T[sharpest]]
        self.directions = whitening @ np.transpose(directions)
        self.waves = Waves(x @ self.directions, ones, _WAVES)
        self.size = _WAVES * len(directions)

    def __call__(self, x: FloatArray) -> FloatArray:
        """Return features × rows, in single precision."""
        indices = (x[:, self.columns] @ self.directions).astype("f")
        return self.waves(indices).reshape(self.size, len(x))
