"""Treatment effects in the cases where classical statistics knows the answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from studies import TEXTBOOK, X, parametric, study

from npcausal import atc, ate, ato, att, ivlate

pytestmark = pytest.mark.filterwarnings("error")
each_effect = pytest.mark.parametrize("function", [ate, att, atc, ato])


@each_effect
@settings(max_examples=10)
@given(sizes=st.tuples(st.integers(5, 60), st.integers(5, 60)), seed=st.integers(0, 99))
def test_without_covariates_is_the_difference_in_means(function, sizes, seed):
    a, n = np.repeat([0, 1], sizes), sum(sizes)
    y = np.random.default_rng(seed).exponential(1 + a)
    effect = function(y, a).effect
    variance = sum(y[a == arm].var() / sizes[arm] for arm in (0, 1)) * n / (n - 1)
    assert effect.est == pytest.approx(y[a == 1].mean() - y[a == 0].mean(), abs=1e-12)
    assert effect.se == pytest.approx(np.sqrt(variance), rel=1e-10)


def test_effects_on_treated_and_controls_average_to_the_effect_on_all():
    data = study()
    options = {"data": data, "folds": "fold", **parametric(), **TEXTBOOK}
    everyone, treated, controls = (f("y", "a", X, **options).effect.est for f in (ate, att, atc))
    share = data["a"].mean()
    assert share * treated + (1 - share) * controls == pytest.approx(everyone)


@pytest.mark.parametrize(("function", "mirror"), [(ate, ate), (att, atc), (ato, ato)])
def test_swapping_the_arms_negates_the_effect(function, mirror):
    data = study()
    effect = function("y", "a", X, data=data, nsplits=2).effect
    swapped = mirror("y", "a", X, data=data.assign(a=1 - data["a"]), nsplits=2).effect
    assert (-swapped.est, swapped.se) == pytest.approx((effect.est, effect.se), rel=1e-6)


@pytest.mark.parametrize(
    "function", [ate, att, atc, ato, lambda y, a, **options: ivlate(y, a, a, **options)]
)
@pytest.mark.parametrize("few", [0, 1])
def test_an_arm_of_few_clusters_among_many_has_few_degrees_of_freedom(function, few):
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    y = rng.normal(size=60)[clusters] + rng.normal(size=300)
    effect = function(y, np.where(clusters < 5, few, 1 - few), clusters=clusters).effect
    means = y.reshape(60, 5).mean(axis=1)
    welch = stats.ttest_ind(means[:5], means[5:], equal_var=False)
    assert 1 <= effect.se / abs(effect.est / welch.statistic) < 1.15
    assert effect.df < 20


@each_effect
@pytest.mark.parametrize("value", [0, 1])
def test_an_arm_with_one_outcome_says_that_its_zero_error_is_not_certainty(function, value):
    data = study()
    events = data.assign(y=data["y"] > 1)
    constant = events.assign(y=events["y"].where(data["a"] == 1, bool(value)))
    fit = function("y", "a", X, data=constant, weights="w", **parametric())
    text = " ".join(str(fit).split())
    assert fit.res["se"].min() < 1e-12
    assert f"is {value} in all {sum(data['a'] == 0)} observed rows of arm '0'" in text
    assert "standard error of zero" in text
    assert not function("y", "a", X, data=events, **parametric()).notes


def test_ratios_on_the_treated_put_the_treated_on_top():
    data = study().assign(y=lambda d: d["y"] > 1, a=lambda d: d["a"].map({0: "no", 1: "yes"}))
    risks = data.groupby("a")["y"].mean()
    for function in (att, atc):
        fit = function("y", "a", data=data)
        assert fit.risk_ratio.est == pytest.approx(risks["yes"] / risks["no"])
        assert "A=1 is 'yes' and A=0 is 'no'." in fit.notes
