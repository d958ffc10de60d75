"""The density of one variable: an average over all ways to cut it into log-linear pieces.

Pieces need not join, so edges, jumps and gaps cost no more than smooth stretches do.
"""

from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.densities.mixture import PARAMETER_PRICE

_MOST_CELLS = 384  # the search over cuts is quadratic in this, and in nothing else
_STEEPEST = 200.0  # change of log density across one piece; keeps exp() finite


@dataclass(frozen=True, eq=False)
class Marginal:
    """Log-linear between knots. Beyond them it falls as 1/x², so no outlier is impossible."""

    knots: FloatArray
    masses: FloatArray  # of the cells between knots
    tilts: FloatArray  # change of log density across each cell
    tail_mass: float  # on each side
    tail_scales: FloatArray  # left and right
    merit: float  # log likelihood of the training data, less the price of complexity

    def evaluate(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The log density and the distribution function."""
        inside = np.clip(x, self.knots[0], self.knots[-1])
        cell = np.searchsorted(self.knots[1:-1], inside)
        widths, tilt = np.diff(self.knots), self.tilts[cell]
        position = (inside - self.knots[cell]) / widths[cell]
        log_heights = np.log(self.masses / widths * self.tilts / np.expm1(self.tilts))
        log_density = log_heights[cell] + tilt * position
        cdf = self._mass_before()[cell] + self.masses[cell] * _tilted_cdf(position, tilt)

        tail = np.flatnonzero(x != inside)
        is_right = x[tail] > inside[tail]
        scale = self.tail_scales[is_right.astype(np.intp)]
        reach = 1 + np.abs(x[tail] - inside[tail]) / scale
        log_density[tail] = np.log(self.tail_mass / scale) - 2 * np.log(reach)
        cdf[tail] = np.where(is_right, 1 - self.tail_mass / reach, self.tail_mass / reach)
        return log_density, cdf

    def quantile(self, probability: FloatArray) -> FloatArray:
        probability = np.clip(probability, 1e-15, 1 - 1e-15)
        before = self._mass_before()
        cell = np.searchsorted(before[1:], probability)
        share, tilt = (probability - before[cell]) / self.masses[cell], self.tilts[cell]
        position = np.log1p(np.clip(share, 0, 1 - 1e-15) * np.expm1(tilt)) / tilt
        left, right = self.tail_scales
        return (
            self.knots[cell]
            + np.diff(self.knots)[cell] * position
            - left * np.maximum(self.tail_mass / probability - 1, 0)
            + right * np.maximum(self.tail_mass / (1 - probability) - 1, 0)
        )

    def _mass_before(self) -> FloatArray:
        return self.tail_mass + np.cumsum(self.masses) - self.masses


def fit_marginal(x: FloatArray, weights: FloatArray) -> Marginal:
    """Fit values without ties, whose weights sum to the effective sample size."""
    order = np.argsort(x)
    x, weights = x[order], weights[order]
    ranks = _knot_ranks(x)
    knots = x[ranks]
    # The gap between two neighbours holds half of the weight of each.
    gap_weights = (weights[1:] + weights[:-1]) / 2
    counts = np.add.reduceat(gap_weights, ranks[:-1])
    sums = np.add.reduceat(gap_weights * (x[1:] + x[:-1]) / 2, ranks[:-1])

    # A piece is a run of cells, from `first` to `last`.
    first, last = np.triu_indices(len(counts))
    piece_counts, piece_sums = (_run_totals(values)[first, last] for values in (counts, sums))
    starts, widths = knots[first], knots[last + 1] - knots[first]
    tilts, tilt_gain = _best_tilt((piece_sums / piece_counts - starts) / widths)
    total = counts.sum() + 2  # each tail is one more gap
    log_likelihood = piece_counts * (np.log(piece_counts / total / widths) + tilt_gain)
    # A piece pays for its cut and its parameters, and more if a few close points could be chance.
    # The discount of 2 undersmooths a little: noise can be corrected later, and bias cannot.
    price = np.log(len(counts)) + np.log1p(piece_counts) / 2 + 8 / (1 + piece_counts) - 2
    posterior = _piece_posterior(first, last, log_likelihood - price)
    # A piece's mass and tilt, and the cut that ends it, are priced like a mixture's parameters.
    merit = float(posterior @ (log_likelihood - 3 * PARAMETER_PRICE)) + PARAMETER_PRICE

    # Average the likely pieces on each cell that they cover.
    likely = np.flatnonzero(posterior > 1e-5)
    lengths = (last - first + 1)[likely]
    piece = np.repeat(likely, lengths)
    cell = last[piece] + 1 + np.arange(len(piece)) - np.repeat(np.cumsum(lengths), lengths)
    low, high = ((knots[cell + side] - starts[piece]) / widths[piece] for side in (0, 1))
    shares = _tilted_cdf(high, tilts[piece]) - _tilted_cdf(low, tilts[piece])
    contributions = posterior[piece] * piece_counts[piece] * shares
    masses = np.bincount(cell, contributions) + 0.01 * counts  # never zero under the data
    cell_tilts = np.bincount(cell, contributions * tilts[piece] * (high - low)) / masses

    outer = min(2, len(counts))
    tail_widths = np.array([knots[outer] - knots[0], knots[-1] - knots[-1 - outer]])
    tail_gaps = np.array([ranks[outer], ranks[-1] - ranks[-1 - outer]])
    masses *= counts.sum() / total / masses.sum()
    return Marginal(knots, masses, _nonzero(cell_tilts), 1 / total, tail_widths / tail_gaps, merit)


def _knot_ranks(x: FloatArray) -> IntArray:
    """Where a piece may end: at quantiles, more finely in the tails, and around wide gaps."""
    top = len(x) - 1
    n_cells = min(int(2 * np.sqrt(top)) + 1, _MOST_CELLS)
    even = np.linspace(0, top, n_cells + 1).round().astype(np.intp)
    tail = 2 ** np.arange(1, int(np.log2(top / n_cells + 1)) + 1)
    ranks = np.unique(np.clip(np.concatenate([even, tail, top - tail]), 0, top))
    # A wide gap takes up much of its cell and the two beside it, so the steps of a noisy grid
    # are not wide. The share is one that rounded values cannot tie with.
    around = np.pad(x[ranks], 1, mode="edge")
    wide = np.flatnonzero(np.diff(x) > 0.4001 * np.repeat(around[3:] - around[:-3], np.diff(ranks)))
    ranks = np.unique(np.concatenate([ranks, wide, wide + 1]))
    ranks = ranks[np.diff(x[ranks], prepend=-np.inf) > 0]
    return np.append(ranks[:-1], top)


def _run_totals(values: FloatArray) -> FloatArray:
    """Entry (i, j) is values[i] + … + values[j]. Subtracting totals would lose it to outliers."""
    return np.triu(np.broadcast_to(values, (len(values), len(values)))).cumsum(axis=1)


def _best_tilt(mean: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The density ∝ exp(tilt·u) on (0, 1) with this mean, and its log likelihood per point."""
    y = np.clip(2 * mean - 1, 2 / _STEEPEST - 1, 1 - 2 / _STEEPEST)
    # The mean is a Langevin function of the tilt. This rational inverse is within 0.3%.
    y2 = y * y
    tilt = _nonzero(2 * y * (3 - y2 * (6 + y2 * (1 - 2 * y2)) / 5) / (1 - y2))
    return tilt, tilt * (y + 1) / 2 - np.log(np.expm1(tilt) / tilt)


def _piece_posterior(first: IntArray, last: IntArray, log_weight: FloatArray) -> FloatArray:
    """Each piece's probability of being in the partition, by the forward–backward recursion."""
    n_cells = int(last[-1]) + 1
    between = np.full((n_cells + 1, n_cells + 1), -np.inf)
    between[first, last + 1] = log_weight
    forward, backward = np.zeros(n_cells + 1), np.zeros(n_cells + 1)
    for end in range(1, n_cells + 1):
        forward[end] = np.logaddexp.reduce(forward[:end] + between[:end, end])
        start = n_cells - end
        backward[start] = np.logaddexp.reduce(between[start, start + 1 :] + backward[start + 1 :])
    return np.exp(forward[first] + log_weight + backward[last + 1] - forward[-1])


def _tilted_cdf(position: FloatArray, tilt: FloatArray) -> FloatArray:
    return np.expm1(tilt * position) / np.expm1(tilt)


def _nonzero(tilt: FloatArray) -> FloatArray:
    """A flat piece is 0/0 in every formula here; a nearly flat one is the same density."""
    return np.where(np.abs(tilt) < 1e-12, 1e-12, tilt)
