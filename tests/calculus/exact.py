"""Random expressions, each beside its exact value under a finite law. Nothing is differentiated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from scipy import special

from npcausal.calculus import E, Expression, col, density, exp, expit, log

SUPPORT = {"x": [0, 1], "m": [0, 1], "a": [0, 1, 2], "y": [-1.0, 0.5, 2.0]}


@dataclass(frozen=True)
class Term:
    expression: Expression
    value: Callable  # from points and their masses to a value at each point

    def __repr__(self):
        return repr(self.expression)


def total_given(points, columns, values):
    cells = np.zeros(len(points), dtype=int)
    for name in columns:
        cells = 3 * cells + np.searchsorted(SUPPORT[name], points[name].to_numpy())
    return np.bincount(cells, values)[cells]


def column(name):
    return Term(col(name), lambda points, _: points[name].to_numpy(float))


def probability(columns):
    return Term(density(columns), lambda points, mass: total_given(points, columns, mass))


def mean(term, given=(), where=None):
    def value(points, mass):
        weight = mass * (1 if where is None else where.value(points, mass))
        totals = (total_given(points, given, weight * v) for v in (term.value(points, mass), 1))
        return np.divide(*totals)

    return Term(E(term.expression, given, where and where.expression), value)


def combine(symbolic, numeric, *terms):
    return Term(
        symbolic(*(term.expression for term in terms)),
        lambda points, mass: numeric(*(term.value(points, mass) for term in terms)),
    )


def same(function, *terms):
    return combine(function, function, *terms)


# Each event with the columns that `given` must leave free.
EVENTS = [
    (same(lambda a: a == 1, column("a")), {"a"}),
    (same(lambda a: a == 0, column("a")), {"a"}),
    (same(lambda a: a != 2, column("a")), {"a"}),
    (same(lambda m: m == 1, column("m")), {"m"}),
    (same(lambda y: y > 0, column("y")), {"y"}),
    (same(lambda a, m: (a == 1) & (m == 0), column("a"), column("m")), {"a", "m"}),
    (same(lambda a, m: (m == 1) & (a < 2), column("a"), column("m")), {"a", "m"}),
    (same(lambda a, y: (a == 2) | (y < 0), column("a"), column("y")), {"a", "y"}),
    (same(lambda a, x: a == x, column("a"), column("x")), {"a"}),
]
UNARY = [
    (lambda u: u**2, lambda u: u**2),
    (lambda u: 0.3 - u, lambda u: 0.3 - u),
    (lambda u: log(1 + u**2), lambda u: np.log(1 + u**2)),
    (lambda u: exp(expit(u)), lambda u: np.exp(special.expit(u))),
    (lambda u: (2 + expit(u)) ** -1.5, lambda u: (2 + special.expit(u)) ** -1.5),
]
BINARY = [
    lambda u, v: u + v,
    lambda u, v: u - 2 * v,
    lambda u, v: u * v,
    lambda u, v: u / (1 + v**2),
]
COLUMN_SETS = st.lists(st.sampled_from(list(SUPPORT)), max_size=3, unique=True)


@st.composite
def means(draw, targets, conditional=True):
    where, free = draw(st.sampled_from([(None, set())] * 4 + EVENTS))
    given = [name for name in draw(COLUMN_SETS) if conditional and name not in free]
    return mean(draw(targets), given, where)


def arithmetic(terms):
    unary = st.builds(lambda pair, u: combine(*pair, u), st.sampled_from(UNARY), terms)
    return unary | st.builds(same, st.sampled_from(BINARY), terms, terms)


def functions(depth):
    """Functions of one row, with means nested at most `depth` deep."""
    leaves = st.one_of(
        st.sampled_from([*map(column, SUPPORT), column("y"), column("y")]),
        st.sampled_from([combine(lambda e: e, lambda e: e * 1.0, event) for event, _ in EVENTS]),
        COLUMN_SETS.filter(bool).map(probability),
    )
    if not depth:
        return leaves | arithmetic(leaves)
    inner = means(functions(depth - 1))
    return st.one_of(
        inner, arithmetic(inner), st.builds(same, st.sampled_from(BINARY), leaves, inner)
    )


NUMBERS = means(functions(2), conditional=False)
ESTIMANDS = NUMBERS | arithmetic(NUMBERS)
