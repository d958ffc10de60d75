"""A cosine series for a density, on the probability scale of a smooth reference distribution.

With G the reference and U = G(Y), the density of Y is G′(y)·{1 + Σ β_j b_j(G(y))}, where
b_j(u) = √2·cos(jπu) and β_j = E b_j(U). A uniform reference gives the plain cosine series. One
fitted to the outcomes takes up their skewness and tails, and puts the resolution where they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import ndtr, ndtri

from npcausal._typing import FloatArray

# The reference is fitted to this many quantiles, so that a few outliers cannot shape it.
_QUANTILES = 200
_CELLS = 2000


class Reference(Protocol):
    """A continuous distribution between two limits."""

    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...
    def cdf(self, y: FloatArray) -> FloatArray: ...
    def pdf(self, y: FloatArray) -> FloatArray: ...
    def quantile(self, u: FloatArray) -> FloatArray: ...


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
        """Maximise the likelihood, in a way that follows any shift and scale of `y`."""
        from scipy.optimize import minimize

        levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        points = quantiles(y, weights, levels)
        median = float(np.median(points))
        spread = float(np.subtract(*np.quantile(points, [0.84, 0.16]))) / 2 or high - low
        # Single precision erases the rounding of y's units, which a search would amplify.
        standard = np.clip((np.r_[low, high, points] - median) / spread, -1e30, 1e30)
        standard = standard.astype("f").astype(float)

        def candidate(parameters: FloatArray) -> Johnson:
            """The last two parameters are the normal score at the median, and its log slope."""
            centre, log_width, score, log_slope = parameters
            width = np.exp(log_width)
            slope = np.exp(log_slope) * np.hypot(centre, width)
            offset = score + slope * np.arcsinh(centre / width)
            return cls(standard[0], standard[1], centre, width, offset, slope)

        def loss(parameters: FloatArray) -> float:
            return -float(candidate(parameters)._log_pdf(standard[2:]).mean())

        bounds = [(-10, 10), (-3, 3), (-3, 3), (-3, 2)]
        best = candidate(minimize(loss, np.zeros(4), method="L-BFGS-B", bounds=bounds).x)
        centre, width = median + spread * best.centre, spread * best.width
        return cls(low, high, centre, width, best.offset, best.slope)

    def cdf(self, y: FloatArray) -> FloatArray:
        below, mass = self._cut()
        return ((ndtr(self._score(y)) - below) / mass).clip(0, 1)

    def pdf(self, y: FloatArray) -> FloatArray:
        return ((self.low <= y) & (y <= self.high)) * np.exp(self._log_pdf(y))

    def quantile(self, u: FloatArray) -> FloatArray:
        below, mass = self._cut()
        score = ndtri((below + u * mass).clip(0, 1))
        y = self.centre + self.width * np.sinh((score - self.offset) / self.slope)
        return y.clip(self.low, self.high)

    def _score(self, y: FloatArray) -> FloatArray:
        return self.offset + self.slope * np.arcsinh((y - self.centre) / self.width)

    def _cut(self) -> tuple[float, float]:
        """The uncut distribution's mass below `low`, and between the limits."""
        below, within = ndtr(self._score(np.array([self.low, self.high])))
        return below, within - below

    def _log_pdf(self, y: FloatArray) -> FloatArray:
        constant = np.log(self.slope / (self._cut()[1] * np.sqrt(2 * np.pi)))
        return constant - self._score(y) ** 2 / 2 - np.log(np.hypot(y - self.centre, self.width))


def quantiles(y: FloatArray, weights: FloatArray, levels: FloatArray) -> FloatArray:
    """Weighted quantiles, interpolated so that rounding in the weights cannot make them jump."""
    order = np.argsort(y, kind="stable")
    reached = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(levels * weights.sum(), reached, y[order])


def cosines(u: FloatArray, terms: int) -> FloatArray:
    """Rows × (1, b_1, …, b_terms), which are orthonormal on [0, 1]."""
    return chebvander(np.cos(np.pi * u), terms) * np.r_[1, np.full(terms, np.sqrt(2))]


def positive_mass(coefficients: FloatArray) -> float:
    """The integral of a series after its negative parts are set to zero."""
    values = cosines((np.arange(_CELLS) + 0.5) / _CELLS, len(coefficients) - 1) @ coefficients
    return float(values.clip(0).mean())


def inner_products(references: Sequence[Reference], terms: int, unit: float) -> FloatArray:
    """∫ f·f′ dy for all the functions G′(y)·b_j(G(y)), with y measured in `unit`.

    Each function is averaged exactly over cells that are narrow under every reference, which
    copes with jumps at the limits and with long tails.
    """
    levels = np.linspace(0, 1, _CELLS + 1)
    edges = np.unique([reference.quantile(levels) for reference in references])
    frequencies = np.pi * np.arange(1, terms + 1)
    integrals = []
    for reference in references:
        u = reference.cdf(edges)[:, None]
        integrals += [u, np.sqrt(2) * np.sin(u * frequencies) / frequencies]
    masses = np.diff(np.hstack(integrals), axis=0)
    # Edges of two references may differ by rounding alone.
    return masses.T @ (masses / np.maximum(np.diff(edges) / unit, 1e-12)[:, None])
