"""Choose spline terms: screen products by histogram, then rescore a shortlist exactly."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from npcausal._typing import FloatArray
from npcausal.learners.knots import MANY_TARGETS, Knots
from npcausal.learners.stepwise import stepwise
from npcausal.learners.terms import Factor, Shape, Term, TermValues, flips, splits, times


class Effort(NamedTuple):
    """How long and how leniently to search."""

    rounds: int
    parents: int  # screened in a round
    shortlist: int  # products rescored in a round
    rows_per_bin: int
    strictness: float = 1.0  # multiplies every cost
    most_terms: int = 150


# A class label says less than a measurement does, so a longer search would find little more.
_LEAST_SQUARES, _LOGISTIC = Effort(20, 24, 40, 30), Effort(5, 8, 16, 60)
_ADDED_PER_ROUND = 24
_MOST_FACTORS = 3
_MOST_BINS = 128
# Over all columns. Each target pays for every bin, and those of a series are smooth.
_BINS_FOR_MANY_TARGETS = 2000
# Columns tried as parents before they are in the model.
_SEEDS = 12
# What a term costs beyond its first column: for each knot, each further column, and each power
# or forced column.
_KNOT_COST, _INTERACTION_COST, _POWER_COST = 4.0, 4.0, 0.5
# The most that locally large errors multiply a cost by.
_MOST_INFLATION = 4


class SplineSearch:
    """Stepwise selection among products of factors, in rounds.

    A term must lower the squared error, in units of the noise variance, by about twice the log
    of the number of terms that it was picked from. `n_columns` counts the columns before any
    screening.
    """

    def __init__(
        self,
        x: FloatArray,
        targets: FloatArray,
        weights: FloatArray,
        n_forced: int,
        n_columns: int,
        logistic: bool,
        effort: Effort | None = None,
    ) -> None:
        columns = np.ascontiguousarray(x.T, dtype="f")
        self.n, self.n_forced, self.logistic = weights.sum(), n_forced, logistic
        self.targets, self.weights = np.ascontiguousarray(targets.T), weights
        self.values = TermValues(columns)
        self.effort = effort or (_LOGISTIC if logistic else _LEAST_SQUARES)
        most_bins = _MOST_BINS
        if len(self.targets) >= MANY_TARGETS:
            most_bins = int(np.clip(_BINS_FOR_MANY_TARGETS // len(columns), 16, _MOST_BINS))
        n_bins = int(np.clip(self.n / self.effort.rows_per_bin, 8, most_bins))
        self.knots = Knots(columns, weights, n_bins)
        self.column_cost = 2 * np.log(n_columns) + 1.3
        self.terms: list[Term] = [(), *((Factor(j, Shape.STEP_UP, 0.5),) for j in range(n_forced))]
        mean = (self.targets @ weights / self.n)[:, None]
        self.fitted = np.repeat(logit(mean) if logistic else mean, len(x), axis=1)
        # Each parent's best score when last screened. New parents go first.
        self.promise: dict[Term, float] = {}
        self.seeds: list[Term] = []
        self.cost, self.parts = cache(self._cost), cache(self._parts)

    def run(self) -> list[Term]:
        """Return every term that some round kept, after the intercept and the forced columns."""
        idle, visited = 0, dict.fromkeys(self.terms)
        for _ in range(self.effort.rounds):
            before = set(self.terms)
            residuals, weights, noise = self._working_residuals()
            if noise < 1e-6:
                break
            shortlist = self._shortlist(
                (residuals / np.sqrt(noise)).astype("f"), weights.astype("f")
            )
            self._refit(shortlist, residuals, weights, noise)
            visited |= dict.fromkeys(self.terms)
            idle = idle + 1 if set(self.terms) == before else 0
            unscreened = any(parent not in self.promise for parent in self._parents())
            if idle >= 1 + unscreened:
                break
        # The caches refer back to the search, and would keep its arrays until a garbage collection.
        del self.cost, self.parts
        return list(visited)[1 + self.n_forced :]

    def _working_residuals(self) -> tuple[FloatArray, FloatArray, float]:
        """Return the residuals, weights and noise variance of the next least-squares step."""
        if self.logistic:
            p = expit(self.fitted)
            variance = np.max(p * (1 - p), axis=0)
            variance = np.maximum(variance, 0.1 * variance @ self.weights / self.n + 1e-4)
            return (self.targets - p) / variance, self.weights * variance, 1.0
        residuals = self.targets - self.fitted
        error = np.mean(residuals**2, axis=0) @ self.weights
        return residuals, self.weights, error / max(self.n - 2 * len(self.terms), 1)

    def _degree(self, term: Term) -> int:
        return len({factor.column for factor in term if factor.column >= self.n_forced})

    def _cost(self, term: Term) -> float:
        knots = sum(f.shape != Shape.LINEAR and not self.knots.two_valued[f.column] for f in term)
        degree = self._degree(term)
        cost = (
            self.column_cost
            + _KNOT_COST * knots
            + _INTERACTION_COST * (degree - 1)
            + _POWER_COST * (len(term) - degree)
        )
        return self.effort.strictness * cost + 2 * (len(self.targets) - 1)

    def _parts(self, term: Term) -> list[Term]:
        """The term, its parts and its complements, where they have room for another factor."""
        parts = [term, *(rest for rest, _ in splits(term)), *flips(term), *((f,) for f in term)]
        return [p for p in parts if sum(f.column >= self.n_forced for f in p) < _MOST_FACTORS]

    def _parents(self) -> list[Term]:
        parts = (part for term in self.terms for part in self.parts(term))
        return list(dict.fromkeys([*parts, *self.seeds]))

    def _shortlist(self, residuals: FloatArray, weights: FloatArray) -> list[Term]:
        always = self.terms[: 1 + min(self.n_forced, 2)]
        others = [parent for parent in self._parents() if parent not in always]
        others.sort(key=lambda parent: -self.promise.get(parent, np.inf))
        parents = (always + others)[: self.effort.parents]
        scores, codes = self.knots.best_factors(
            self.values(parents), residuals, weights, _KNOT_COST
        )
        if not self.seeds:
            # A product can matter when neither of its factors does alone.
            leading = np.argsort(-scores[0], kind="stable")[:_SEEDS].tolist()
            self.seeds = [
                (Factor(j, Shape.LINEAR),) for j in leading if not self.knots.two_valued[j]
            ]

        scores -= (
            _INTERACTION_COST * np.array([self._degree(parent) for parent in parents])[:, None]
        )

        self.promise = {parent: score + 1 for parent, score in self.promise.items()}
        self.promise |= zip(parents, scores.max(axis=1).tolist(), strict=True)
        best = np.argsort(-scores, axis=None, kind="stable")[: self.effort.shortlist]
        best = best[scores.flat[best] > self.column_cost / 4]
        candidates: list[Term] = []
        for i, code in zip(best // scores.shape[1], codes.flat[best].tolist(), strict=True):
            parent, factor = parents[i], self.knots.factor(code)
            candidates.append(times(parent, factor))
            if not self.knots.two_valued[factor.column] and self._degree(parent) <= 1:
                power = parent
                for _ in range(3):
                    power = times(power, Factor(factor.column, Shape.LINEAR))
                    candidates.append(power)
            if parent not in self.terms:
                candidates += [parent, *(times(parent, flip) for (flip,) in flips((factor,)))]
        # Simpler terms come first, and so win ties.
        return sorted(_without(candidates, self.terms), key=self.cost)

    def _refit(
        self, shortlist: list[Term], residuals: FloatArray, weights: FloatArray, noise: float
    ) -> None:
        terms, n_start = self.terms + shortlist, len(self.terms)
        root_weights = np.sqrt(weights).astype("f").clip(1e-15)
        basis = self.values(terms)
        basis *= root_weights
        gram = (basis @ basis.T).astype(float)
        norms = np.sqrt(np.diag(gram)) + 1e-9
        gram /= np.outer(norms, norms)
        response = ((self.fitted + residuals) * root_weights).astype("f")
        moments = basis @ response.T / norms[:, None]

        # Where the errors under a term are larger than usual, as around an outlier, it costs more.
        squares = np.square(basis)
        local_noise = (
            squares @ np.mean(residuals**2 * weights / self.weights, axis=0, dtype="f") / norms**2
        )
        costs = np.array([self.cost(term) for term in terms]) * np.clip(
            local_noise, noise, noise * _MOST_INFLATION
        )
        costs[: 1 + self.n_forced] = -np.inf
        room = int(min(self.effort.most_terms, self.n / 4)) - n_start
        kept, coefficients = stepwise(gram, moments, n_start, costs, min(_ADDED_PER_ROUND, room))
        self.terms = [term for term, keep in zip(terms, kept, strict=True) if keep]
        self.fitted = (coefficients.T / norms[kept]).astype("f") @ basis[kept] / root_weights


def _without(terms: Iterable[Term], unwanted: list[Term]) -> list[Term]:
    known = set(unwanted)
    return [term for term in dict.fromkeys(terms) if term not in known]
