"""Known propensities, bounds on estimated ones, and overlap."""

import numpy as np
import pytest
from crossfit.mocks import fit_ate
from scipy.special import expit
from studies import TEXTBOOK, X, parametric, study

from npcausal import OverlapError, OverlapWarning, atc, ate, ato, att, ivlate

pytestmark = pytest.mark.filterwarnings("error")


def assigned(chance, n=1000):
    """A study whose treatment has the given chance, as a function of the first covariate."""
    data = study(n)
    a = (np.random.default_rng(1).random(n) < chance(data["x1"])).astype(int)
    return data.assign(a=a, y=data["y"] + 2 * (a - data["a"]))


def test_known_propensities_are_used_as_given():
    data = study()
    y, a, p = data["y"], data["a"], expit(0.5 * data["x1"] - 0.3)
    p.iloc[a.argmin()] = 1e-6
    for ps in (p, np.column_stack([1 - p, p])):
        fit = fit_ate(data.assign(a=a + 1), ps=ps, treatment_learner=None)
        mu0, mu1 = fit.nuis["mu_1"], fit.nuis["mu_2"]
        scores = mu1 - mu0 + a * (y - mu1) / p - (1 - a) * (y - mu0) / (1 - p)
        assert fit.nuis["pi_2"].to_numpy() == pytest.approx(p.to_numpy(), rel=1e-9)
        assert (fit.effect.est, fit.effect.se) == pytest.approx((scores.mean(), scores.sem()))


def test_with_an_instrument_known_propensities_are_the_instruments():
    fit = ivlate("y", "a", "z", X, data=study(instrument=True), ps=0.5, **parametric())
    assert set(fit.nuis["pi_1"]) == {0.5}


@pytest.mark.parametrize(
    ("function", "low", "high"), [(ate, 0.4, 0.6), (att, 0, 0.6), (atc, 0.4, 1), (ato, 0, 1)]
)
def test_clip_bounds_only_the_side_that_is_divided_by(function, low, high):
    options = {"data": study(), "calibrate": False, **parametric()}
    free, clipped = (function("y", "a", X, clip=c, **options).nuis["pi_1"] for c in (0, 0.4))
    assert free.min() < 0.4 < 0.6 < free.max()
    assert clipped.to_numpy() == pytest.approx(free.clip(low, high).to_numpy())


def test_clipped_probabilities_of_three_arms_still_sum_to_one():
    pi = fit_ate(study(n_arms=3), clip=0.2).nuis.filter(like="pi_")
    assert pi.min(axis=None) == pytest.approx(0.2)
    assert pi.sum(axis=1).to_numpy() == pytest.approx(1)


@pytest.mark.parametrize("function", [ate, att])
def test_a_one_percent_treatment_is_not_distorted(function):
    data = assigned(lambda x: expit(0.5 * x - 4.7), n=20_000)
    bounded, free = (
        function("y", "a", X, data=data, nsplits=2, **parametric(), **options)
        for options in ({}, TEXTBOOK)
    )
    assert bounded.nuis["pi_1"].mean() == pytest.approx(data["a"].mean(), rel=0.03)
    assert bounded.nuis["pi_1"].quantile(0.05) < 0.006
    assert bounded.effect.est == pytest.approx(free.effect.est, abs=0.3 * free.effect.se)
    assert bounded.effect.se == pytest.approx(free.effect.se, rel=0.1)


@pytest.mark.parametrize("function", [ate, att])
def test_a_rare_randomised_treatment_runs_silently(function):
    fit = function("y", "a", X, data=assigned(lambda x: 0.02, n=1500))
    assert not fit.notes
    assert fit.effect.est == pytest.approx(2, abs=3 * fit.effect.se)


@pytest.mark.parametrize("function", [ate, att, atc])
@pytest.mark.parametrize("learners", [{}, {"sl_lib": ["SL.glm"]}], ids=["default", "glm"])
def test_treatment_by_a_threshold_is_refused_with_the_ways_forward(function, learners):
    with pytest.raises(OverlapError, match=r"\d+% of the target.*ato.*allow_poor_overlap=True"):
        function("y", "a", X, data=assigned(lambda x: x > 0, n=400), nsplits=2, **learners)


def test_the_override_warns_once_and_leaves_a_line_in_the_result():
    with pytest.warns(OverlapWarning, match=r"\d+% of the target") as caught:
        fit = ate("y", "a", X, data=assigned(lambda x: x > 0, n=400), allow_poor_overlap=True)
    assert [warning.filename for warning in caught] == [__file__]
    assert "Poor overlap" in str(fit)


def test_mild_trouble_warns_only_for_estimands_that_it_touches():
    data = assigned(lambda x: np.where(x < -1.1, 0, 0.5), n=2000)
    with pytest.warns(OverlapWarning, match=r"of 2,000 rows.*arm '1'") as caught:
        fit = ate("y", "a", X, data=data, repeats=2, nsplits=2)
    assert len(caught) == 1
    assert "Poor overlap" in str(fit)
    for function in (att, ato):
        assert not function("y", "a", X, data=data, nsplits=2).notes


def test_outcomes_that_can_never_be_observed_are_refused():
    data = study(600).assign(y=lambda d: d["y"].where(d["x2"] < 0))
    with pytest.raises(OverlapError, match="with an observed outcome"):
        ate("y", "a", X, data=data, missing="mar", nsplits=2)
