"""The built-in learners as scikit-learn estimators."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from npcausal import learners
from npcausal.learners import base

STEMS = ["RidgeGLM", "AdaptiveSpline", "Additive", "Kernel", "Ensemble"]
REGRESSORS = [getattr(learners, f"{stem}Regressor") for stem in STEMS]
CLASSIFIERS = [getattr(learners, f"{stem}Classifier") for stem in STEMS]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@parametrize_with_checks([cls() for cls in REGRESSORS + CLASSIFIERS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_ridge_agrees_with_bayesian_ridge(rng):
    x = rng.normal(size=(120, 30))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = x @ rng.normal(0, 0.15, 30) + rng.normal(size=120)
    peer = BayesianRidge(tol=1e-10).fit(x, y).predict(x)
    assert rms(learners.RidgeGLMRegressor().fit(x, y).predict(x) - peer) < 0.005
    assert rms(LinearRegression().fit(x, y).predict(x) - peer) > 0.1


@pytest.mark.parametrize(
    ("cls", "surface"),
    [
        (learners.AdaptiveSplineRegressor, lambda x: 2 * (x[0] > 0.3) * (x[1] < 0) + x[2] ** 2),
        (learners.AdaptiveSplineRegressor, lambda x: 2 * x[3] * x[4]),
        (learners.AdditiveRegressor, lambda x: np.sin(5 * x[0]) + np.cos(2 * x[1]) * x[2]),
        (learners.KernelRegressor, lambda x: 2 * np.sin(x[0] + x[1] + x[2])),
    ],
)
def test_each_member_learns_its_kind_of_surface(cls, surface, rng):
    x, new = rng.uniform(-1.5, 1.5, (2, 2000, 8))
    model = cls().fit(x, surface(x.T) + rng.normal(0, 0.5, 2000))
    assert rms(model.predict(new) - surface(new.T)) < 0.25 * surface(new.T).std()


@pytest.mark.parametrize("cls", REGRESSORS)
def test_several_targets_on_any_scales(cls, rng):
    x = rng.normal(size=(600, 4))
    scales = np.array([1e-9, 1, 1e9])
    y = (x[:, :3] + rng.normal(0, 0.3, (600, 3))) * scales
    assert rms(cls().fit(x, y).predict(x) / scales - x[:, :3]) < 0.12


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_probabilities_of_three_classes(cls, rng):
    x = rng.normal(size=(3000, 4))
    p = softmax(np.c_[np.zeros(3000), x[:, 0], x[:, 1] - 1], axis=1)
    y = (rng.random((3000, 1)) > p.cumsum(axis=1)).sum(axis=1)
    assert rms(cls().fit(x, y).predict_proba(x) - p) < 0.04


@pytest.mark.parametrize("cls", REGRESSORS[:-1])
def test_forced_columns_are_not_shrunk_and_interact(cls, rng):
    x, group = rng.normal(size=(1500, 5)), rng.random(1500) < 0.3
    y = x[:, 0] + group * (1 + x[:, 1]) + rng.normal(0, 0.3, 1500)
    model = cls(n_forced=1).fit(np.c_[group, x], y)
    effect = model.predict(np.c_[np.ones(1500), x]) - model.predict(np.c_[np.zeros(1500), x])
    assert rms(effect - 1 - x[:, 1]) < 0.2


def test_a_sparse_signal_among_more_columns_than_rows(rng):
    x, new = rng.normal(size=(2, 200, 1000))
    model = learners.AdaptiveSplineRegressor().fit(x, x[:, 700] - x[:, 3] + rng.normal(size=200))
    assert rms(model.predict(new) - new[:, 700] + new[:, 3]) < 0.4


def test_one_wild_outcome_does_not_spread_through_the_splines(rng):
    x, new = rng.normal(size=(2, 2000, 5))
    y = x[:, 0] + rng.normal(size=2000)
    x[0, 1:3], y[0] = 4, 500
    new[0, 1:3] = 4.5
    error = learners.AdaptiveSplineRegressor().fit(x, y).predict(new) - new[:, 0]
    assert np.abs(error).max() < 25


@pytest.mark.parametrize("cls", REGRESSORS)
def test_a_shift_of_the_target_carries_over_to_far_rows(cls, rng):
    x, far = rng.normal(size=(300, 3)), 6 * rng.normal(size=(50, 3))
    y = x[:, 0] ** 3 + x[:, 1] * x[:, 2] + rng.normal(size=300)
    shifted = cls().fit(x, y + 1e4).predict(far) - 1e4
    assert shifted == pytest.approx(cls().fit(x, y).predict(far), abs=1e-4)


def test_thinning_a_large_class_keeps_the_probabilities(rng, monkeypatch):
    monkeypatch.setattr(base, "_ENOUGH_ROWS", 3000)
    x = rng.normal(size=(40_000, 2))
    p = expit(x[:, 0] - 4)
    model = learners.RidgeGLMClassifier().fit(x, rng.random(40_000) < p)
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(p.mean(), rel=0.1)


def test_the_ensemble_weighs_the_callers_members(rng):
    x = rng.normal(size=(400, 2))
    members = [("mean", DummyRegressor()), ("line", LinearRegression())]
    model = learners.EnsembleRegressor(members).fit(x, 3 * x[:, 0] + rng.normal(size=400))
    assert sum(model.weights_.values()) == pytest.approx(1)
    assert model.weights_["line"] > 0.95
