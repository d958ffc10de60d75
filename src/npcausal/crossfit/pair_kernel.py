"""A projection kernel, for estimating a regression's error from pairs of held-out rows."""

import numpy as np
from scipy import sparse

from npcausal._subsample import some_rows
from npcausal._typing import FloatArray, IntArray
from npcausal._weights import effective_size
from npcausal.data.sample import Sample
from npcausal.learners.series import SeriesBasis

_MOST_FEATURES, _GRAM_ROWS, _BLOCK_ROWS = 300, 20_000, 2048
# Pairs add about this share to the variance: the kernel's dimension over the rows in a fold.
_ADDED_VARIANCE = 0.15


class PairKernel:
    """K(x, x′) = b(x)′(G + ridge)⁻¹b(x′), for a smooth basis b whose Gram matrix is G."""

    def __init__(self, sample: Sample, targets: FloatArray, n_folds: int) -> None:
        x, weights = sample.x.varying, sample.weights
        units = effective_size(np.bincount(sample.units.codes, weights).astype(float))
        dimension = _ADDED_VARIANCE * units / n_folds
        self.basis = SeriesBasis(x, targets, weights, int(min(4 * dimension + 2, _MOST_FEATURES)))
        rows = some_rows(len(x), _GRAM_ROWS)
        spread = np.sqrt(np.minimum(self.basis.prior, 1))[:, None]
        features = spread * self.basis(x[rows]) * np.sqrt(weights[rows] / weights[rows].sum())
        variances, axes = np.linalg.eigh(features @ features.T)
        variances = variances.clip(0)
        ridges = variances[-1] * np.geomspace(1e-8, 1e4, 121)
        dimensions = np.square(variances / (variances + ridges[:, None])).sum(axis=1)
        ridge = ridges[np.argmin(np.abs(dimensions - dimension))]
        self.whitening = spread * axes / np.sqrt(variances + ridge)

    def __call__(self, rows: Sample, values: FloatArray) -> FloatArray:
        """For each row, the mean of K × `values` over the rows outside its cluster."""
        x, weighted = rows.x.varying, values * rows.weights[:, None]
        codes = np.unique_inverse(rows.units.codes).inverse_indices
        unit_weights = np.bincount(codes, rows.weights)
        if len(unit_weights) == 1:
            return np.zeros_like(values)
        blocks = _blocks_of_whole_units(codes)
        total = self.whitening.T @ sum(self.basis(x[block]) @ weighted[block] for block in blocks)
        sums = np.empty_like(values)
        for block in blocks:
            features = self.basis(x[block]).T @ self.whitening
            sums[block] = features @ total - _within_units(features, weighted[block], codes[block])
        return sums / (unit_weights.sum() - unit_weights)[codes, None]


def _blocks_of_whole_units(codes: IntArray) -> list[IntArray]:
    order = np.argsort(codes, kind="stable")
    ordered = codes[order]
    starts = np.unique(np.searchsorted(ordered, ordered[::_BLOCK_ROWS]))
    return np.split(order, starts[1:])


def _within_units(features: FloatArray, values: FloatArray, codes: IntArray) -> FloatArray:
    """Σⱼ Kᵢⱼ·valueⱼ over the rows of each row's own unit. The codes are sorted, with no gaps."""
    codes = codes - codes[0]
    if codes[-1] == len(codes) - 1:
        return np.einsum("ij,ij->i", features, features)[:, None] * values
    positions = codes, np.arange(len(codes))
    totals = (sparse.csr_array((column, positions)) @ features for column in values.T)
    return np.column_stack([np.einsum("ij,ij->i", features, own[codes]) for own in totals])
