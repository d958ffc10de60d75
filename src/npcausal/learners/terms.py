"""Spline terms: products of linear, step and hinge functions of single columns."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from npcausal._typing import FloatArray


class Shape(IntEnum):
    STEP_UP = 0
    RISING_HINGE = 1
    FALLING_HINGE = 2
    LINEAR = 3
    STEP_DOWN = 4


class Factor(NamedTuple):
    column: int
    shape: int
    knot: float = 0.0


# A sorted product of factors. The empty product is the intercept.
type Term = tuple[Factor, ...]

_FLIPPED: dict[int, int] = {Shape.STEP_UP: Shape.STEP_DOWN, Shape.STEP_DOWN: Shape.STEP_UP}


def times(term: Term, factor: Factor) -> Term:
    return tuple(sorted((*term, factor)))


def splits(term: Term) -> Iterator[tuple[Term, Factor]]:
    """Yield each factor with the product of the others."""
    return ((term[:i] + term[i + 1 :], factor) for i, factor in enumerate(term))


def flips(term: Term) -> Iterator[Term]:
    """Yield the term with each of its steps in turn replaced by the step's complement."""
    for rest, (column, shape, knot) in splits(term):
        if shape in _FLIPPED:
            yield times(rest, Factor(column, _FLIPPED[shape], knot))


class TermValues:
    """Evaluates terms on fixed data (columns × rows), computing each factor once."""

    def __init__(self, columns: FloatArray) -> None:
        self.columns = columns
        self._factors: dict[Factor, FloatArray] = {}

    def __call__(self, terms: Sequence[Term]) -> FloatArray:
        """Return terms × rows."""
        values = np.empty((len(terms), self.columns.shape[1]), self.columns.dtype)
        for row, term in zip(values, terms, strict=True):
            row[:] = self._factor(term[0]) if term else 1
            for factor in term[1:]:
                row *= self._factor(factor)
        return values

    def _factor(self, factor: Factor) -> FloatArray:
        if factor not in self._factors:
            x = self.columns[factor.column] - factor.knot
            if factor.shape in _FLIPPED:
                x = ((x > 0) == (factor.shape == Shape.STEP_UP)).astype(x.dtype)
            elif factor.shape != Shape.LINEAR:
                x = np.maximum(x if factor.shape == Shape.RISING_HINGE else -x, 0)
            self._factors[factor] = x
        return self._factors[factor]
