"""Turn the description of a population into data sets with known truths and nuisances."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import qmc

Array = NDArray[np.float64]
Estimand = Literal["ate", "att", "ivlate"]
ESTIMANDS: tuple[Estimand, ...] = ("ate", "att", "ivlate")

# Sobol points behind a truth. A redrawn surface needs a new truth for every seed, so it gets fewer.
TRUTH_POINTS = 2**19
TRUTH_POINTS_PER_SURFACE = 2**15


@dataclass(frozen=True)
class Units:
    """Covariates with their true nuisances, which have one column per arm."""

    x: Array | pd.DataFrame
    propensity: Array
    outcome_mean: Array

    @property
    def effect(self) -> Array:
        """The conditional effect of the last arm against the first."""
        return self.outcome_mean[:, -1] - self.outcome_mean[:, 0]


def two_arms(
    x: Array | pd.DataFrame, propensity: Array, baseline: Array, effect: Array | float
) -> Units:
    """Describe units by their chance of treatment, untreated mean and conditional effect."""
    return Units(
        x,
        np.column_stack([1 - propensity, propensity]),
        np.column_stack([baseline, baseline + effect]),
    )


@dataclass(frozen=True)
class Draw:
    """One data set, with the keywords (``options``) that describe its sampling to npcausal.

    The true nuisances have a column per arm or, for ``ivlate``, per level of ``z``.
    """

    y: Array
    a: NDArray[np.int64]
    x: Array | pd.DataFrame
    z: NDArray[np.int64] | None = None
    truth: float = np.nan
    propensity: Array | None = None
    outcome_mean: Array | None = None
    treatment_mean: Array | None = None
    options: dict[str, Any] = field(default_factory=dict)


def generator(design: str, n: int, seed: int) -> np.random.Generator:
    """The name and size enter the seed, so that designs do not share their Monte Carlo error."""
    return np.random.default_rng([seed, n, zlib.crc32(design.encode())])


def normal_outcome(mean: Array, rng: np.random.Generator) -> Array:
    return mean + rng.standard_normal(len(mean))


def binary_outcome(mean: Array, rng: np.random.Generator) -> Array:
    return (rng.random(len(mean)) < mean).astype(float)


def pick_category(probabilities: Array, lottery: Array) -> NDArray[np.int64]:
    """Pick a column for each row of probabilities, by that row's uniform number."""
    thresholds = probabilities.cumsum(axis=1)[:, :-1]
    return (lottery[:, None] > thresholds).sum(axis=1)


def compliance_shares(u: Array, one_sided: bool) -> Array:
    """Chances of being a never-taker, a complier and an always-taker; compliers average 0.55."""
    complier = expit(0.22 + 2 * (u[:, 0] - 0.5) - (u[:, 1] - 0.5))
    always = np.zeros(len(u)) if one_sided else (1 - complier) * (0.2 + 0.4 * u[:, 1])
    return np.column_stack([1 - complier - always, complier, always])


# Rows are never-takers, compliers and always-takers; columns are the levels of the instrument.
TREATMENT_TAKEN = np.array([[0, 0], [0, 1], [1, 1]])


@dataclass(frozen=True)
class Design:
    """A population, from which data for each estimand are drawn in one general way.

    ``units`` maps independent uniforms, one column per covariate, to `Units`. Its generator draws
    random surfaces only. Starting from uniforms lets quasi-Monte Carlo find the truths, and the
    first two must be recoverable from the covariates, because they also set compliance.
    """

    name: str
    units: Callable[[Array, np.random.Generator], Units]
    n_covariates: int | Callable[[int], int]
    outcome: Callable[[Array, np.random.Generator], Array] = normal_outcome
    estimands: tuple[Estimand, ...] = ESTIMANDS
    held_out: bool = False
    linear: bool = False
    reported_apart: bool = False
    random_surface: bool = False
    one_sided: bool = False

    def width(self, n: int) -> int:
        """The number of covariates in a sample of ``n`` rows."""
        return self.n_covariates(n) if callable(self.n_covariates) else self.n_covariates

    def draw(self, n: int, seed: int, estimand: Estimand = "ate") -> Draw:
        """Draw ``n`` rows. ``ate`` and ``att`` get the same data and differ only in the truth."""
        if estimand not in self.estimands:
            raise ValueError(f"{self.name} has the estimands {self.estimands}, not {estimand!r}.")
        rng = generator(self.name, n, seed)
        surface_seed = seed if self.random_surface else 0
        u = rng.random((n, self.width(n)))
        return self.realise(u, rng.random(n), rng, estimand, surface_seed)

    def realise(
        self,
        u: Array,
        lottery: Array,
        rng: np.random.Generator,
        estimand: Estimand,
        surface_seed: int = 0,
    ) -> Draw:
        """Build data from the uniforms of covariates and of assignment, which rows may share."""
        n, width = u.shape
        units = self.units(u, np.random.default_rng(surface_seed))
        if np.ptp(units.effect) < 1e-9:  # A constant effect is the truth of every estimand.
            truth = round(float(units.effect[0]), 9)
        else:
            truth = _population_truths(self, width, surface_seed)[estimand]

        assigned = pick_category(units.propensity, lottery)
        rows = np.arange(n)
        if estimand != "ivlate":
            y = self.outcome(units.outcome_mean[rows, assigned], rng)
            return Draw(y, assigned, units.x, None, truth, units.propensity, units.outcome_mean)

        shares = compliance_shares(u, self.one_sided)
        compliance = pick_category(shares, rng.random(n))
        means = self._means_by_compliance(units)
        return Draw(
            y=self.outcome(means[rows, compliance, assigned], rng),
            a=TREATMENT_TAKEN[compliance, assigned],
            x=units.x,
            z=assigned,
            truth=truth,
            propensity=units.propensity,
            outcome_mean=np.einsum("nc,ncz->nz", shares, means),
            treatment_mean=shares @ TREATMENT_TAKEN,
        )

    def _means_by_compliance(self, units: Units) -> Array:
        """Outcome means by row, compliance type and instrument.

        The type is an unmeasured confounder: never-takers fare worse than compliers whatever they
        take, and always-takers better.
        """
        means = units.outcome_mean[:, TREATMENT_TAKEN]
        shift = np.array([[-0.5], [0.0], [0.5]])
        if self.outcome is binary_outcome:
            return np.minimum(means * (1 + shift), 1)
        return means + shift


@cache
def _population_truths(design: Design, width: int, surface_seed: int) -> dict[Estimand, float]:
    points = TRUTH_POINTS_PER_SURFACE if design.random_surface else TRUTH_POINTS
    # Half a step keeps Sobol points off zero, where quantile functions are infinite.
    u = qmc.Sobol(width, bits=30, seed=0).random(points) + 2.0**-31
    units = design.units(u, np.random.default_rng(surface_seed))
    compliers = compliance_shares(u, design.one_sided)[:, 1]
    return {
        "ate": float(units.effect.mean()),
        "att": float(np.average(units.effect, weights=units.propensity[:, -1])),
        "ivlate": float(np.average(units.effect, weights=compliers)),
    }
