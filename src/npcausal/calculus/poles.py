"""Find what an estimand really divides by, and in which rows.

A written division may cancel, as in (1 − π₁)/π₀, or be switched off by an event, as outside a
subgroup. So each probability is sent toward zero, and the rows whose terms blow up are noted.
"""

from collections.abc import Iterator

import numpy as np
import sympy
from sympy import Expr, Symbol

from npcausal._typing import BoolArray
from npcausal.calculus.derivation import Derivation
from npcausal.calculus.evaluation import evaluate
from npcausal.calculus.graph import Average, Integral, Mean, product
from npcausal.calculus.observations import Values
from npcausal.calculus.printing import Notation

_TOWARD_ZERO = 1e-3, 1e-5, 1e-7
_ROUNDING = 1e-6
# A divisor with both signs passes through zero if it comes this near, relative to its median size.
_NEAR_ZERO = 0.05


def dividing_rows(
    derivation: Derivation, average: Symbol, symbols: list[Symbol], n_classes: int, observed: Values
) -> BoolArray:
    """Rows × classes: where a mean's score divides by the probability of each class.

    `symbols` are the probabilities of the first classes, and a further one has what is left.
    """
    graph, terms = derivation.graph, derivation.scores[average]
    atoms = (graph[symbol] for symbol in graph.reached_from(*terms))
    targets = [atom.target for atom in atoms if isinstance(atom, Mean | Integral)]
    expressions = [each for each in (*terms, *targets) if each.has(*symbols)]
    # What the probability is conditional on keeps its values. Anything else may take any.
    given, rng = graph[symbols[0]].given, np.random.default_rng(0)
    values = dict(
        zip(derivation.symbols, rng.uniform(0.2, 0.8, len(derivation.symbols)), strict=True)
    )
    values |= {s: rows for s, rows in observed.items() if graph.variables(s) <= given}

    def near_zero(expression: Expr, position: int, small: float) -> float:
        chances = np.full(n_classes, (1 - small) / (n_classes - 1))
        chances[position] = small
        return evaluate(expression, values | dict(zip(symbols, chances, strict=False)))

    found = np.zeros((len(next(iter(observed.values()))), n_classes), dtype=bool)
    for position in range(n_classes if n_classes > 1 else 0):
        for expression in expressions:
            far, near, nearest = (near_zero(expression, position, each) for each in _TOWARD_ZERO)
            with np.errstate(invalid="ignore"):
                bounded = abs(nearest - near) <= np.maximum(abs(near - far), _ROUNDING * abs(near))
            found[:, position] |= np.logical_not(bounded)  # what is undefined may hide a division
    return found


def refuse_zero_crossings(derivation: Derivation, values: Values) -> None:
    """Refuse a division by a fitted function that passes through zero."""
    for divisor, slope in _fitted_divisors(derivation):
        heights, slopes = np.broadcast_arrays(evaluate(divisor, values), evaluate(slope, values))
        heights = heights[(slopes != 0) & np.isfinite(heights)]
        sizes = np.abs(heights)
        if np.unique(heights > 0).size == 2 and sizes.min() < _NEAR_ZERO * np.median(sizes):
            raise ValueError(
                f"The estimand divides by {Notation(derivation)(divisor).text}, whose fitted "
                f"values pass through zero (from {heights.min():.3g} to {heights.max():.3g}), so "
                "a few rows would decide the estimate. Take a ratio of averages, restrict the "
                "outer mean with where=, or use a learner whose predictions stay in range. "
                "influence_function() shows what each name is."
            )


def _fitted_divisors(derivation: Derivation) -> Iterator[tuple[Expr, Expr]]:
    """Each as written, with an expression that is zero in the rows where it does not matter."""
    graph, marker = derivation.graph, sympy.Dummy()
    for symbol in graph.reached_from(*derivation.scores):
        if isinstance(atom := graph[symbol], Mean | Average):
            for power in sorted(atom.target.atoms(sympy.Pow), key=str):
                if power.exp.is_negative and any(
                    graph[mean].given for mean in graph.of_kind(Mean, power.base)
                ):
                    slope = atom.target.xreplace({power: marker}).diff(marker)
                    yield power.base, product(atom.where) * slope.xreplace({marker: power})
