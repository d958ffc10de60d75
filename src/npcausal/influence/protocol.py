"""What an estimand may ask of the cross-fitting engine.

An estimand is a module with three plain functions:

``learn(sample)``
    Names each nuisance with one of the requests below.
``score(sample, **nuisances)``
    Gets held-out rows with their nuisance values and returns uncentred scores by name.
``finish(means, sample)``
    Combines the scores' means, which are `Estimate` objects, into the table's rows.
    The last row is the headline unless the public function names another.

It may have two more:

``plugin(sample, **nuisances)``
    The same names as `score`, without the correction terms. Their means ride along in the
    estimates (see `Estimate.with_plugin`) and become ``fit.plugin``.
``targeting(sample, **nuisances)``
    A `Targeting` for each regression that ``method="tmle"`` fluctuates. It needs `plugin`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.data.sample import Covariates, Sample
from npcausal.inference.estimate import Estimate

# Which `*_learner` keyword serves a nuisance.
type Role = Literal["outcome", "treatment", "instrument", "missingness", "density", "final"]
# Whom an effect is averaged over: everyone, one arm, or those who could be in either.
type Population = Literal["all", "overlap"] | int


class Reliance(NamedTuple):
    """Where one mean needs overlap."""

    population: BoolArray  # the rows that it averages over
    arms: BoolArray  # rows × arms: where it divides by each probability


@dataclass(frozen=True, eq=False)
class Propensity:
    """P(arm | X), one column per label. `population` decides which sides are bounded."""

    arms: IntArray
    labels: tuple[str, ...]
    role: Role = "treatment"
    population: Population = "all"
    divided: tuple[int, ...] | None = None  # the arms that scores divide by, if not the usual ones
    among: BoolArray | None = None  # the rows that it is conditional on; None is all
    reliances: tuple[Reliance, ...] = ()  # if overlap is not needed everywhere alike

    def weights(self, sample_weights: FloatArray) -> FloatArray:
        """Sampling weights, with zero outside the rows that it is conditional on."""
        return sample_weights if self.among is None else sample_weights * self.among


@dataclass(frozen=True, eq=False)
class Regression:
    """E(target | X, arm), one column per label. NaN marks a target that is not observed.

    Several targets, given as columns, share their models. The values then reshape to
    rows × labels × targets.
    """

    target: FloatArray
    arms: IntArray
    labels: tuple[str, ...]
    role: Role = "outcome"
    needed: tuple[int, ...] | None = None  # the arms that the score reads; None is all
    target_labels: tuple[str, ...] = ()  # for several targets
    # If each score reads just one of the targets, its position by the score's name. The
    # correction's work then grows with the number of targets, and not with its square.
    target_of_score: Mapping[str, int] | None = None
    # Whether scores are linear in it, with weights that hold no outcome and no other regression.
    # Only then does the second-order correction apply.
    linear: bool = True

    @property
    def targets(self) -> FloatArray:
        """Rows × targets."""
        return self.target.reshape(len(self.target), -1)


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

    def regress(
        self,
        role: Role,
        target: FloatArray,
        train: Sample,
        arms: IntArray | None = None,
        label: str = "",
    ) -> Callable[[Covariates], FloatArray]:
        """Fit E(target | train.x), for a vector or for a column per target.

        Predictions have the target's shape. With `arms`, numbered from zero, the fit is
        E(target | X, arm) and predictions gain a second axis for the arms. A vector of zeros and
        ones may use a classifier. Diagnostics average the stack weights of all the fits with one
        `label`, which by default is the role.
        """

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
    # The other roles that `compute` fits, whose learners are checked before any fit.
    other_roles: tuple[Role, ...] = ()


Request = Propensity | Regression | Response | Uncorrected | WithinFold


@dataclass(frozen=True, eq=False)
class Link:
    """A request with covariates of its own, whose target may be built from earlier links.

    ``request(values)`` gets those named in `needs`. Each fold's fit gets a target built from that
    fold's own earlier fits. If one of an estimand's requests is a link, all must be.
    """

    x: Covariates
    request: Callable[[Mapping[str, FloatArray]], Propensity | Regression | WithinFold]
    needs: tuple[str, ...] = ()
    keep_folds: bool = False  # record what every fold's fit predicts for every row


@dataclass(frozen=True, eq=False)
class Targeting:
    """A regression's part in the scores: population·μ + clever·(target − μ) in each column."""

    population: FloatArray  # rows × columns
    clever: FloatArray  # rows × columns, zero wherever the column's target is not observed
    # The scores whose whole correction is that weighted residual. Any other keeps its own.
    scores: tuple[str, ...]


class Estimand(Protocol):
    """The three functions of an estimand."""

    @property
    def learn(self) -> Callable[[Sample], Mapping[str, Request] | Mapping[str, Link]]: ...
    @property
    def score(self) -> Callable[..., Mapping[str, FloatArray]]: ...
    @property
    def finish(self) -> Callable[[Mapping[str, Estimate], Sample], Mapping[str, Estimate]]: ...
