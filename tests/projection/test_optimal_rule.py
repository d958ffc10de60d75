"""`optimal_rule`, against known values and where its influence values fail."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from studies import X, parametric, study

from npcausal import Estimate, LearnerError, optimal_rule
from npcausal.data.sample import Covariates, Sample, Units
from npcausal.influence.optimal_rule import RuleValue

pytestmark = pytest.mark.filterwarnings("error")
ALL, NONE = "Gain over treating all", "Gain over treating none"


def crossing(n=400, seed=0):
    """The effect is x2 + x3, and the untreated mean is zero."""
    data = study(n, seed=seed)
    return data.assign(y=data["y"] + data["a"] * (data["x2"] + data["x3"] - 2))


def quick(data, v=None, **options):
    options = parametric() | {"final_learner": LinearRegression()} | options
    return optimal_rule("y", "a", X, v, data=data, **options)


@pytest.mark.parametrize(("v", "spread"), [(None, np.sqrt(2)), ("x2", 1)])
def test_default_learners_reach_the_best_value_that_v_allows(v, spread):
    data = crossing(3000)
    fit = optimal_rule("y", "a", X, v, data=data)
    assert ((fit.res["est"] - spread * norm.pdf(0)).abs() < 2.5 * fit.res["se"]).all()
    assert fit.res["se"].max() < 0.05 and fit.plugin.notna().all()
    best = data["x2"] + (data["x3"] if v is None else 0) > 0
    assert (fit.predict(data) == best).mean() > 0.93


@pytest.mark.parametrize("clusters", [None, "site"])
def test_large_samples_weigh_the_ensemble_on_one_seeded_split(clusters, monkeypatch):
    monkeypatch.setattr("npcausal.estimators.effect_learner._MANY_ROWS", 500)
    data = crossing(1000)
    first, second = (quick(data, final_learner="auto", clusters=clusters) for _ in range(2))
    assert first.res.equals(second.res)
    assert (first.predict(data) == (data["x2"] + data["x3"] > 0)).mean() > 0.9


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.integers(0, 99))
def test_smaller_is_better_mirrors_the_outcome(seed):
    data = crossing(seed=seed)
    up, down = quick(data), quick(data.assign(y=-data["y"]), smaller_is_better=True)
    assert down.res["est"].to_numpy() == pytest.approx(up.res["est"] * [-1, 1, 1], abs=1e-5)
    assert down.res["se"].to_numpy() == pytest.approx(up.res["se"], rel=1e-4)
    assert down.predict(data).equals(up.predict(data))


@pytest.mark.parametrize("labels", [(1, 2), (False, True), ("placebo", "drug")])
def test_recommends_in_the_callers_labels_whichever_is_treated(labels):
    data = crossing().assign(a=lambda d: np.array(labels)[d["a"]])
    new = pd.DataFrame({"x3": [-2, 2], "x2": [-2, 2], "x1": 0}, index=["p", "q"])
    expected = pd.Series(labels, new.index, name="a")
    for treated in labels:
        assert quick(data, treated=treated).predict(new).equals(expected)


def test_a_rule_that_treats_all_still_has_an_interval():
    fit = quick(study())
    assert fit.share_treated == 1 and "treats all" in str(fit)
    assert fit[ALL].est == pytest.approx(0, abs=1e-6) and fit[ALL].pval > 0.99
    plain = quick(study(), calibrate=False)
    assert plain[ALL].se == 0
    assert fit[ALL].se == pytest.approx(plain[NONE].se * np.sqrt(4 / 300), rel=0.05)


def test_an_overfitted_rule_is_not_credited_with_the_noise_that_it_fits():
    data = study(1500).assign(y=lambda d: d["y"] - 2 * d["a"])
    trees = dict.fromkeys(["outcome_learner", "final_learner"], DecisionTreeRegressor())
    assert (
        abs(quick(data, **trees)[NONE].est) < 0.15 < 0.4 < quick(data, nsplits=1, **trees)[NONE].est
    )


def test_the_variance_counts_how_folds_steer_each_others_rules():
    units, folds = Units(pd.RangeIndex(200), np.ones(200)), np.arange(200) % 5
    sample = Sample(units, Covariates(np.empty((200, 0)), (), np.empty(0, int)))
    runs = []
    for rng in map(np.random.default_rng, range(600)):
        v, d = rng.normal(size=(200, 4)), rng.normal(size=200)
        tau = np.array([v @ (d[folds != k] @ v[folds != k]) for k in range(5)])
        gain = Estimate.from_scores((tau[folds, np.arange(200)] > 0) * d, units)
        runs.append((gain.est**2, gain.se**2, RuleValue().learning_variance(sample, d, tau)))
    actual, plain, added = np.mean(runs, axis=0)
    assert actual > 1.15 * plain
    assert 0.95 * actual < plain + added < 1.3 * actual


def test_refusals():
    class Broken(LinearRegression):
        def predict(self, x):
            return np.full(len(x), np.nan)

    data = crossing()
    with pytest.raises(LearnerError, match=r"Broken failed .* NaN"):
        quick(data, final_learner=Broken())
    with pytest.raises(ValueError, match="True or False"):
        quick(data, smaller_is_better="yes")
    with pytest.raises(ValueError, match="nothing that varies"):
        optimal_rule("y", "a", data=data)
    with pytest.raises(ValueError, match="optimal_rule"):
        quick(study(n_arms=3))
