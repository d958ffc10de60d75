"""Rescale a fitted density, cell by cell, to hold the share of the data that each cell does.

This removes smoothing bias at every scale coarser than the cells, whatever the learner.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal._weights import effective_size
from npcausal.densities.fitted import Nodes
from npcausal.densities.frame import Frame
from npcausal.densities.ties import distinct_values

_DEEPEST = 8


@dataclass(frozen=True, eq=False)
class Cells:
    """The data's bounding box, halved at the median of each axis in turn, and its outside."""

    frame: Frame
    low: FloatArray
    high: FloatArray
    cuts: tuple[FloatArray, ...]  # at each depth, one for every cell so far

    def __len__(self) -> int:
        return (1 << len(self.cuts)) + 1

    def locate(self, points: FloatArray) -> IntArray:
        points = self.frame.standardise(points)
        cell = np.zeros(len(points), dtype=np.intp)
        for depth, cuts in enumerate(self.cuts):
            cell = 2 * cell + (points[:, depth % points.shape[1]] > cuts[cell])
        is_outside = ((points < self.low) | (points > self.high)).any(axis=1)
        return np.where(is_outside, len(self) - 1, cell)


def cell_factors(
    nodes: Nodes, points: FloatArray, weights: FloatArray
) -> Callable[[FloatArray], FloatArray]:
    """The function that multiplies the density behind `nodes`: data share over model share."""
    cells = divide(points, effective_size(weights))
    observed = np.bincount(cells.locate(points), weights / weights.sum(), len(cells))
    modelled = np.bincount(cells.locate(nodes.points), nodes.masses, len(cells))
    one_point = 1 / len(points)  # added to both, so that an empty cell is left alone
    factors = (observed + one_point) / (modelled + one_point)
    return lambda at: factors[cells.locate(at)]


def divide(points: FloatArray, n: float) -> Cells:
    """Cells that hold about equal numbers of the points."""
    # About √n/2 cells: ever less bias, at a variance that vanishes beside the first-order one.
    depth = int(np.clip(np.round(np.log2(np.sqrt(n) / 2)), 1, _DEEPEST))
    return halve(points, depth)


def halve(points: FloatArray, depth: int) -> Cells:
    """Halve the points `depth` times, along each axis in turn."""
    frame = Frame.of(points)
    axes = [distinct_values(column) for column in frame.standardise(points).T]
    # Cutting only between distinct values keeps rounded data whole, each in its own interval.
    edges = [_edges(values) for values, _ in axes]
    cell = np.zeros(len(points), dtype=np.intp)
    cuts = []
    for level in range(depth):
        values, position = axes[level % len(axes)]
        counts = np.bincount(cell, minlength=1 << level)
        ordered = np.sort(cell * len(values) + position) % len(values)
        median = ordered[np.maximum(np.cumsum(counts) - counts // 2 - 1, 0)]
        cuts.append(edges[level % len(axes)][median + 1])
        cell = 2 * cell + (position > median[cell])
    low, high = np.array([(edge[0], edge[-1]) for edge in edges]).T
    return Cells(frame, low, high, tuple(cuts))


def _edges(values: FloatArray) -> FloatArray:
    """The boundaries around each value. Just off centre, so no rounded value can be on one."""
    padded = np.pad(values, 1, mode="reflect", reflect_type="odd")
    return padded[:-1] + 0.500001 * np.diff(padded)
