"""Cut variables into cells, and estimate the entropy of the cell that a row falls in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, hyperu, ndtri

from npcausal._typing import FloatArray, IntArray
from npcausal._weights import effective_size
from npcausal.data.sample import Sample, Units
from npcausal.data.variables import Layout, paired_codes
from npcausal.densities.calibration import Cells, halve
from npcausal.densities.halves import design_effect
from npcausal.densities.mixed import Block

_LEAST_ROWS, _MOST_CELLS = 12, 2048  # rows in an average cell


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells of equal count for each argument's continuous columns. A block's are their product."""

    cells: Mapping[str, Cells]

    @classmethod
    def of(cls, sample: Sample, layouts: Sequence[Layout]) -> Grid:
        joint, matrix = Block(layouts), sample.x.matrix
        if not (dimension := len(joint.continuous)):
            return cls({})
        n = effective_size(sample.weights)
        if sample.units.clusters is not None:
            n /= design_effect(matrix[:, joint.continuous], sample.units.clusters)
        # o(n) cells keep the estimate efficient. The learner misses more in several dimensions.
        wanted = min(n ** (1 / 2 if dimension == 1 else 2 / 3), n / _LEAST_ROWS, _MOST_CELLS)
        shares = np.bincount(joint.categories(matrix)) / len(matrix)
        halvings = np.log2(wanted * (shares @ shares))
        cells = {}
        for each in layouts:
            if each.continuous:
                depth = max(int(halvings * len(each.continuous) / dimension + 0.25), 2)
                cells[each.argument] = halve(matrix[:, each.continuous], depth)
        return cls(cells)

    @property
    def visible_share(self) -> float:
        """The share of a weak normal dependence between the arguments that their cells show.

        For each it is the variance of a standard normal's means in that many cells of equal count.
        """
        share = 1.0
        for count in (len(cells) - 1 for cells in self.cells.values()):
            heights = np.exp(-(ndtri(np.linspace(0, 1, count + 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
            share *= count * np.square(np.diff(heights)).sum()
        return share

    def size(self, block: Block) -> int:
        """The number of the block's cells, with those outside the data's range."""
        return int(np.prod([len(self.cells[e.argument]) for e in block.layouts if e.continuous]))

    def locate(self, block: Block, points: FloatArray) -> IntArray:
        """The cell of each of the block's points."""
        codes, start = np.zeros(len(points), dtype=np.intp), 0
        for each in block.layouts:
            if each.continuous:
                cells, stop = self.cells[each.argument], start + len(each.continuous)
                codes, start = codes * len(cells) + cells.locate(points[:, start:stop]), stop
        return codes

    def entropy(self, block: Block, sample: Sample) -> CellEntropy:
        """The entropy of the block's category and cell together."""
        cells = self.locate(block, sample.x.matrix[:, block.continuous])
        return CellEntropy.of(paired_codes(block.categories(sample.x.matrix), cells), sample.units)


@dataclass(frozen=True, eq=False)
class CellEntropy:
    """The entropy of a discrete variable, without the plug-in's bias of (cells − 1)/2n."""

    scores: FloatArray  # −log P(cell) for each row
    unseen: float  # what the scores' mean still lacks because of cells with few or no rows
    unit_share: float  # the share of the sample that a row's cluster has in the row's cell

    @classmethod
    def of(cls, cells: IntArray, units: Units) -> CellEntropy:
        """E digamma(N) is the log of the expected count, but for a term that falls as exp(−N).

        Counts are in multiples of the row's own cluster, so that weights and clusters get the
        correction that their variance calls for.
        """
        weights, visits = units.weights, paired_codes(units.codes, cells)

        def total(groups: IntArray) -> FloatArray:
            return np.bincount(groups, weights).astype(float)[groups]

        def log_total(count: FloatArray | float, own: FloatArray) -> FloatArray:
            return np.log(own) + digamma(count / own)

        own_in_cell = total(visits)
        in_cell = log_total(total(cells), own_in_cell)
        in_sample = log_total(weights.sum(), total(units.codes))

        # That term, if rare cells all had the mean count that those seen once or twice suggest.
        visitors = np.bincount(cells[np.unique_all(visits).indices])
        once, twice = (int(np.sum(visitors == count)) for count in (1, 2))
        alone = np.average(visitors[cells] == 1, weights=weights)
        unseen = alone * hyperu(1, 1, 2 * (twice + 1) / max(once, 1))
        unit_share = np.average(own_in_cell, weights=weights) / weights.sum()
        return cls(in_sample - in_cell, float(unseen), float(unit_share))
