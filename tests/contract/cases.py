"""Every estimand that the contract covers. A new one joins with a line in `CASES`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import ModuleType

import pytest
from contract import functionals, heterogeneity, incremental, laws, over_time, sensitivity
from sklearn.neighbors import KernelDensity
from studies import X, dose_learners, dose_study, parametric, study

import npcausal
from npcausal.densities.series import Uniform
from npcausal.inference.table import wald_table
from npcausal.influence import atc, ate, ato, att, ctseff, density_squared, ivlate
from npcausal.influence.cdensity import SeriesCoefficients
from npcausal.influence.ivbds import InstrumentBounds
from npcausal.influence.optimal_rule import RuleValue
from npcausal.learners import AdaptiveDensity


def in_outcome_units(row, shift, scale):
    """What a row gains, and what it is multiplied by, when y becomes shift + scale·y."""
    if row in ("Strength", "Sharpness"):
        return 0, 1
    return 0 if "-" in row or row == "LATE" else shift, scale


@dataclass(frozen=True, eq=False)
class Case:
    function: Callable
    estimand: ModuleType
    definition: Callable  # from a law to the true rows
    true_nuisances: Callable = laws.treatment_nuisances
    arguments: tuple = ("y", "a", X)
    # Sets of nuisances that may be wrong together, and the rows that have no such protection.
    robust_to: tuple = (("pi", "omega"), ("mu",))
    fragile_rows: tuple = ()
    units: Callable = in_outcome_units
    learners: Callable = parametric
    n_arms: int = 2
    missing: bool = False
    outcomes: tuple = laws.OUTCOMES  # the support of y in the finite laws
    # The function's own keywords, when y becomes shift + scale·y.
    keywords: Callable = lambda shift=0, scale=1: {}
    # Further keywords that fix an estimand which would otherwise adapt to the data.
    fixed: dict = field(default_factory=dict)
    # From a fit to the estimates that `estimand.finish` returned.
    finished: Callable = lambda fit: fit
    # The names that rows take from columns, by the names that they have with bare arrays.
    column_names: dict = field(default_factory=dict)

    @property
    def instrument(self):
        return "z" in self.arguments

    def law(self, seed, treated_odds=1.0):
        design = self.n_arms, self.instrument, self.missing
        return laws.random_law(seed, *design, treated_odds, self.outcomes)

    def study(self):
        return study(n_arms=self.n_arms, instrument=self.instrument, missing=self.missing)

    def fit_default(self, data, **options):
        missing = "mar" if self.missing else "raise"
        options = self.keywords() | options
        return self.function(*self.arguments, data=data, missing=missing, **options)

    def fit(self, data, **options):
        return self.fit_default(data, **self.learners(self.instrument, self.missing), **options)


class DoseCase(Case):
    """A dose has no law on a finite support, so test_ctseff.py checks its theory."""

    def study(self):
        return dose_study(missing=self.missing)


CASES = {
    "ate": Case(npcausal.ate, ate, laws.ate),
    "ate, three arms": Case(npcausal.ate, ate, laws.ate, n_arms=3),
    "att": Case(npcausal.att, att, laws.att),
    "atc": Case(npcausal.atc, atc, laws.atc),
    "ato": Case(npcausal.ato, ato, laws.ato, robust_to=(("omega",), ("mu",))),
    "ivlate": Case(
        npcausal.ivlate,
        ivlate,
        laws.ivlate,
        laws.instrument_nuisances,
        arguments=("y", "a", "z", X),
        robust_to=(("pi", "omega"), ("mu", "lam", "ranking")),
        fragile_rows=("Sharpness",),
    ),
    "ipsi": Case(
        npcausal.ipsi, incremental, incremental.definition, robust_to=(("omega",), ("mu",))
    ),
    "ctseff": DoseCase(
        npcausal.ctseff,
        ctseff,
        definition=None,
        robust_to=(),
        units=lambda row, shift, scale: (0 if ")-Y(" in row else shift, scale),
        learners=dose_learners,
    ),
    "integrated_density_squared": Case(
        npcausal.integrated_density_squared,
        density_squared,
        laws.density_squared,
        laws.density_nuisances,
        arguments=("y",),
        robust_to=(),
        units=lambda row, shift, scale: (0, 1 / abs(scale)),
        learners=lambda *_: {"density_learner": KernelDensity(bandwidth=0.6)},
    ),
}

CASES["ivbds"] = replace(
    CASES["ivlate"],
    function=npcausal.ivbds,
    estimand=InstrumentBounds(*laws.Y_RANGE),
    definition=laws.ivbds,
    true_nuisances=laws.bounds_nuisances,
    robust_to=(("pi", "omega"), ("mu", "lam", "nu")),
    fragile_rows=(),
    units=lambda row, shift, scale: (0, 1 if row in ("Strength", "Subgroup share") else scale),
    keywords=lambda shift=0, scale=1: {"y_range": [shift + scale * y for y in laws.Y_RANGE]},
)
CASES["ate_bounds"] = Case(
    npcausal.ate_bounds,
    sensitivity.ESTIMAND,
    sensitivity.definition,
    n_arms=3,
    keywords=lambda shift=0, scale=1: {"gamma": [0, scale * sensitivity.GAMMA]},
)
CASES["cdensity"] = Case(
    npcausal.cdensity,
    SeriesCoefficients((Uniform(*laws.Y_RANGE),) * 2, 2, Uniform(*laws.Y_RANGE), 2),
    laws.cosine_coefficients,
    laws.cosine_nuisances,
    units=lambda row, shift, scale: (0, 1 / abs(scale)),
    outcomes=tuple(y / 2 for y in range(-3, 7)),
    fixed={"kmax": 2, "basis": "cosine", "y_range": laws.Y_RANGE},
    finished=lambda fit: fit.coefficients,
)
CASES["cate"] = Case(
    npcausal.cate,
    heterogeneity,
    heterogeneity.projection,
    arguments=("y", "a", X, "x1"),
    units=lambda row, shift, scale: (0, scale),
    column_names={"v0": "x1"},
)
CASES["optimal_rule"] = Case(
    npcausal.optimal_rule,
    RuleValue(),
    heterogeneity.rule_value,
    heterogeneity.rule_nuisances,
    units=lambda row, shift, scale: (shift if row == "Value" else 0, scale),
    learners=heterogeneity.rule_learners,
)

CASES["gformula"] = Case(
    npcausal.gformula,
    over_time.GFORMULA,
    over_time.regime_means,
    keywords=lambda *_: {"regimes": over_time.REGIMES},
)
CASES["msm"] = Case(
    npcausal.msm,
    over_time.MSM,
    over_time.line_through_regimes,
    units=lambda row, shift, scale: (shift * (row == "Intercept"), scale),
    keywords=lambda *_: {"regimes": over_time.CHANCES},
)
CASES["snm"] = Case(
    npcausal.snm,
    over_time.SNM,
    over_time.constant_blip,
    robust_to=(("omega",), ("mu",)),
    units=lambda row, shift, scale: (0, scale),
)

CASES |= {
    f"{name}, missing at random": replace(case, missing=True)
    for name, case in CASES.items()
    if "a" in case.arguments
}
CASES["cv_cdensity"] = replace(CASES["cdensity"], function=npcausal.cv_cdensity)

CASES["expected_conditional_covariance"] = Case(
    npcausal.expected_conditional_covariance,
    functionals.covariance_of_arms,
    functionals.conditional_covariance,
    functionals.covariance_nuisances,
    robust_to=(("pi",), ("mu",)),
    units=lambda row, shift, scale: (0, scale),
)
CASES["entropy"] = replace(
    CASES["integrated_density_squared"],
    function=npcausal.entropy,
    estimand=functionals.ENTROPY,
    definition=functionals.entropy,
    true_nuisances=functionals.entropy_nuisances,
    units=lambda row, shift, scale: (math.log(abs(scale)), 1),
)
CASES["mutual_information"] = replace(
    CASES["entropy"],
    function=npcausal.mutual_information,
    estimand=functionals.MUTUAL_INFORMATION,
    definition=functionals.mutual_information,
    true_nuisances=functionals.information_nuisances,
    arguments=("x1", "y"),
    learners=lambda *_: {"density_learner": AdaptiveDensity()},
    units=lambda row, shift, scale: (0, 1),
)


def estimates(fit):
    """The table of a fit's `Estimate` rows. It is `res`, unless that holds bounds or risks."""
    return wald_table((fit[name] for name in fit), fit.ci_level)


def each_case(applies=lambda case: True):
    chosen = {name: case for name, case in CASES.items() if applies(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=list(chosen))
