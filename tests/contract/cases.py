"""Every estimand that the contract covers. A new one joins with a line in `CASES`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType

import pytest
from contract import incremental, laws
from sklearn.neighbors import KernelDensity
from studies import X, parametric, study

import npcausal
from npcausal.influence import atc, ate, ato, att, density_squared, ivlate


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

    @property
    def instrument(self):
        return "z" in self.arguments

    def law(self, seed, treated_odds=1.0):
        return laws.random_law(seed, self.n_arms, self.instrument, self.missing, treated_odds)

    def study(self):
        return study(n_arms=self.n_arms, instrument=self.instrument, missing=self.missing)

    def fit_default(self, data, **options):
        missing = "mar" if self.missing else "raise"
        return self.function(*self.arguments, data=data, missing=missing, **options)

    def fit(self, data, **options):
        return self.fit_default(data, **self.learners(self.instrument, self.missing), **options)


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

CASES |= {
    f"{name}, missing at random": replace(case, missing=True)
    for name, case in CASES.items()
    if "a" in case.arguments
}


def each_case(applies=lambda case: True):
    chosen = {name: case for name, case in CASES.items() if applies(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=list(chosen))
