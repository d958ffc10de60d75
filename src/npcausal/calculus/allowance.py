"""Allow for the error that comes from an estimand's curvature, and not from its slope.

A one-step estimate is off by about ½E{S″·(m̂ − m)²}, where S is the score. That is negligible
for an estimand that is linear in each regression. For a curved one it can match the standard
error, and where the influence function vanishes it is all the error there is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product as pairs_of
from typing import Literal, NamedTuple

import numpy as np
import sympy
from sympy import Expr, Symbol

from npcausal._typing import FloatArray
from npcausal._weights import effective_size
from npcausal.calculus.derivation import Derivation
from npcausal.calculus.evaluation import evaluate
from npcausal.calculus.graph import Average, Density, Integral, Mean, in_order, product
from npcausal.calculus.observations import Values
from npcausal.data.sample import Units
from npcausal.inference.estimate import Estimate
from npcausal.inference.quadratic import Moments

# A bias under this many standard errors costs less than one point of coverage.
_HARMLESS_BIAS = 0.25

# What is done with the measured bias. Its measure is good for the built-in learners and far too
# large for those that interpolate, such as forests, so for others it only widens the interval.
# The textbook interval is widened only where the bias exceeds its standard error.
type Care = Literal["remove", "widen", "textbook"]


class Remainder(NamedTuple):
    """Two sizes for an outermost mean's second-order error."""

    measured: float  # from the differences between the folds' fits; it has a sign
    least: float  # from what no learner could detect at this sample size


@dataclass(frozen=True, eq=False)
class Curvature:
    derivation: Derivation

    @cached_property
    def curved(self) -> list[Symbol]:
        """The means in which the estimand, as written, is not linear."""
        graph = self.derivation.graph
        written = graph.reached_from(*self.derivation.scores)
        targets = [graph[s].target for s in written if isinstance(graph[s], Mean | Average)]
        return list(
            dict.fromkeys(
                symbol
                for target in targets
                for symbol in graph.of_kind(Mean, target)
                if graph.of_kind(Mean | Density, target.diff(symbol))
            )
        )

    def remainder(
        self, average: Symbol, values: Values, by_fold: Values, units: Units
    ) -> Remainder:
        score, graph = self.derivation.score(average), self.derivation.graph
        n = effective_size(np.bincount(units.codes, units.weights).astype(float))

        def mean(rows: FloatArray) -> float:
            return float(np.nan_to_num(rows * units.weights).mean() / units.weights.mean())

        parameters = effective_size(units.weights) ** (1 / 3) / 2
        curved = [symbol for symbol in self.curved if score.has(symbol)]
        noise = {symbol: _noise(graph[symbol], symbol, values, units) for symbol in curved}
        shifts = {s: by_fold[s] - by_fold[s].mean(axis=0) for s in curved if s in by_fold}
        measured = least = 0.0
        for first, second in pairs_of(curved, repeat=2):
            if (bend := score.diff(first, second) / 2) != 0:
                rows = evaluate(bend, values)
                least += abs(mean(rows)) * noise[first] * noise[second] * parameters
                if first in shifts and second in shifts:
                    # The delete-a-fold jackknife's estimate of the two fits' covariance.
                    measured += mean(rows * np.sum(shifts[first] * shifts[second], axis=0))
        for density in self.derivation.needed(Density):
            dimension = len(graph[density].given)
            bend = mean(evaluate(self._density_bend(score, density), values))
            least += abs(bend) * 4 * n ** (-4 / (4 + dimension))
        return Remainder(measured, least)

    def _density_bend(self, score: Expr, density: Symbol) -> Expr:
        """½S″p², the effect of a relative error in the density. An integral moves with it too."""
        graph, fixed = self.derivation.graph, dict[Symbol, Symbol]()
        for symbol in graph.of_kind(Integral, score):
            own = graph[symbol].density
            frozen = fixed.setdefault(own, Symbol(f"{own.name} as fitted"))
            score = score.xreplace({symbol: graph[symbol].target * own / frozen})
        bend = score.diff(density, 2) * density**2 / 2
        return bend.xreplace({frozen: own for own, frozen in fixed.items()})


def _noise(atom: Mean, symbol: Symbol, values: Values, units: Units) -> float:
    """The standard error of one parameter of a regression: that of its mean residual."""
    rows = product(atom.where)
    residuals = np.nan_to_num(units.weights * evaluate(rows * (atom.target - symbol), values))
    size = max(np.linalg.norm(residuals), np.linalg.norm(np.bincount(units.codes, residuals)))
    return float(size / np.nansum(units.weights * evaluate(rows, values)))


def with_allowance(
    row: Expr, means: Mapping[Symbol, Estimate], remainders: Mapping[Symbol, Remainder], care: Care
) -> tuple[Estimate, float]:
    """The row's estimate with any extra variance, and its standard error without."""
    estimate, at = evaluate(row, means), {symbol: np.float64(m.est) for symbol, m in means.items()}
    averages, se = in_order(row.free_symbols), estimate.se
    slopes = {symbol: evaluate(row.diff(symbol), at) for symbol in averages}
    bias = sum(slopes[s] * remainders[s].measured for s in averages)
    least = sum(abs(slopes[s]) * remainders[s].least for s in averages)
    if care == "remove":
        estimate, bias = (estimate - bias).with_plugin(estimate.expansion.plugin), bias / 2
    harmless = se * (1 if care == "textbook" else _HARMLESS_BIAS)
    extra = max(bias**2, least**2) - harmless**2
    extra = max(extra, _bend_of_arithmetic(row, averages, means, at) ** 2 - se**2)
    return (estimate.with_extra_variance(extra) if extra > 0 else estimate), se


def _bend_of_arithmetic(
    row: Expr, averages: list[Symbol], means: Mapping[Symbol, Estimate], at: Mapping[Symbol, float]
) -> float:
    """Twice the typical size of the delta method's second term, which is all of θ̂² at θ = 0."""
    hessian = sympy.hessian(row, averages)
    if hessian.is_zero_matrix:
        return 0.0
    halves = np.array([[evaluate(each, at) for each in line] for line in hessian.tolist()]) / 2
    scaled = halves @ np.median(Moments.of([means[s] for s in averages]).covariance, axis=0)
    return 2 * float(np.sqrt(np.trace(scaled) ** 2 + 2 * abs(np.trace(scaled @ scaled))))
