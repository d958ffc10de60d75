"""Fit an estimand's densities, with the integrals against them that its scores need."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.spatial import KDTree
from sympy import Symbol

from npcausal._typing import FloatArray, IntArray
from npcausal.calculus.derivation import Derivation
from npcausal.calculus.evaluation import evaluate
from npcausal.calculus.expression import NotDifferentiableError
from npcausal.calculus.graph import Density, Integral
from npcausal.calculus.grouping import Group
from npcausal.calculus.observations import Values
from npcausal.data.sample import Sample
from npcausal.data.table import Table
from npcausal.data.variables import read_variables
from npcausal.densities.fitted import Nodes, node_count
from npcausal.densities.information_limits import require_entropy
from npcausal.densities.mixed import Block, fit_densities, frequencies
from npcausal.influence.protocol import Fitter, Link, WithinFold

_LEAST_NODES = 256


@dataclass(frozen=True, eq=False)
class DensityLink:
    """One density's values, then its integrals, and then a quadrature on the held-out rows.

    A function of the density alone is integrated on nodes. Any other is known only in the rows,
    so each held-out row stands for the nodes that are nearest to it.
    """

    derivation: Derivation
    density: Symbol
    block: Block

    @cached_property
    def _integrals(self) -> dict[bool, list[Symbol]]:
        """The integrals against this density, by whether they are a function of it alone."""
        graph, found = self.derivation.graph, dict[bool, list[Symbol]]({True: [], False: []})
        for symbol in self.derivation.needed(Integral):
            if graph[symbol].density == self.density:
                found[graph[symbol].target.free_symbols == {self.density}].append(symbol)
        return found

    def refuse_volume(self) -> None:
        """Refuse an integrand that stays when a continuous density fades, as in E(1/p) = ∫1."""
        graph = self.derivation.graph
        for symbol in chain(*self._integrals.values()) if self.block.continuous else ():
            integrand = graph[symbol].target * self.density
            if len(densities := graph.of_kind(Density, integrand)) == len(integrand.free_symbols):
                others = dict.fromkeys(densities, np.float64(0.3))
                faint, fainter = (
                    abs(evaluate(integrand, others | {self.density: height}))
                    for height in np.array([1e-20, 1e-40])
                )
                if fainter > faint / 2:
                    raise NotDifferentiableError(
                        "Dividing by a continuous density in this way measures the size of its "
                        "support, which is not pathwise differentiable and may be infinite. "
                        "Multiply by a weight that vanishes where the data run out."
                    )

    def link(self, points: Sample) -> Link:
        own = (f"integral{at + 1}" for at in range(len(self._integrals[True])))
        labels = ("", *own, *["cell"] * bool(self._integrals[False]))
        request = WithinFold(self._compute, labels, "density")
        return Link(points.x, lambda _: request)

    def integrals(self, columns: FloatArray, values: Values) -> Values:
        """The integrals in one fold, from its rows of this link and the other symbols' values."""
        found = dict(zip(self._integrals[True], columns.T[1:], strict=False))
        for symbol in self._integrals[False]:
            integrand = evaluate(self.derivation.graph[symbol].target, values)
            found[symbol] = np.full(len(columns), columns[:, -1] @ integrand)
        return found

    def _compute(self, train: Sample, test: Sample, fit: Fitter) -> FloatArray:
        block, graph, rng = self.block, self.derivation.graph, np.random.default_rng(fit.seed)
        categories = block.categories(np.vstack([train.x.matrix, test.x.matrix]))
        shares, own = frequencies(categories, train), categories[len(train) :]
        points = test.x.matrix[:, block.continuous]
        held_out = ~np.isin(test.x.matrix[:, -1], train.x.matrix[:, -1])
        held_out |= not held_out.any()
        p, cells = shares[own], np.zeros(len(test))
        integrals = np.zeros(len(self._integrals[True]))

        def integrate(category: int, nodes: Nodes, heights: FloatArray) -> None:
            masses, at_nodes = shares[category] * nodes.masses, shares[category] * heights
            for position, symbol in enumerate(self._integrals[True]):
                integrand = evaluate(graph[symbol].target, {self.density: at_nodes[masses > 0]})
                integrals[position] += masses[masses > 0] @ integrand
            if self._integrals[False] and len(rows := np.flatnonzero(held_out & (own == category))):
                np.add.at(cells, rows[_nearest(points[rows], nodes.points)], masses)

        needs_nodes = any(self._integrals.values())
        for served, _, density in fit_densities(block, categories, train, fit, rng, False):
            if (rows := np.isin(own, served)).any():
                p[rows] *= density(points[rows])
            if needs_nodes:
                count = 4 * node_count(train.x.matrix[:, block.continuous]) * shares[served].sum()
                nodes = density.nodes(max(round(count), _LEAST_NODES), rng)
                heights = density(nodes.points)
                for category in served:
                    integrate(category, nodes, heights)
        for category in range(len(shares) if needs_nodes and not block.continuous else 0):
            integrate(category, Nodes(np.empty((1, 0)), np.ones(1)), np.ones(1))
        quadrature = [cells / cells.sum()] if self._integrals[False] else []
        return np.column_stack(np.broadcast_arrays(p, *integrals, *quadrature))


def _nearest(rows: FloatArray, nodes: FloatArray) -> IntArray:
    if not rows.shape[1]:
        return np.zeros(len(nodes), dtype=np.intp)
    spread = rows.std(axis=0)
    spread[spread == 0] = 1
    return KDTree(rows / spread).query(nodes / spread)[1]


def density_links(
    derivation: Derivation, groups: list[Group], table: Table, sample: Sample, discrete: bool | None
) -> tuple[Sample, Mapping[str, DensityLink]]:
    """Read the densities' columns together, so that each is discrete in all of them or in none."""
    graph = derivation.graph
    names = dict.fromkeys(
        n for s in derivation.needed(Density) for n in graph.listed[graph[s].given]
    )
    arguments = {str(name): table.variable([name]).frame for name in names}
    read, layouts = read_variables(arguments, dict.fromkeys(arguments, discrete), None, "raise")
    table.rows.notes.extend(read.notes)
    # Row numbers come last, and tell a fold's computation which rows it was not trained on.
    points = Sample(sample.units, read.x.with_column("row", np.arange(len(table), dtype=float)))
    layout_of, links = dict(zip(names, layouts, strict=True)), {}
    for group in (group for group in groups if group.kind == "p"):
        block = Block([layout_of[name] for name in graph.listed[graph[group.first].given]])
        require_entropy(points, block)
        links[group.name] = DensityLink(derivation, group.first, block)
        links[group.name].refuse_volume()
    return points, links
