"""`gformula`, `msm` and `snm` over two times, against their definitions on a finite support."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels.finite_paths import long_form, masses, paths
from scipy.optimize import root
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeRegressor
from studies import TEXTBOOK

from npcausal import gformula, msm, snm

pytestmark = pytest.mark.filterwarnings("error", "ignore::npcausal.OverlapWarning")
LAW = paths(dropout=True)
LAW[:, 4] = (LAW[:, 4] + 1) / 3  # zeros and ones, which every link allows
SEQUENCES = {f"{first}{second}": [first, second] for first, second in product((0, 1), repeat=2)}
# Each regime as the caller gives it, and as the chance of treatment after a path (x1, a1, x2).
REGIMES = {
    "static": ([1, 0], lambda past: len(past) == 1),
    "dynamic": (lambda h: (h["x"] == 1) | (h["a_lag1"] == 1), lambda past: max(past[-2:])),
    "stochastic": (lambda h: 0.2 + 0.5 * h["x"], lambda past: 0.2 + 0.5 * past[-1]),
}


class WrongAt(RegressorMixin, BaseEstimator):
    """Saturated, but constant at one time. The history has one column at the first."""

    def __init__(self, time=None):
        self.time = time

    def fit(self, X, y, sample_weight=None):
        wrong = self.time == (1 if X.shape[1] == 1 else 2)
        self.model_ = DummyRegressor() if wrong else DecisionTreeRegressor()
        self.model_.fit(X, y, sample_weight)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def saturated(function, mass, outcome=None, weights=None, law=LAW, **keywords):
    """Fit with learners that are exact, but for the given nuisances' times."""
    learners = {"outcome_learner": WrongAt(outcome)}
    learners |= dict.fromkeys(["treatment_learner", "missingness_learner"], WrongAt(weights))
    options = {"data": long_form(law, mass), "weights": "w", "missing": "mar", "nsplits": 1}
    return function("y", "a", "x", "time", "id", **options, **learners, **TEXTBOOK, **keywords)


def next_mean(mass, past, law=LAW):
    """The mean of the variable after `past`, among those who are still followed."""
    rows = np.all(law[:, : len(past)] == past, axis=1) & ~np.isnan(law[:, len(past)])
    return mass[rows] @ law[rows, len(past)] / mass[rows].sum()


def mean_under(mass, chance, past=()):
    if len(past) == 4:
        return next_mean(mass, past)
    p = chance(past) if len(past) % 2 else next_mean(mass, past)
    return sum(q * mean_under(mass, chance, (*past, value)) for value, q in enumerate([1 - p, p]))


def regime_means(mass):
    return np.array([mean_under(mass, chance) for _, chance in REGIMES.values()])


def assert_is_derivative(fit, definition, mass, columns=slice(None)):
    assert fit.res["est"].to_numpy()[columns] == pytest.approx(definition(mass), abs=1e-9)
    assert fit.plugin.to_numpy()[columns] == pytest.approx(definition(mass), abs=1e-9)
    for point in range(0, len(LAW), 4):
        direction = 1e-5 * (np.eye(len(LAW))[point] - mass)
        derivative = (definition(mass + direction) - definition(mass - direction)) / 2e-5
        assert fit.ifvals.loc[point].to_numpy()[columns] == pytest.approx(derivative, abs=1e-4)


def fit_regimes(mass, **wrong):
    return saturated(gformula, mass, regimes={k: r for k, (r, _) in REGIMES.items()}, **wrong)


def test_gformula_and_its_influence_function():
    mass = masses(LAW, 0)
    assert_is_derivative(fit_regimes(mass), regime_means, mass, slice(3))


@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000))
def test_gformula_needs_only_one_right_model_at_each_time(seed):
    mass = masses(LAW, seed)
    for outcome, weights in product((1, 2), repeat=2):
        found = fit_regimes(mass, outcome=outcome, weights=weights).res["est"].iloc[:3]
        bias = np.abs(found - regime_means(mass)).max()
        assert bias > 1e-6 if outcome == weights else bias < 1e-12


@pytest.mark.parametrize(
    ("link", "mean", "slope"),
    [
        ("identity", lambda eta: eta, np.ones_like),
        ("log", np.exp, np.exp),
        ("logit", expit, lambda eta: expit(eta) * expit(-eta)),
    ],
)
def test_msm_and_its_influence_function_when_the_model_is_wrong(link, mean, slope):
    weights = dict(zip(SEQUENCES, [1, 2, 3, 4], strict=True))
    cells = list(product(SEQUENCES, (0, 1)))
    terms = np.array([[1, sum(SEQUENCES[name]), x] for name, x in cells])

    def projection(mass):
        means = [
            mean_under(mass, lambda past, plan=SEQUENCES[name]: plan[len(past) // 2], (x,))
            for name, x in cells
        ]
        shares = np.array([weights[name] * mass[LAW[:, 0] == x].sum() for name, x in cells])

        def equations(beta):
            return terms.T @ (shares * slope(terms @ beta) * (means - mean(terms @ beta)))

        return root(equations, np.zeros(3), tol=1e-14).x

    mass = masses(LAW, 1)
    keywords = {"v": "~ a_total + x", "regimes": SEQUENCES, "regime_weights": weights}
    assert_is_derivative(saturated(msm, mass, link=link, **keywords), projection, mass)


def g_estimate(mass):
    """Solve Σ_t E[b cov(A_t, Y − S_t'β | H_t)] = 0 for b = (1, x), among those present at t."""

    def future(past):
        """The mean of Y and of the blip terms after `past`, with nobody leaving."""
        if len(past) == 4:
            return np.array([next_mean(mass, past), 0, 0])
        p = next_mean(mass, past)
        return (1 - p) * future((*past, 0)) + p * (future((*past, 1)) + blip(past))

    def blip(past):
        return np.array([0, 1, past[-1]]) * (len(past) % 2)

    moments = np.zeros((2, 3))
    for past in [*product((0, 1), repeat=1), *product((0, 1), repeat=3)]:
        share, p = mass[np.all(LAW[:, : len(past)] == past, axis=1)].sum(), next_mean(mass, past)
        contrast = future((*past, 1)) + blip(past) - future((*past, 0))
        moments += share * p * (1 - p) * np.outer(blip(past)[1:], contrast)
    return np.linalg.solve(moments[:, 1:], moments[:, 0])


def test_snm_and_its_influence_function_when_the_model_is_wrong():
    mass = masses(LAW, 2)
    assert_is_derivative(saturated(snm, mass, v="~ x"), g_estimate, mass)


@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000))
def test_snm_needs_only_one_right_model_when_the_blips_are_right(seed):
    mass, law = masses(LAW, seed), LAW.copy()
    x1, a1, x2, a2, y = LAW.T
    # Given any history the residual has mean zero, so the blips are exactly 2 + x.
    moved = x2 - [next_mean(mass, tuple(path[:2])) for path in LAW]
    noise = y - [np.nan if np.isnan(path[3]) else next_mean(mass, tuple(path[:4])) for path in LAW]
    law[:, 4] = a1 * (2 + x1) + a2 * (2 + x2) + 3 * x1 + 5 * moved + noise
    for outcome, weights in product((1, 2), repeat=2):
        fit = saturated(snm, mass, outcome, weights, law, v="~ x")
        bias = np.abs(fit.res["est"] - [2, 1]).max()
        assert bias > 1e-6 if outcome == weights else bias < 1e-10
