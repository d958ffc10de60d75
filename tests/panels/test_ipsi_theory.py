"""`ipsi` over several times, against its definition on distributions with finite support."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels.finite_paths import long_form, masses, paths
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeRegressor
from studies import TEXTBOOK

from npcausal import ipsi
from npcausal.data.read_panel import read_panel
from npcausal.influence.backward import Step
from npcausal.influence.increments import Increments
from npcausal.influence.ipsi import IncrementalEffects

pytestmark = pytest.mark.filterwarnings("error", "ignore::npcausal.OverlapWarning")
DELTAS = np.array([0.3, 1, 4])


def g_formula(law, mass, delta, past=()):
    """Carry out the intervention along every path, with nobody leaving."""
    rows = np.all(law[:, : len(past)] == past, axis=1) & ~np.isnan(law[:, len(past)])
    values, weights = law[rows, len(past)], mass[rows]
    mean = weights @ values / weights.sum()
    if len(past) == 4:
        return mean
    p = delta * mean / (delta * mean + 1 - mean) if len(past) % 2 else mean
    return sum(q * g_formula(law, mass, delta, (*past, v)) for v, q in enumerate([1 - p, p]))


def saturated(law, mass, dropout, **options):
    roles = ["outcome", "treatment", *["missingness"] * dropout]
    learners = {f"{role}_learner": DecisionTreeRegressor() for role in roles}
    keywords = learners | TEXTBOOK | {"missing": "mar" if dropout else "raise"} | options
    arguments = "y", "a", "x", None, "time", "id"
    data = long_form(law, mass)
    return ipsi(*arguments, data=data, weights="w", nsplits=1, delta_seq=DELTAS, **keywords)


@pytest.mark.parametrize("dropout", [False, True])
def test_estimate_is_the_g_formula_and_influence_values_are_its_derivative(dropout):
    law = paths(dropout)
    mass, step = masses(law, 0), 1e-6
    fit = saturated(law, mass, dropout)
    assert fit.res["est"].to_numpy() == pytest.approx(g_formula(law, mass, DELTAS), abs=1e-12)
    for point in range(0, len(law), 4):
        direction = np.eye(len(law))[point] - mass
        up, down = (g_formula(law, mass + t * direction, DELTAS) for t in (step, -step))
        assert fit.ifvals.loc[point].to_numpy() == pytest.approx((up - down) / 2 / step, abs=1e-6)


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000))
def test_wrong_outcome_regressions_are_harmless_but_wrong_propensities_are_not(seed):
    law = paths(dropout=True)
    mass = masses(law, seed)
    truth = g_formula(law, mass, DELTAS)
    fit = saturated(law, mass, True, outcome_learner=DummyRegressor())
    assert fit.res["est"].to_numpy() == pytest.approx(truth, abs=1e-12)
    fit = saturated(law, mass, True, treatment_learner=DummyRegressor())
    assert np.abs(fit.res["est"] - truth).max() > 1e-5


def test_known_errors_of_the_probabilities_leave_a_remainder_of_third_order():
    law = paths(dropout=True)
    mass, data = masses(law, 1), long_form(paths(True), 1.0)
    panel = read_panel("y", "a", "x", None, "time", "id", two_arms="", data=data, missing="mar")
    estimand = IncrementalEffects(Increments.of(DELTAS))

    def true_steps(mass):
        nuis = saturated(law, mass, True).nuis
        return [
            Step(
                nuis[[f"pi_t{t}_1"]].fillna(0).to_numpy(),
                nuis[[f"omega_t{t}"]].fillna(1).to_numpy(),
                nuis.filter(like=f"mu_t{t}").fillna(0).to_numpy().reshape(len(law), 2, -1),
            )
            for t in (1, 2)
        ]

    def biases(size):
        plain = true_steps(mass + size * (masses(law, 2) - mass))
        corrected = [
            replace(step, pi_error=true.pi - step.pi, omega_error=true.omega - step.omega)
            for step, true in zip(plain, true_steps(mass), strict=True)
        ]
        means = [np.array([*estimand.score(panel, s).values()]) @ mass for s in (plain, corrected)]
        return np.abs(means - g_formula(law, mass, DELTAS)).max(axis=1)

    assert biases(0.02) / biases(0.002) == pytest.approx([100, 1000], rel=0.1)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.sets(st.integers(-300, 300), min_size=1, max_size=100), st.floats(-5, 5))
def test_a_few_increments_reproduce_the_shifted_propensity_at_all(hundredths, logit):
    logs = np.array(list(hundredths)) / 100
    increments, shifted = Increments.of(np.exp(logs)), expit(logit + logs)
    assert len(increments.fitted) <= 9
    interpolated = increments.interpolate(shifted[None, increments.fitted])
    assert interpolated[0] == pytest.approx(shifted, abs=0.01)
