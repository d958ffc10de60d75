"""Derive an influence function by differentiating an estimand in reverse.

Suppose that a small change dm in a nuisance changes the estimand by E{w·dm}, and write w̄ for the
mean of w given the nuisance's own columns. Then

    m = E(f | X, W)    adds   w̄·1(W)/P(W | X)·(f − m),  and passes that weight on to f;
    m = p(Z)           adds   w̄·p − ∫w̄·p².

Arithmetic passes weights on by the chain rule. This is the algorithm of Luedtke (2024).
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import sympy
from sympy import Expr, Symbol

from npcausal.calculus.expression import Name, Node
from npcausal.calculus.graph import Average, Density, Graph, Integral, Mean, in_order
from npcausal.calculus.translation import Translator

MOST_NUISANCES = 200


@dataclass(frozen=True)
class Derivation:
    """Named estimands as arithmetic on outermost means, with each mean's score."""

    graph: Graph
    rows: Mapping[str, Expr]
    # The terms of each mean's uncentred influence function: its target, then the corrections.
    scores: Mapping[Symbol, tuple[Expr, ...]]

    @cached_property
    def symbols(self) -> list[Symbol]:
        """Everything that the scores need, each after its own parts."""
        return self.graph.reached_from(*self.scores, *chain(*self.scores.values()))

    def score(self, average: Symbol) -> Expr:
        return sympy.Add(*self.scores[average])

    def needed(self, kind: Any) -> list[Symbol]:
        return [symbol for symbol in self.symbols if isinstance(self.graph[symbol], kind)]


def derive(estimands: Mapping[str, Node], binary: Collection[Name] = ()) -> Derivation:
    """Differentiate the estimands, which share whatever nuisances they have in common."""
    graph = Graph()
    translator = Translator(graph, binary)
    rows = {name: translator.estimand(node) for name, node in estimands.items()}
    for name, row in rows.items():
        if not row.free_symbols:
            raise ValueError(
                f"{name} is {float(row):g} whatever the data, so there is nothing to fit."
            )
    averages = graph.of_kind(Average, *rows.values())
    _check_size(len(graph.of_kind(Mean | Density, *graph.reached_from(*averages))))
    derivation = Derivation(graph, rows, {each: _score(graph, each) for each in averages})
    _check_size(len(derivation.needed(Mean)))
    return derivation


def _score(graph: Graph, average: Symbol) -> tuple[Expr, ...]:
    terms = [graph[average].target]
    adjoints: dict[Symbol, Expr] = defaultdict(lambda: sympy.S.Zero)

    def pass_on(weight: Expr, target: Expr) -> None:
        for nuisance in graph.of_kind(Mean | Density, target):
            adjoints[nuisance] += weight * target.diff(nuisance)

    pass_on(sympy.S.One, terms[0])
    while adjoints:
        symbol = in_order(adjoints)[-1]
        nuisance, adjoint = graph[symbol], adjoints.pop(symbol)
        if isinstance(nuisance, Density):
            terms.append(
                _centred(graph, graph.expectation(adjoint * symbol, nuisance.given), symbol)
            )
        elif (weight := sympy.factor_terms(graph.expectation(adjoint, nuisance.given))) != 0:
            weight *= graph.inverse_weight(nuisance)
            terms.append(weight * (nuisance.target - symbol))
            pass_on(weight, nuisance.target)
    return tuple(term for term in terms if term != 0)


def _centred(graph: Graph, height: Expr, density: Symbol) -> Expr:
    """`height`, less its integral against the density. Constants are taken outside."""
    varying = [symbol for symbol in height.free_symbols if graph.variables(symbol)]
    total = sympy.S.Zero
    for term in sympy.Add.make_args(sympy.expand_mul(height)):
        factor, rest = term.as_independent(*varying, as_Add=False)
        if graph.variables(rest):
            total += factor * (rest - graph.symbol(Integral(rest, density)))
    return total


def _check_size(nuisances: int) -> None:
    if nuisances > MOST_NUISANCES:
        raise ValueError(
            f"The estimand needs {nuisances:,} nuisances, and the limit is {MOST_NUISANCES}. For "
            "treatments at many times, use gformula."
        )
