"""The second-order correction, and the defaults that rest on it."""

import warnings

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from npcausal import OverlapError, atc, ate, att, cdensity, ivlate
from npcausal.influence.protocol import Regression

LINEAR = {"outcome_learner": LinearRegression(), "treatment_learner": LogisticRegression()}
TEXTBOOK = {"calibrate": False, "clip": 0}


def bent_confounding(n, seed):
    """An effect of one, confounded through terms that no linear model sees."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (n, 4))
    bend = np.cos(2 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2]
    a = rng.binomial(1, expit(0.8 * bend))
    return a + bend + rng.normal(size=n), a, x


@pytest.mark.parametrize("estimator", [ate, att, atc])
@pytest.mark.parametrize("design", ["plain", "weights", "clusters"])
def test_removes_the_bias_that_both_learners_leave(estimator, design):
    y, a, x = bent_confounding(4000, 0)
    keywords = {
        "plain": {},
        "weights": {"weights": 1.0 + (x[:, 3] > 0)},
        "clusters": {"clusters": np.arange(4000) // 8},
    }[design]
    textbook = estimator(y, a, x, **LINEAR, **keywords, **TEXTBOOK).effect
    corrected = estimator(y, a, x, **LINEAR, **keywords).effect
    assert textbook.est - 1 > 10 * textbook.se
    assert abs(corrected.est - 1) < 3 * corrected.se
    assert corrected.se < 1.1 * textbook.se


def test_corrects_both_regressions_of_an_instrument():
    y, z, x = bent_confounding(6000, 1)
    complier = np.random.default_rng(2).random(6000) < 0.6
    a = np.where(complier, z, np.cos(2 * x[:, 0]) > 0)
    y = y - z + a
    fit = ivlate(y, a, z, x, **LINEAR, instrument_learner=LogisticRegression())
    assert abs(fit.effect.est - 1) < 3 * fit.effect.se
    assert abs(fit["Strength"].est - 0.6) < 3 * fit["Strength"].se


def test_the_standard_error_follows_the_corrected_estimate():
    effects = [ate(*bent_confounding(400, seed), **LINEAR).effect for seed in range(80)]
    spread = np.std([effect.est for effect in effects])
    assert 0.85 < np.mean([effect.se for effect in effects]) / spread < 1.35


def test_one_discrete_covariate_gives_the_stratified_estimate():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=5000)
    a = rng.binomial(1, np.array([0.2, 0.7, 0.3])[x])
    y = a + 3 * (x == 1) + rng.normal(size=5000)
    cells = [y[(x == v) & (a == 1)].mean() - y[(x == v) & (a == 0)].mean() for v in range(3)]
    effect = ate(y, a, x, **LINEAR).effect
    assert abs(effect.est - np.bincount(x) @ cells / 5000) < 0.2 * effect.se


def test_removes_confounding_by_a_box_that_waves_would_blur():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 10))
    box = (x[:, 0] > 0.3) & (x[:, 1] < 0.5) & (x[:, 2] > -0.4)
    a = rng.binomial(1, 0.3 + 0.5 * box)
    effect = ate(a + 4 * box + rng.normal(size=4000), a, x, **LINEAR).effect
    assert abs(effect.est - 1) < 0.12


def test_known_propensities_leave_nothing_to_correct():
    y, a, x = bent_confounding(500, 0)
    keywords = {"outcome_learner": LinearRegression(), "ps": 0.5}
    assert ate(y, a, x, **keywords).effect.est == ate(y, a, x, **keywords, **TEXTBOOK).effect.est


def test_members_that_lose_the_first_fold_are_shown_with_no_weight():
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=(1500, 4)), rng.integers(2, size=1500)
    y = a + 10 * (x[:, 0] > 0) * (x[:, 1] > 0) + rng.normal(size=1500)
    weights = ate(y, a, x).diagnostics.ensemble.loc["mu"].iloc[0]
    assert weights.sum() == pytest.approx(1)
    assert weights["splines"] > 0.8
    assert weights["ridge"] == 0


@pytest.mark.parametrize("n", [80, 300])
def test_a_threshold_is_refused_in_a_small_sample(n):
    x = np.random.default_rng(n).normal(size=(n, 3))
    with pytest.raises(OverlapError):
        ate(x.sum(axis=1) + np.random.default_rng(0).normal(size=n), x[:, 0] > 0, x)


def test_a_run_of_treated_rows_by_chance_is_not_refused():
    """With 10% controls, 30 treated rows in a row happen in one small study in twenty."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(300))
    a = rng.binomial(1, np.clip(x, 0.1, 0.9))
    a[-32:] = 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        effect = att(a + x + rng.normal(size=300), a, x).effect
    assert abs(effect.est - 1) < 3 * effect.se


def test_three_treated_clusters_are_enough():
    rng = np.random.default_rng(0)
    clusters, x = np.arange(600) // 50, rng.normal(size=(600, 2))
    a = clusters < 3
    y = a + x[:, 0] + rng.normal(0, 0.3, 12)[clusters] + rng.normal(size=600)
    low, high = ate(y, a, x, clusters=clusters).effect.ci()
    assert low < 1 < high


@pytest.mark.parametrize("learners", [{}, LINEAR], ids=["one model", "a model per arm"])
def test_moving_an_arms_targets_together_finds_the_same_slopes(learners, monkeypatch):
    y, a, x = bent_confounding(400, 0)
    y[::7] = np.nan

    def coefficients():
        return cdensity(y, a, x, k=3, nsplits=2, missing="mar", **learners).coefficients.res

    together = coefficients()
    monkeypatch.setattr(
        "npcausal.influence.cdensity.Regression",
        lambda *given, target_of_score, **named: Regression(*given, **named),
    )
    assert_frame_equal(together, coefficients(), rtol=1e-6)
