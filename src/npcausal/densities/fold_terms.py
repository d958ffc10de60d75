"""What one fold's fit of a law contributes to an estimate of its entropy."""

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.densities import neighbours
from npcausal.densities.fitted import node_count
from npcausal.densities.grid import Grid
from npcausal.densities.misfit import imitates_shape
from npcausal.densities.mixed import Block, fit_densities, frequencies
from npcausal.influence.protocol import Fitter

# log p̂(Z), and the entropy of p̂ itself.
LABELS = ("log_p", "entropy")
# −log p̂(Z | cell); −log p(Z | category) as balls see it; what noise adds to the first; and
# whether the rows have a shape, such as a curved edge, that the default learner only imitates.
CELL_LABELS = ("cell_loss", "ball_loss", "noise", "misfit")
_NODES_PER_CELL, _LEAST_NODES = 64, 256
# Of the gap between held-out and training loss. A half suits a fixed model, but one that chooses
# its own knots and edges flatters its training rows more than it harms the others.
_NOISE_SHARE = 0.35


def held_out_terms(
    block: Block, grid: Grid | None, train: Sample, test: Sample, fit: Fitter
) -> FloatArray:
    """The columns of `LABELS`, then those of `CELL_LABELS` if a grid cuts the block."""
    matrix = np.vstack([train.x.matrix, test.x.matrix])
    is_test = np.arange(len(matrix)) >= len(train)
    categories, points = block.categories(matrix), matrix[:, block.continuous]
    shares, rng = frequencies(categories, train), np.random.default_rng(fit.seed)
    uses_balls = grid is not None and len(block.continuous) in neighbours.DIMENSIONS
    entropy = -shares @ np.log(shares)
    log_density, log_cell_mass, log_ratio, misfit = np.zeros((4, len(matrix)))

    for served, rows, p in fit_densities(block, categories, train, fit, rng, grid is not None):
        share, is_served = shares[served].sum(), np.isin(categories, served)
        count = max(
            int(share * node_count(points)),
            _LEAST_NODES if grid is None else _NODES_PER_CELL * grid.size(block),
            neighbours.nodes_for_balls(len(rows)) if uses_balls else 0,
        )
        nodes = p.nodes(count, rng)
        has_mass = nodes.masses > 0
        entropy -= share * nodes.masses[has_mass] @ p.log_density(nodes.points[has_mass])
        scored = is_served & is_test if grid is None else is_served
        if scored.any():
            log_density[scored] = p.log_density(points[scored])
        if grid is not None:
            node_cells = grid.locate(block, nodes.points)
            by_cell = nodes.log_masses(node_cells, np.arange(len(node_cells)), grid.size(block))
            log_cell_mass[scored] = by_cell[grid.locate(block, points[scored])]
        if uses_balls and (new := is_served & is_test).any():
            log_ratio[new] = neighbours.log_mass_ratios(rows, points[new], nodes, rng)
            misfit[new] = imitates_shape(p.default, rows.x.matrix, rows.weights, rng)

    columns: list[FloatArray | float] = [
        (np.log(shares)[categories] + log_density)[is_test],
        entropy,
    ]
    if grid is not None and block.continuous:
        loss = log_cell_mass - log_density
        # Measured from the mean of all rows, the folds' sampling errors cancel in their average.
        everyone = np.average(loss, weights=np.r_[train.weights, test.weights])
        gap = np.average(loss[is_test], weights=test.weights) - everyone
        ball_loss = -(log_density + log_ratio)
        columns += [loss[is_test], ball_loss[is_test], _NOISE_SHARE * gap, misfit[is_test]]
    return np.column_stack(np.broadcast_arrays(*columns))
