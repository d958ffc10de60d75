"""What an estimand may ask of the cross-fitting engine.

An estimand is a module with three plain functions:

``nuisances(sample)``
    Names each nuisance with one of the requests below.
``score(sample, **nuisances)``
    Gets held-out rows with their nuisance values and returns uncentred scores by name.
``finish(means, sample)``
    Combines the scores' means, which are `Estimate` objects, into the table's rows.
    The last row is the headline unless the public function names another.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from npcausal._typing import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from npcausal.data.sample import Sample
    from npcausal.inference.estimate import Estimate

# Which `*_learner` keyword serves a nuisance.
Role: TypeAlias = Literal["outcome", "treatment", "instrument", "missingness", "density"]
# Whom an effect is averaged over: everyone, one arm, or those who could be in either.
Population: TypeAlias = Literal["all", "overlap"] | int


@dataclass(frozen=True, eq=False)
class Propensity:
    """P(arm | X), one column per label. `population` decides which sides are bounded."""

    arms: IntArray
    labels: tuple[str, ...]
    role: Role = "treatment"
    population: Population = "all"


@dataclass(frozen=True, eq=False)
class Regression:
    """E(target | X, arm), one column per label. NaN marks a target that is not observed."""

    target: FloatArray
    arms: IntArray
    labels: tuple[str, ...]
    role: Role = "outcome"
    needed: tuple[int, ...] | None = None  # the columns that the score reads; None is all


@dataclass(frozen=True, eq=False)
class Response:
    """P(observed | X, arm) at each row's own arm, bounded away from zero."""

    observed: BoolArray
    arms: IntArray
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Uncorrected:
    """A copy of an earlier regression, for a use that the correction must leave alone.

    Ranking rows is one: the correction needs scores that are smooth in what it corrects.
    """

    name: str


class Fitter(Protocol):
    """Seeded copies of the caller's learners, fitted with the weights of the given rows."""

    @property
    def seed(self) -> int:
        """For any other randomness in this fold."""

    def density(self, train: Sample) -> Any:
        """Fit the density of ``train.x``; the result has ``score_samples``."""


@dataclass(frozen=True, eq=False)
class WithinFold:
    """Any computation that needs a fold's fitted functions: an integral, a recursion.

    ``compute(train, test, fit)`` returns a row for each test row and a column per label.
    """

    compute: Callable[[Sample, Sample, Fitter], FloatArray]
    labels: tuple[str, ...]
    role: Role


Request: TypeAlias = Propensity | Regression | Response | Uncorrected | WithinFold


class Estimand(Protocol):
    """The three functions of an estimand."""

    @property
    def nuisances(self) -> Callable[[Sample], Mapping[str, Request]]: ...
    @property
    def score(self) -> Callable[..., Mapping[str, FloatArray]]: ...
    @property
    def finish(self) -> Callable[[Mapping[str, Estimate], Sample], Mapping[str, Estimate]]: ...
