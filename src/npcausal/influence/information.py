"""Sums of entropies H = −E log p(Z), whose influence function is −log p(Z) − H.

Mutual information is H(X) + H(Y) − H(X, Y). The textbook estimate −Pₙ log p̂ is too high by
KL(p ‖ p̂). By the chain rule, H = H(cell) − E log p(Z | cell) for any grid. The first part needs
only counts, so the learner's error matters only within cells, where it has two parts:

- its noise, which raises the held-out loss as much as it lowers the training loss;
- shape that it misses, which shows in small balls around the held-out rows.

Both are taken out of the estimate, and allowed for in its variance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.densities.fold_terms import CELL_LABELS, LABELS, held_out_terms
from npcausal.densities.grid import CellEntropy, Grid
from npcausal.densities.mixed import Block
from npcausal.densities.neighbours import DIMENSIONS, relative_radius
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import Request, WithinFold

# The KL divergence inside the balls grows with their relative radius. Per unit of it, it is about
# this much at a curved edge, and this multiple of the divergence that the balls do find.
_AT_AN_EDGE, _PER_NAT_FOUND = 0.4, 4


@dataclass(frozen=True, eq=False)
class Entropies:
    """The textbook estimand: Σ sign × H(block). The last block holds every column."""

    name: str
    terms: tuple[tuple[int, Block], ...]

    def learn(self, s: Sample) -> dict[str, Request]:
        return {
            block.name: WithinFold(partial(held_out_terms, block, None), LABELS, "density")
            for _, block in self.terms
        }

    def score(self, s: Sample, **laws: FloatArray) -> dict[str, FloatArray]:
        return {"psi": -self._signed(laws, "log_p")}

    def plugin(self, s: Sample, **laws: FloatArray) -> dict[str, FloatArray]:
        return {"psi": self._signed(laws, "entropy")}

    def finish(self, means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
        return {self.name: means["psi"]}

    def _signed(self, laws: Mapping[str, FloatArray], label: str) -> FloatArray:
        column = LABELS.index(label)
        return np.sum([sign * laws[block.name][:, column] for sign, block in self.terms], axis=0)


@dataclass(frozen=True, eq=False)
class EntropiesOnGrid(Entropies):
    """The same, from the counts of cells and the learner's shape within them."""

    grid: Grid

    def learn(self, s: Sample) -> dict[str, Request]:
        return {
            block.name: WithinFold(
                partial(held_out_terms, block, self.grid),
                LABELS + CELL_LABELS * bool(block.continuous),
                "density",
            )
            for _, block in self.terms
        }

    def score(self, s: Sample, **laws: FloatArray) -> dict[str, FloatArray]:
        return super().score(s, **laws) | {
            f"{name} {label}": column
            for name, values in laws.items()
            for label, column in zip(CELL_LABELS, values.T[len(LABELS) :], strict=False)
        }

    def finish(self, means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
        tables = [(sign, self.grid.entropy(block, s)) for sign, block in self.terms]
        between = Estimate.from_scores(sum(sign * table.scores for sign, table in tables), s.units)
        unseen = sum(sign * table.unseen for sign, table in tables)
        # The scores' variance holds the counts' second-order noise twice, but with few cells it
        # can vanish by chance. This floor is that of one more cell at the 5% critical value.
        floor = 2 * tables[-1][1].unit_share ** 2

        within, noise = 0 * means["psi"], 0.0
        for (sign, block), (_, table) in zip(self.terms, tables, strict=True):
            if block.continuous:
                own_noise = means[f"{block.name} noise"].est
                loss = means[f"{block.name} cell_loss"] - own_noise
                within += sign * (loss - _missed_shape(block, table, loss, means, s))
                noise += sign * own_noise
        within = within.with_extra_variance((noise / 2) ** 2)
        counted = (between + unseen).with_extra_variance(floor + unseen**2)
        if len(self.terms) > 1:  # cells can only hide mutual information, never add to it
            signs = _evidence(within, beyond=1), _evidence(counted, beyond=3)
            kept = max(*signs, self._joint_misfit(means))
            # Dependence too weak for the learner still has its usual share inside the cells.
            hidden = (1 - kept) * (1 / self.grid.visible_share - 1)
            counted, within = (1 + hidden) * counted, _shrunk(within, kept)
        estimate = counted + within
        return {self.name: estimate.with_plugin(means["psi"].plugin)}

    def _joint_misfit(self, means: Mapping[str, Estimate]) -> float:
        """A misfit that neither variable has alone is a sign of dependence."""
        *parts, joint = (
            means[f"{block.name} misfit"].est if block.continuous else 0.0
            for _, block in self.terms
        )
        return max(joint - max(parts), 0.0)


def _missed_shape(
    block: Block, table: CellEntropy, loss: Estimate, means: Mapping[str, Estimate], s: Sample
) -> Estimate | float:
    """By how much the entropy from the grid exceeds that from balls, carried to radius zero."""
    if len(block.continuous) not in DIMENSIONS:
        return 0.0
    categories = CellEntropy.of(block.categories(s.x.matrix), s.units)
    given_category = Estimate.from_scores(table.scores - categories.scores, s.units) + loss
    gap = given_category + table.unseen - categories.unseen - means[f"{block.name} ball_loss"]
    # Neighbouring balls share rows, which the scores' own variance does not show.
    gap = gap.with_extra_variance(gap.se**2 / 2)
    misfit = means[f"{block.name} misfit"].est
    found = _shrunk(gap, max(_evidence(gap, beyond=1.5), misfit))
    rows_in_category = int(len(s) * np.exp(-categories.scores).mean())
    radius = relative_radius(rows_in_category, len(block.continuous))
    finer = radius * (_AT_AN_EDGE * misfit + _PER_NAT_FOUND * max(found.est, 0))
    return (found + finer).with_extra_variance(finer**2)


def _evidence(gap: Estimate, beyond: float) -> float:
    """Zero for a gap under `beyond` standard errors, rising to one over the next."""
    return min(gap.est / gap.se - beyond, 1.0) if gap.est > beyond * gap.se > 0 else 0.0


def _shrunk(gap: Estimate, kept: float) -> Estimate:
    """A share of the gap with the same share of its variance, which pays for choosing the share."""
    return np.sqrt(kept) * (gap - gap.est) + kept * gap.est
