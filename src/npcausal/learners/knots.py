"""Score every column, shape and knot at once, from histograms of the residuals."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from npcausal._subsample import blocks_of
from npcausal._typing import CompactArray, FloatArray, IntArray
from npcausal.learners.terms import Factor, Shape

# From this many targets on, a dense product for each bin beats a sparse one for each target.
MANY_TARGETS = 12
# Targets whose histograms are held at once.
_TARGETS_PER_BLOCK = 64


def _sorted_rows(values: CompactArray) -> tuple[IntArray, CompactArray]:
    """Sort each row of single-precision values, and return the flattened order and values.

    Sorting (value, position) pairs as integers is several times faster than `argsort`.
    """

    def monotone(bits: IntArray) -> IntArray:
        """Make integer order agree with floating-point order. It is its own inverse."""
        return bits ^ ((bits >> 31) & 0x7FFFFFFF)

    pairs = monotone(values.view(np.int32)).astype(np.int64) << 32
    pairs |= np.arange(values.shape[1])
    pairs.sort(axis=1)
    ordered = monotone((pairs >> 32).astype(np.int32)).view(np.float32)
    return pairs.astype(np.int32).ravel(), ordered.ravel()


class Knots:
    """Quantile bins of each column. Each bin's lower edge is a candidate knot.

    The bins of all columns lie in one flat array, so no step loops over the columns.
    """

    def __init__(self, columns: FloatArray, weights: FloatArray, n_bins: int) -> None:
        p, n = columns.shape
        order, ordered = _sorted_rows(columns)
        mass = weights[order]

        new_value = np.r_[True, ordered[1:] != ordered[:-1]]
        new_value[::n] = True
        runs = np.flatnonzero(new_value)
        run_mass = np.add.reduceat(mass, runs)
        # The centre of a run of ties decides its bin. Column j's bins are numbered from j·n_bins.
        level = ((np.cumsum(run_mass) - run_mass / 2) * (n_bins / weights.sum()) + 1e-7).astype(int)
        new_level, new_column = np.r_[True, level[1:] != level[:-1]], runs % n == 0
        starts = runs[new_level | new_column]

        self.column = starts // n
        self.first = np.flatnonzero(starts % n == 0)
        self.sizes = np.diff(self.first, append=len(starts))
        self.knot = (ordered[starts] + ordered[starts - 1]) / 2
        self.knot[self.first] = ordered[starts[self.first]]
        means = np.add.reduceat(mass * ordered, starts) / np.add.reduceat(mass, starts)
        self.mean_powers = means ** np.arange(3)[:, None, None]
        self.two_valued = np.bincount(runs // n, minlength=p) <= 2

        # Each column's fullest bin is found by subtraction, which makes indicators cheap.
        counts = np.diff(starts, append=n * p)
        self.fullest = np.lexsort((-counts, self.column))[self.first]
        stored = np.ones(len(starts), dtype=bool)
        stored[self.fullest] = False
        rows = order[np.repeat(stored, counts)]
        pointers = np.r_[0, np.cumsum(counts * stored)].astype(np.int32)
        self.members = csr_array((np.ones(len(rows), "f"), rows, pointers), (len(starts), n))

    def best_factors(
        self, parents: FloatArray, residuals: FloatArray, weights: FloatArray, knot_cost: float
    ) -> tuple[FloatArray, IntArray]:
        """Score multiplying each parent by its best factor of each column.

        The score is the fall in squared error once the parent alone is projected out, less
        `knot_cost` for a factor with a knot. Returns scores and codes for `factor`, both as
        parents × columns.
        """
        weighted = parents * weights
        mass = self._histograms(weighted * parents)
        total = mass[:, : self.sizes[0]].sum(axis=1, keepdims=True) + 1e-9
        sums = self._factor_sums(mass, power=1)
        variance = self._factor_sums(mass, power=2) - sums**2 / total
        gain = np.zeros_like(variance)
        for pull in self._product_histograms(weighted, residuals):
            mean = pull[:, : self.sizes[0]].sum(axis=1, keepdims=True) / total
            gain += (self._factor_sums(pull, power=1) - sums * mean) ** 2
        # The offset keeps rounding error from passing for signal where a product is empty.
        gain /= np.maximum(variance, 0) + 1e-4 * total
        # From the lowest knot, a rising hinge is the linear function.
        cost = np.full((3, 1, len(self.knot)), knot_cost)
        cost[Shape.RISING_HINGE, :, self.first] = 0
        cost[:, :, self.two_valued[self.column]] = np.array([0, np.inf, np.inf])[:, None, None]
        gain -= cost

        by_knot = gain.max(axis=0)
        best = np.maximum.reduceat(by_knot, self.first, axis=1)
        is_best = by_knot == np.repeat(best, self.sizes, axis=1)
        bins = np.maximum.reduceat(is_best * np.arange(len(self.knot)), self.first, axis=1)
        shapes = gain[:, np.arange(len(parents))[:, None], bins].argmax(axis=0)
        return best, 3 * bins + shapes

    def factor(self, code: int) -> Factor:
        """Decode one of `best_factors`' choices."""
        position, shape = divmod(code, 3)
        column = int(self.column[position])
        if position == self.first[column]:
            return Factor(column, Shape.LINEAR)
        return Factor(column, shape, float(self.knot[position]))

    def _histograms(self, values: FloatArray) -> FloatArray:
        """Sum each row of `values` within each bin."""
        return self._with_fullest(self.members @ values.T, values.sum(axis=1, dtype=float))

    def _product_histograms(self, values: FloatArray, targets: FloatArray) -> Iterator[FloatArray]:
        """Yield the histograms of `values` × target, for each row of `targets`."""
        if len(targets) < MANY_TARGETS:
            yield from (self._histograms(values * target) for target in targets)
            return
        left = np.ascontiguousarray(values.T)
        bins = [self.members.indices[start:stop] for start, stop in pairwise(self.members.indptr)]
        for block in blocks_of(len(targets), _TARGETS_PER_BLOCK):
            right = np.ascontiguousarray(targets[block].T)
            sums = np.stack([right.take(rows, 0).T @ left.take(rows, 0) for rows in bins], axis=1)
            yield from map(self._with_fullest, sums, right.T @ left, strict=True)

    def _with_fullest(self, stored: FloatArray, totals: FloatArray) -> FloatArray:
        """From the stored bins' sums (bins × rows) and each row's total, to all bins' sums."""
        sums = np.ascontiguousarray(stored.T, dtype=float)
        sums[:, self.fullest] = totals[:, None] - np.add.reduceat(sums, self.first, axis=1)
        return sums

    def _factor_sums(self, histograms: FloatArray, power: int) -> FloatArray:
        """Sum histogram × factor**power for each shape and knot, taking x as its bin's mean."""
        moments = histograms * self.mean_powers[: power + 1]
        below = np.cumsum(moments, axis=2)
        above = np.repeat(below[:, :, self.first + self.sizes - 1], self.sizes, axis=2)
        below -= moments
        above -= below
        below -= np.repeat(below[:, :, self.first], self.sizes, axis=2)
        k = self.knot
        if power == 1:
            return np.stack([above[0], above[1] - k * above[0], k * below[0] - below[1]])
        return np.stack([above[0], *(m[2] - k * (2 * m[1] - k * m[0]) for m in (above, below))])
