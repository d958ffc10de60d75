"""The curve at one dose: a local polynomial regression of the pseudo-outcome.

With g(t) the powers of (t − a)/b, K the kernel and D = Pₙ[gKgᵀ], the estimate is the first entry
of β = D⁻¹Pₙ[gKξ]. Writing ℓ(t) for the first entry of D⁻¹g(t)K(t), its influence function is

    φ = ℓ(A){ξ − g(A)ᵀβ} + ∫ ℓ(t){μ(X, t) − m(t)} dP_A(t).

The integrand is interpolated between the nodes, and the residuals are those of leaving a row out.

A quadratic at the linear fit's bandwidth is the linear fit less an estimate of its bias, and
its φ includes the noise of that estimate (Calonico, Cattaneo and Farrell 2018).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.curves.bandwidth import Neighbours
from npcausal.curves.bins import kernel
from npcausal.data.sample import Units
from npcausal.inference.estimate import Estimate
from npcausal.inference.linear import Expansion
from npcausal.inference.variance import row_shares

_WINDOW = 8  # in bandwidths; beyond it the kernel is below rounding error
_LARGEST_HAT = 0.9
# Uneven weights make a variance less certain. But a row that dominates the error dominates the
# standard error too, so the degrees of freedom count no weight as heavier than this.
_HEAVY_WEIGHT = 2.5


@dataclass(frozen=True, eq=False)
class Curve:
    """All that the estimate at any dose needs, in memory that does not grow with the doses."""

    dose: FloatArray
    xi: FloatArray  # repeats × rows
    m: FloatArray  # repeats × rows: ξ without its weighted residual, for the plug-in estimate
    weight: FloatArray  # of each row's residual in ξ
    nodes: FloatArray
    deviations: FloatArray  # nodes × repeats × rows: centred μ(X, t) − m(t)
    units: Units
    neighbours: Neighbours
    bandwidth: float
    degree: int

    def at(self, a: float) -> Estimate:
        """θ(a), with its influence values."""
        (bandwidth,) = self.neighbours.usable(self.bandwidth, np.array([a]))
        rows = np.flatnonzero(np.abs(self.dose - a) < _WINDOW * bandwidth)
        u, shares = (self.dose[rows] - a) / bandwidth, row_shares(self.units)[rows]
        g, xi = np.vander(u, self.degree + 1, increasing=True).T, self.xi[:, rows]
        gk = g * kernel(u)
        solved = np.linalg.pinv(gk * shares @ g.T, hermitian=True) @ gk
        beta, ell = xi * shares @ solved.T, solved[0]

        influence = np.tensordot(self._on_nodes(ell * shares, rows), self.deviations, 1)
        # Leave-one-out residuals: the fit is drawn toward its own rows, most where they are few.
        hat = np.minimum(shares * (g * solved).sum(axis=0), _LARGEST_HAT)
        influence[:, rows] += ell * (xi - beta @ g) / (1 - hat)
        influence -= (influence @ row_shares(self.units))[:, None]
        noise = np.minimum(self.weight[rows], _HEAVY_WEIGHT)
        leverage = self._leverage(ell * shares * noise, rows)
        estimate = Estimate(Expansion(beta[:, 0], influence, self.units, leverage=leverage))
        return estimate.with_plugin(self.m[:, rows] @ (ell * shares))

    def _on_nodes(self, masses: FloatArray, rows: IntArray) -> FloatArray:
        """Share each row's mass between the nodes around its dose, as linear interpolation does."""
        lower, upper_part = self._between_nodes[0][rows], self._between_nodes[1][rows]
        count = len(self.nodes)
        upper = masses * upper_part
        return np.bincount(np.r_[lower, lower + 1], np.r_[masses - upper, upper], count).astype(
            float
        )

    @cached_property
    def _between_nodes(self) -> tuple[IntArray, FloatArray]:
        position = np.interp(self.dose, self.nodes, np.arange(len(self.nodes)))
        lower = np.minimum(position.astype(np.intp), len(self.nodes) - 2)
        return lower, position - lower

    def _leverage(self, loadings: FloatArray, rows: IntArray) -> FloatArray:
        """Each unit's expected share of the variance, which sets the degrees of freedom."""
        units = self.units.codes
        variances = np.bincount(units[rows], loadings**2, units.max() + 1)
        variances += 0.01 * variances.mean()  # every unit also contributes through m
        return variances / variances.sum()
