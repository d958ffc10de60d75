import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from studies import X, dose_learners, dose_study, logistic, parametric, study

from npcausal import expected_conditional_covariance as covariance

pytestmark = pytest.mark.filterwarnings("error")


def test_textbook_estimate_is_the_mean_product_of_held_out_residuals():
    data = dose_study()
    fit = covariance("y", "a", X, data=data, folds="fold", calibrate=False, **dose_learners())
    folds = PredefinedSplit(data["fold"])
    a, y = (
        data[v] - cross_val_predict(LinearRegression(), data[X], data[v], cv=folds) for v in "ay"
    )
    assert (fit.effect.est, fit.effect.se) == pytest.approx(((a * y).mean(), (a * y).sem()))


def test_recovers_the_covariance_behind_nonlinear_confounding():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    a = np.abs(x[:, 0]) + rng.normal(size=3000)
    effect = covariance(0.5 * a + 2 * x[:, 0] ** 2 + rng.normal(size=3000), a, x).effect
    assert abs(effect.est - 0.5) < 3 * effect.se < 0.08


def test_pairs_remove_the_bias_of_learners_that_learn_nothing():
    rng = np.random.default_rng(0)
    x, (a, y) = rng.normal(size=4000), rng.normal(size=(2, 4000))
    blind = {"outcome_learner": DummyRegressor(), "treatment_learner": DummyRegressor()}
    effect = covariance(y + np.sin(x), a + np.sin(x), x, **blind).effect
    assert abs(effect.est) < 3 * effect.se < 0.07
    assert effect.plugin > 0.35


@pytest.mark.parametrize("has_stripes", [False, True])
def test_small_refits_reveal_the_bias_of_a_learner_that_is_short_of_rows(has_stripes):
    rng = np.random.default_rng(0)
    x, (a, y) = rng.random((1500, 4)), 0.1 * rng.normal(size=(2, 1500))
    shared = 4 * x.sum(axis=1) + has_stripes * (np.floor(3 * x.sum(axis=1)) % 2)
    learners = dict.fromkeys(["outcome_learner", "treatment_learner"], KNeighborsRegressor())
    effect, textbook = (
        covariance(y + shared, a + shared, x, calibrate=calibrate, **learners).effect
        for calibrate in (True, False)
    )
    assert abs(effect.est) < textbook.est and effect.se > 2 * textbook.se
    # The stripes are too fine for either size of fit, so no extrapolation can see all of them.
    assert has_stripes or effect.ci()[0] < 0 < effect.ci()[1]


def test_rows_of_one_cluster_are_never_paired():
    """Copies would otherwise pass their own covariance off as the learners' error."""
    data = dose_study(600)
    copies = data.loc[data.index.repeat(4)].reset_index()
    once = covariance("y", "a", X, data=data, folds="fold", **dose_learners()).effect
    copied = covariance("y", "a", X, data=copies, folds="fold", clusters="index", **dose_learners())
    assert copied.effect.est == pytest.approx(once.est, abs=0.3 * once.se)
    assert copied.effect.se == pytest.approx(once.se, rel=0.1)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e3))
def test_is_symmetric_and_linear(shift, scale):
    data = dose_study()
    fit = covariance("y", "a", X, data=data, **dose_learners()).effect
    moved = covariance(shift - scale * data["a"], data["y"], data[X], **dose_learners()).effect
    assert (moved.est, moved.plugin) == pytest.approx(
        (-scale * fit.est, -scale * fit.plugin), rel=1e-5
    )


def test_two_labels_count_as_zero_and_one():
    data = study()
    coded = covariance("y", "a", X, data=data, **parametric()).effect.est
    labels = data["a"].map({0: "placebo", 1: "drug"})
    fit = covariance(data["y"], labels, data[X], treated="placebo", **parametric())
    assert fit.effect.est == pytest.approx(-coded)
    assert "1 for 'placebo'" in str(fit)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"a": 3.0}, {}, "cannot vary"),
        ({"a": ["low", "middle", "high"] * 100}, {}, "numbers or two labels"),
        ({"a": [np.nan, 1.0, 2.0] * 100}, {}, "is missing"),
        ({"x3": lambda frame: frame["a"]}, {}, "copy or recoding"),
        ({}, {"missing": "mar"}, "must be one of"),
        ({}, {"clip": 0.1}, "clip would go unused"),
        ({}, {"treatment_learner": logistic()}, "only a classifier"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        covariance("y", "a", X, data=dose_study().assign(**changes), **options)


def test_a_splitter_gives_the_numbers_of_its_own_fold_labels():
    x, a, y = np.random.default_rng(0).normal(size=(3, 300))
    by_splitter, by_labels = (
        covariance(y + a, a + x, x, folds=folds, sl_lib=["SL.lm"]).effect
        for folds in (KFold(20), np.arange(300) // 15)
    )
    assert (by_splitter.est, by_splitter.se) == pytest.approx((by_labels.est, by_labels.se))
