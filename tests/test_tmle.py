"""Targeting, and the plug-in estimates that it starts from."""

import cleverly
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from studies import TEXTBOOK, X, logistic, parametric, study

from npcausal import atc, ate, att, ivlate

pytestmark = pytest.mark.filterwarnings("error")


class Logistic(LogisticRegression):
    """cleverly 0.1.7 reads a parameter that scikit-learn has retired, but not from a subclass."""


@pytest.mark.parametrize(
    ("function", "target", "tolerance"),
    # For the ATT, cleverly moves the propensity too, which changes a term of order 1/n.
    [(ate, cleverly.ATE(), 1e-7), (att, cleverly.ATT(), 0.01)],
)
def test_equals_cleverly_on_the_same_folds(function, target, tolerance):
    data = study(1000).assign(y=lambda frame: (frame["y"] > 1).astype(int))
    model = Logistic(**logistic().get_params())
    learners = {"outcome_learner": model, "treatment_learner": model}
    margin = min(data["y"].mean(), 1 - data["y"].mean()) / 1000  # as far inside (0, 1) as ours
    method = cleverly.TMLEMethod(
        cleverly.ModelSpec(**learners, outcome_by_arm=True),
        cleverly.CrossFitting(n_folds=3),
        cleverly.Targeting(g_bounds=1e-9, target_weights=True, submodel_alpha=1 - margin),
        runtime=cleverly.Runtime(random_state=0),
    )
    design = cleverly.PointTreatment(outcome="y", treatment="a", adjustment=X)
    result = cleverly.CausalStudy(data, design=design).identify(target).estimate(method=method)
    theirs, folds = result.estimates[function.__name__], result.split_plan.assignments[0]
    options = {"data": data, "folds": np.array(folds), **learners, **TEXTBOOK}
    ours = function("y", "a", X, method="tmle", **options).effect
    assert ours.est == pytest.approx(theirs.psi, abs=tolerance * ours.se)
    assert ours.se == pytest.approx(theirs.std_error, rel=tolerance)


def rare_events(seed):
    """Each arm's few events lie where the other arm is absent, so lines extrapolate below zero."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 1))
    a = rng.random(150) < expit(2 * x[:, 0])
    y = np.zeros(150)
    y[np.argsort(x[:, 0] * a)[-3:]] = y[np.argsort(x[:, 0] * ~a)[:3]] = 1
    return y, a, x


LINEAR = parametric() | {"allow_poor_overlap": True, "folds": np.arange(150) % 3}


@pytest.mark.filterwarnings("ignore::npcausal.OverlapWarning")
def test_keeps_a_risk_in_range_where_the_one_step_estimate_leaves_it():
    studies = [rare_events(seed) for seed in (9, 12, 27)]
    assert all(ate(*data, **LINEAR).res["est"].iloc[:2].min() < 0 for data in studies)
    for data in studies:
        assert ate(*data, method="tmle", **LINEAR).res["est"].iloc[:2].min() > 0


@pytest.mark.filterwarnings("ignore::npcausal.OverlapWarning")
@settings(max_examples=12)
@given(
    seed=st.integers(0, 999),
    function=st.sampled_from([ate, att, atc]),
    shift=st.floats(-100, 100),
    scale=st.sampled_from([-3.0, 1e-3, 1e4]),
)
def test_means_stay_inside_any_range_and_follow_it(seed, function, shift, scale):
    y, a, x = rare_events(seed)
    unit, moved = (
        function(each, a, x, method="tmle", **LINEAR).res["est"].iloc[:2].to_numpy()
        for each in (y, shift + scale * y)
    )
    assert np.all((unit > 0) & (unit < 1))
    assert (moved - shift) / scale == pytest.approx(unit, abs=1e-6)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("calibrate", [False, True])
def test_estimates_are_means_of_the_targeted_regressions(missing, calibrate):
    data = study(n_arms=3, missing=missing)
    options = {"data": data, "weights": "w", "missing": "mar", "calibrate": calibrate}
    fit = ate("y", "a", X, method="tmle", **options)
    means = np.average(fit.nuis[["mu_0", "mu_1", "mu_2"]], axis=0, weights=data["w"])
    assert fit.res["est"].iloc[:3].to_numpy() == pytest.approx(means, abs=1e-10)
    assert "TMLE" in str(fit)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("function", [ate, att, atc, ivlate])
def test_corrects_a_useless_regression_as_the_one_step_estimator_does(function, missing):
    instrument = function is ivlate
    data = study(4000, instrument=instrument, missing=missing)
    learners = parametric(instrument, missing) | {"outcome_learner": DummyRegressor()}
    columns = ("y", "a", "z", X) if instrument else ("y", "a", X)
    one_step, targeted = (
        function(*columns, data=data, missing="mar", method=method, **learners)
        for method in ("onestep", "tmle")
    )
    assert (
        abs(targeted.effect.plugin - 2) > 4 * targeted.effect.se > 2 * abs(targeted.effect.est - 2)
    )
    assert targeted.plugin.equals(one_step.plugin)
    gaps = (targeted.res["est"] - one_step.res["est"]).abs()
    assert (gaps <= 0.1 * one_step.res["se"]).all()
    assert targeted.res["se"].to_numpy() == pytest.approx(one_step.res["se"], rel=0.02)


def test_an_arm_without_events_stays_at_zero():
    data = study().assign(y=lambda frame: (frame["y"] > 2) & (frame["a"] == 1))
    assert ate("y", "a", X, data=data, method="tmle")["E{Y(0)}"].est == pytest.approx(0, abs=1e-15)


def test_one_sided_noncompliance_leaves_the_untreated_level_alone():
    data = study(instrument=True).assign(a=lambda frame: frame["a"] * frame["z"])
    fit = ivlate("y", "a", "z", X, data=data, method="tmle")
    assert (fit.nuis["lam_0"] == 0).all()
    assert fit["Strength"].est == pytest.approx(fit.nuis["lam_1"].mean())


@pytest.mark.parametrize("method", ["TMLE ", None, ["tmle"]])
def test_unknown_method_is_refused(method):
    with pytest.raises(ValueError, match="method must be one of"):
        ate("y", "a", X, data=study(), method=method)


def test_plugin_is_the_g_computation_estimate_and_follows_arithmetic():
    data = study()
    fit = ate("y", "a", X, data=data, nsplits=1, **parametric())
    y0, y1 = (
        LinearRegression().fit(rows[X], rows["y"]).predict(data[X]).mean()
        for _, rows in data.groupby("a")
    )
    assert fit.plugin.to_dict() == pytest.approx(dict(zip(fit, [y0, y1, y1 - y0], strict=True)))
    assert (fit["E{Y(1)}"] / fit["E{Y(0)}"]).plugin == pytest.approx(y1 / y0)
