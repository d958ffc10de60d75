"""An orthonormal series for a density, on the probability scale of a reference distribution.

With G the reference and U = G(Y), the density of Y is G′(y)·{1 + Σ β_j b_j(G(y))}, where the b_j
are orthonormal on [0, 1] and β_j = E b_j(U). A uniform reference with cosines is the plain series.
One fitted to the outcomes takes up their skewness and tails. It goes with Legendre polynomials,
which resolve the ends of [0, 1], where those tails are squeezed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.polynomial.legendre import legvander
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri

from npcausal._typing import FloatArray

_ROWS_PER_CELL, _MOST_FITTING_CELLS = 10, 100
# Integrals over the support use this many cells of each reference.
_CELLS = 2000


class Reference(Protocol):
    """A continuous distribution between two limits, and the basis that goes with it."""

    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...
    def cdf(self, y: FloatArray) -> FloatArray: ...
    def pdf(self, y: FloatArray) -> FloatArray: ...
    def quantile(self, u: FloatArray) -> FloatArray: ...
    def basis(self, u: FloatArray, terms: int) -> FloatArray:
        """Rows × (1, b_1, …, b_terms)."""


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    def cdf(self, y: FloatArray) -> FloatArray:
        return ((y - self.low) / (self.high - self.low)).clip(0, 1)

    def pdf(self, y: FloatArray) -> FloatArray:
        return ((self.low <= y) & (y <= self.high)) / (self.high - self.low)

    def quantile(self, u: FloatArray) -> FloatArray:
        return self.low + u * (self.high - self.low)

    def basis(self, u: FloatArray, terms: int) -> FloatArray:
        return cosines(u, terms)


@dataclass(frozen=True)
class Johnson:
    """Johnson's S_U, cut at two limits: offset + slope·asinh{(Y − centre)/width} is normal.

    Its limiting cases are the normal, the log-normal and, once cut, the uniform.
    """

    low: float
    high: float
    centre: float
    width: float
    offset: float
    slope: float

    @classmethod
    def fit(cls, y: FloatArray, weights: FloatArray, low: float, high: float) -> Johnson:
        """Minimise the χ² divergence ∫p²/G′ over cells of equal mass.

        Unlike the likelihood, it punishes a reference that is too thin anywhere, which is where
        a series would lack resolution. A few outliers cannot shape it.
        """

        cells = int(np.clip(len(y) // _ROWS_PER_CELL, 5, _MOST_FITTING_CELLS))
        left, median, right = quantiles(y, weights, np.array([0.16, 0.5, 0.84]))
        spread = (right - left) / 2 or high - low
        edges = np.r_[low, quantiles(y, weights, np.arange(1, cells) / cells), high]
        # Single precision erases the rounding of y's units, which a search would amplify.
        standard = np.clip((edges - median) / spread, -1e30, 1e30).astype("f").astype(float)
        standard, first = np.unique(standard, return_index=True)
        masses = np.diff(np.r_[0, first[1:-1], cells])

        def candidate(parameters: FloatArray) -> Johnson:
            """The last two parameters are the normal score at the median, and its log slope."""
            centre, log_width, score, log_slope = parameters
            width = np.exp(log_width)
            slope = np.exp(log_slope) * np.hypot(centre, width)
            offset = score + slope * np.arcsinh(centre / width)
            return cls(standard[0], standard[-1], centre, width, offset, slope)

        def loss(parameters: FloatArray) -> float:
            return float(
                np.log(masses**2 @ (1 / (np.diff(candidate(parameters).cdf(standard)) + 1e-12)))
            )

        bounds = [(-10, 10), (-3, 3), (-3, 3), (-3, 2)]
        best = candidate(minimize(loss, np.zeros(4), method="L-BFGS-B", bounds=bounds).x)
        centre, width = median + spread * best.centre, spread * best.width
        return cls(low, high, centre, width, best.offset, best.slope)

    def cdf(self, y: FloatArray) -> FloatArray:
        below, mass = self._cut()
        return ((ndtr(self._score(y)) - below) / mass).clip(0, 1)

    def pdf(self, y: FloatArray) -> FloatArray:
        normal = np.exp(-(self._score(y) ** 2) / 2) / np.sqrt(2 * np.pi)
        slope = self.slope / np.hypot(y - self.centre, self.width)
        return ((self.low <= y) & (y <= self.high)) * normal * slope / self._cut()[1]

    def quantile(self, u: FloatArray) -> FloatArray:
        below, mass = self._cut()
        score = ndtri((below + u * mass).clip(0, 1))
        y = self.centre + self.width * np.sinh((score - self.offset) / self.slope)
        return y.clip(self.low, self.high)

    def basis(self, u: FloatArray, terms: int) -> FloatArray:
        return legvander(2 * u - 1, terms) * np.sqrt(2 * np.arange(terms + 1) + 1)

    def _score(self, y: FloatArray) -> FloatArray:
        return self.offset + self.slope * np.arcsinh((y - self.centre) / self.width)

    def _cut(self) -> tuple[float, float]:
        """The uncut distribution's mass below `low`, and between the limits."""
        below, within = ndtr(self._score(np.array([self.low, self.high])))
        return below, within - below


def quantiles(y: FloatArray, weights: FloatArray, shares: FloatArray) -> FloatArray:
    """Weighted quantiles, interpolated so that rounding in the weights cannot make them jump."""
    order = np.argsort(y, kind="stable")
    reached = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(shares * weights.sum(), reached, y[order])


def cosines(u: FloatArray, terms: int) -> FloatArray:
    """1, then √2·cos(jπu) for j up to `terms`, as columns."""
    return chebvander(np.cos(np.pi * u), terms) * np.r_[1, np.full(terms, np.sqrt(2))]


def levels(count: int) -> FloatArray:
    """Points from 0 to 1, closer together at the ends, where polynomials change fastest."""
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2


def positive_mass(reference: Reference, coefficients: FloatArray) -> float:
    """The integral of a series after its negative parts are set to zero."""
    values = _cell_integrals(reference, levels(_CELLS), len(coefficients) - 1) @ coefficients
    return float(values.clip(0).sum())


def inner_products(references: Sequence[Reference], terms: int, unit: float) -> FloatArray:
    """∫ f·f′ dy for all the functions G′(y)·b_j(G(y)), with y measured in `unit`.

    Each function is averaged over cells that are narrow under every reference, which copes with
    jumps at the limits and with long tails.
    """
    edges = np.unique([reference.quantile(levels(_CELLS)) for reference in references])
    masses = np.hstack([_cell_integrals(each, each.cdf(edges), terms) for each in references])
    # Edges of two references may differ by rounding alone.
    return masses.T @ (masses / np.maximum(np.diff(edges) / unit, 1e-12)[:, None])


def _cell_integrals(reference: Reference, u: FloatArray, terms: int) -> FloatArray:
    return np.diff(u)[:, None] * reference.basis((u[1:] + u[:-1]) / 2, terms)
