"""Kernel smoothing at the rows' own positions, in time that is linear in the rows."""

from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray, IntArray

_CUTS = 128  # by quantile, and as many again by length


def kernel(u: FloatArray) -> FloatArray:
    """The Gaussian kernel, up to a constant."""
    return np.exp(-0.5 * u * u)


@dataclass(frozen=True, eq=False)
class Bins:
    """Rows in narrow groups, each treated as one point at its mean position."""

    of_row: IntArray
    centres: FloatArray
    mass: FloatArray
    weights: FloatArray  # of the rows

    @classmethod
    def of(cls, positions: FloatArray, weights: FloatArray) -> Bins:
        steps = np.linspace(0, 1, _CUTS)
        low, high = np.quantile(positions, [0.01, 0.99])
        # The offset keeps the even cuts off rounded positions, whose side would be arbitrary.
        even = low + (high - low) * (steps + np.pi / 1000)
        cuts = np.union1d(np.quantile(positions, steps, method="lower"), even)
        of_row = np.unique_inverse(np.searchsorted(cuts, positions)).inverse_indices
        mass = np.bincount(of_row, weights).astype(float)
        return cls(of_row, np.bincount(of_row, weights * positions) / mass, mass, weights)

    def totals(self, values: FloatArray) -> FloatArray:
        """The weighted sum in each bin."""
        return np.bincount(self.of_row, self.weights * values).astype(float)

    def local_mean(self, values: FloatArray, bandwidth: float) -> FloatArray:
        """The kernel-weighted mean around each centre."""
        k = kernel((self.centres - self.centres[:, None]) / bandwidth)
        return k @ self.totals(values) / (k @ self.mass)

    def local_linear(self, bandwidths: FloatArray) -> FloatArray:
        """The matrix from `totals` to the fits at the centres, each with its own bandwidth."""
        u = (self.centres - self.centres[:, None]) / bandwidths[:, None]
        k = kernel(u)
        s0, s1, s2 = ((k * power @ self.mass)[:, None] for power in (1, u, u * u))
        s2 += 1e-12 * s0  # a bin that is alone in its window has no slope
        return k * (s2 - s1 * u) / (s0 * s2 - s1 * s1)

    def at_rows(self, fitted: FloatArray, positions: FloatArray) -> FloatArray:
        """Values at the centres, interpolated."""
        return np.interp(positions, self.centres, fitted)
