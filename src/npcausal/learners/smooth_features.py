"""Smooth features of standardised columns, scaled so that an ordinary ridge penalty suits them."""

import numpy as np

from npcausal._subsample import some_rows
from npcausal._typing import BoolArray, FloatArray
from npcausal.learners.penalised import inverse_root

_QUANTILE_ROWS = 5000


class Waves:
    """Cosines of rising frequency along each column, placed halfway between value and rank."""

    def __init__(self, x: FloatArray, weights: FloatArray, count: int) -> None:
        self.count = count
        self.levels = np.linspace(0, 1, 7)
        rows = some_rows(len(x), _QUANTILE_ROWS)
        x, weights = x[rows], weights[rows]
        order = np.argsort(x.T, axis=1)
        ordered = np.take_along_axis(x.T, order, axis=1)
        mass = np.cumsum(weights[order], axis=1) / weights.sum()
        positions = np.sum(mass[:, :, None] < self.levels - 1e-9, axis=1)
        quantiles = np.take_along_axis(ordered, positions, axis=1)
        self.knots = (quantiles + np.linspace(quantiles[:, 0], quantiles[:, -1], 7).T) / 2

    def __call__(self, x: FloatArray) -> FloatArray:
        """Return frequencies × columns × rows."""
        waves = np.ones((self.count + 1, *x.T.shape), x.dtype)
        for angle, column, knots in zip(waves[1], x.T, self.knots, strict=True):
            angle[:] = np.interp(column, knots, np.pi * self.levels)
        twice_first = 2 * np.cos(waves[1], out=waves[1])
        for k in range(2, self.count + 1):  # Chebyshev's recurrence is cheaper than more cosines.
            np.multiply(twice_first, waves[k - 1], out=waves[k])
            waves[k] -= waves[k - 2]
        return waves[1:]


def takes_many_values(x: FloatArray) -> BoolArray:
    """Flag the columns that have a value between their least and their greatest."""
    return np.any((x > x.min(axis=0)) & (x < x.max(axis=0)), axis=0)


def spread_rows(x: FloatArray, weights: FloatArray, count: int) -> FloatArray:
    """Pick up to `count` distinct rows, the same ones whatever order the rows come in."""
    scrambled = np.sin(37 * x @ np.sqrt(np.arange(2, x.shape[1] + 2))).round(10)
    _, first, codes = np.unique(scrambled, return_index=True, return_inverse=True)
    if len(first) <= count:
        return x[first]
    cumulative = np.cumsum(np.bincount(codes, weights)) / weights.sum()
    return x[first[np.unique(np.searchsorted(cumulative, (np.arange(count) + 0.4999) / count))]]


def gaussian_kernel(x: FloatArray, centres: FloatArray) -> FloatArray:
    exponent = x @ centres.T
    exponent -= np.sum(x**2, axis=1)[:, None] / 2
    exponent -= np.sum(centres**2, axis=1) / 2
    # The floor keeps slow subnormal numbers out of later products.
    return np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)


class Nystroem:
    """Features whose inner products approximate a Gaussian kernel with a scale per column."""

    def __init__(self, rows: FloatArray, scales: FloatArray) -> None:
        self.scales, self.centres = scales, rows * scales
        gram = gaussian_kernel(self.centres, self.centres)
        self.whitener = inverse_root(gram + 1e-7 * np.eye(len(gram))).T

    def __call__(self, x: FloatArray) -> FloatArray:
        return gaussian_kernel(x * self.scales, self.centres) @ self.whitener

    def gradient_variance(self, x: FloatArray, coefficients: FloatArray) -> FloatArray:
        """How much the slope in each column varies over `x`, summed over the fitted functions."""
        scaled = x * self.scales
        kernel = gaussian_kernel(scaled, self.centres)
        variance = np.zeros(x.shape[1])
        for dual in (self.whitener @ coefficients).T:
            slopes = kernel @ (dual[:, None] * self.centres) - (kernel @ dual)[:, None] * scaled
            variance += slopes.var(axis=0) * self.scales**2
        return variance
