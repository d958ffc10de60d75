"""The law of discrete and continuous columns together: frequencies, and a density per category."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.data.sample import Covariates, Sample
from npcausal.data.variables import Layout
from npcausal.densities.fitted import FittedDensity, as_density
from npcausal.densities.halves import independent_halves
from npcausal.influence.protocol import Fitter


@dataclass(frozen=True)
class Block:
    """One or several arguments, taken as a single variable."""

    layouts: Sequence[Layout]

    @property
    def name(self) -> str:
        return "".join(layout.argument for layout in self.layouts)

    @property
    def continuous(self) -> list[int]:
        return [column for layout in self.layouts for column in layout.continuous]

    @property
    def least_rows(self) -> int:
        """How many training rows earn a category a density of its own."""
        return 10 * len(self.continuous)

    def categories(self, matrix: FloatArray) -> IntArray:
        """Number the combinations of discrete values in these rows, from zero."""
        codes = np.zeros(len(matrix), dtype=np.int64)
        for layout in self.layouts:
            labels = matrix[:, layout.label].astype(np.int64)
            codes = codes * (labels.max() + 1) + labels
        return np.unique_inverse(codes).inverse_indices

    def points(self, sample: Sample) -> Sample:
        """The sample with only the block's continuous columns."""
        names = tuple(sample.x.names[column] for column in self.continuous)
        matrix = sample.x.matrix[:, self.continuous]
        return replace(sample, x=Covariates(matrix, names, np.arange(len(names))))


def frequencies(categories: IntArray, train: Sample) -> FloatArray:
    """Each category's share of `train`, whose rows come first. An unseen one gets half a row."""
    totals = np.bincount(categories[: len(train)], train.weights, categories.max() + 1)
    totals[totals == 0] = train.weights.mean() / 2
    return totals / totals.sum()


def fit_densities(
    block: Block,
    categories: IntArray,
    train: Sample,
    fit: Fitter,
    rng: np.random.Generator,
    thin_clusters: bool,
) -> Iterator[tuple[IntArray, Sample, FittedDensity]]:
    """Yield categories, the rows that their density is fitted to, and that density.

    Rare categories share the density of all rows.
    """
    if not block.continuous:
        return
    train, own = block.points(train), categories[: len(train)]
    is_common = np.bincount(own, minlength=categories.max() + 1) >= block.least_rows
    groups = [(np.array([each]), own == each) for each in np.flatnonzero(is_common)]
    if not is_common.all():
        groups.append((np.flatnonzero(~is_common), np.full(len(own), True)))
    for served, is_used in groups:
        rows = train.take(np.flatnonzero(is_used))
        clusters = rows.units.clusters
        if thin_clusters and clusters is not None and np.ptp(clusters):
            rows = rows.take(np.concatenate(independent_halves(rows.x.matrix, clusters, rng)))
        yield served, rows, as_density(fit.density(rows), rows.x.matrix, rows.weights, rng)
