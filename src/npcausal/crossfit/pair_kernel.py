"""A projection kernel, for estimating a regression's error from pairs of held-out rows."""

import numpy as np
from scipy import sparse

from npcausal._subsample import some_rows
from npcausal._typing import FloatArray
from npcausal._weights import effective_size
from npcausal.data.sample import Sample
from npcausal.learners.series import SeriesBasis

_MOST_FEATURES, _GRAM_ROWS = 300, 20_000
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
        features = self.basis(rows.x.varying).T @ self.whitening
        codes = np.unique_inverse(rows.units.codes).inverse_indices
        unit_totals = sparse.csr_array((rows.weights, (codes, np.arange(len(codes)))))
        unit_weights = unit_totals.sum(axis=1)
        if len(unit_weights) == 1:
            return np.zeros_like(values)
        sums = []
        for column in values.T:
            own = unit_totals @ (features * column[:, None])
            sums.append(np.einsum("ij,ij->i", features, own.sum(axis=0) - own[codes]))
        return np.column_stack(sums) / (unit_weights.sum() - unit_weights)[codes, None]
