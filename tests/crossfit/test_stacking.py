"""`sl_lib`: the caller's own list of learners, and R's names for them."""

import numpy as np
import pytest
from crossfit.mocks import Watched, broken, fit_ate
from pandas.testing import assert_frame_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from studies import TEXTBOOK, X, dose_study, logistic, study

from npcausal import LearnerError, ate, ctseff
from npcausal.learners.r_names import r_learner

pytestmark = pytest.mark.filterwarnings("error")

R_NAMES = [
    "SL." + name
    for name in [
        "mean",
        "glm",
        "lm",
        "glm.interaction",
        "ridge",
        "glmnet",
        "gam",
        "earth",
        "ksvm",
        "rpart",
        "ranger",
        "gbm",
        "knn",
        "nnet",
    ]
]
SYNONYMS = {
    "SL.speedglm": "SL.glm",
    "SL.bayesglm": "SL.ridge",
    "SL.polymars": "SL.earth",
    "SL.svm": "SL.ksvm",
    "SL.randomForest": "SL.ranger",
    "SL.xgboost": "SL.gbm",
}


@pytest.mark.parametrize("name", R_NAMES)
@pytest.mark.parametrize("problem", ["weighted", "binary", "three arms"])
def test_every_r_name_learns_from_untidy_columns_without_a_warning(name, problem):
    data = study(400, n_arms=3 if problem == "three arms" else 2)
    y = data["y"] > 1 if problem == "binary" else 1e4 * data["y"]
    x = data[X].assign(x3=1e5 * data["x3"], again=data["x2"], kind=data["fold"].map("k{}".format))
    weights = data["w"] if problem == "weighted" and name != "SL.knn" else None
    fit = ate(y, data["a"], x, sl_lib=[name], weights=weights, nsplits=2)
    explained = fit.diagnostics.errors["r2"].filter(like="mu").mean()
    assert abs(explained) < 0.1 if name == "SL.mean" else explained > 0.1


def test_the_names_tested_are_all_that_are_offered():
    with pytest.raises(ValueError, match=r"unknown name 'SL\.bart'") as refusal:
        fit_ate(sl_lib=["SL.glm", "SL.bart"])
    offered = str(refusal.value).partition("one of: ")[2].rstrip(".").split(", ")
    assert sorted(offered) == sorted([*R_NAMES, *SYNONYMS])
    for synonym, name in SYNONYMS.items():
        assert repr(r_learner(synonym, classify=True)) == repr(r_learner(name, classify=True))


def test_weights_sum_to_one_mix_the_members_and_are_shown():
    members = {"line": LinearRegression(), "flat": DummyRegressor()}
    options = {"folds": "fold", **TEXTBOOK}
    fit = fit_ate(sl_lib=members, **options)
    weights = fit.diagnostics.ensemble
    assert weights.sum(axis=1).to_numpy() == pytest.approx([1, 1, 1])
    assert (weights >= 0).all(axis=None)
    assert weights.loc["mu", "line"].min() > 0.8
    mixture = sum(
        weights.loc[("mu", "1"), name] * fit_ate(sl_lib=[member], **options).nuis["mu_1"]
        for name, member in members.items()
    )
    assert fit.nuis["mu_1"].to_numpy() == pytest.approx(mixture.to_numpy())
    assert f"{weights.loc[('mu', '1'), 'line']:.3f}" in str(fit.diagnostics)


def test_members_of_one_class_keep_their_own_weights():
    trees = [DecisionTreeRegressor(max_depth=depth) for depth in (1, 3)]
    names = fit_ate(sl_lib=trees).diagnostics.ensemble.columns
    assert list(names) == ["DecisionTreeRegressor", "DecisionTreeRegressor (2)"]


def test_classifiers_are_left_out_for_a_continuous_outcome():
    stacked = fit_ate(sl_lib=[logistic(), LinearRegression()], **TEXTBOOK)
    assert_frame_equal(stacked.nuis.filter(like="mu"), fit_ate(**TEXTBOOK).nuis.filter(like="mu"))
    assert list(stacked.diagnostics.ensemble.index) == [("pi", "all arms")]


def test_a_nuisances_own_learner_takes_precedence():
    fit = fit_ate(sl_lib=np.array(["SL.mean", "SL.glm"]), outcome_learner=LinearRegression())
    assert list(fit.diagnostics.ensemble.index) == [("pi", "all arms")]


def test_glm_for_being_observed_is_logistic():
    options = {"data": study(missing=True), "missing": "mar", "sl_lib": ["SL.glm"], **TEXTBOOK}
    explicit = fit_ate(**options, missingness_learner=logistic())
    assert_frame_equal(fit_ate(**options).nuis, explicit.nuis, rtol=1e-5)


def test_without_splitting_a_member_is_not_rewarded_for_memorising():
    fit = fit_ate(sl_lib={"line": LinearRegression(), "memory": DecisionTreeRegressor()}, nsplits=1)
    assert fit.diagnostics.ensemble["memory"].max() < 0.4


@pytest.mark.parametrize("options", [{}, {"repeats": 2, "n_jobs": 2}, {"nsplits": 1}])
def test_a_failing_member_is_dropped_with_one_warning(options):
    with pytest.warns(UserWarning, match="dropped.*Watched failed.*no luck") as caught:
        fit = fit_ate(sl_lib=[broken(), "SL.glm"], **options)
    assert [warning.filename for warning in caught] == [fit_ate.__code__.co_filename]
    assert_frame_equal(fit.res, fit_ate(sl_lib=["SL.glm"], **options).res)


class Undefined(LinearRegression):
    def predict(self, x):
        return np.full(len(x), np.nan)


def fail_on_a_whole_fold(x, *_):
    if len(x) > 200:
        raise ArithmeticError("no luck")


def fit_curve(sl_lib, **options):
    return ctseff("y", "a", X, data=dose_study(), sl_lib=sl_lib, **options)


@pytest.mark.parametrize("member", [broken(), Undefined()], ids=["raises", "NaN"])
def test_a_member_that_fails_within_folds_is_dropped_with_one_warning(member):
    with pytest.warns(UserWarning, match=f"dropped.*{type(member).__name__} failed") as caught:
        fit = fit_curve([member, "SL.glm"], nsplits=2, repeats=2, n_jobs=2)
    assert [warning.filename for warning in caught] == [__file__]
    assert_frame_equal(fit.res, fit_curve(["SL.glm"], nsplits=2, repeats=2).res)


def test_a_member_that_fails_only_when_refitted_is_dropped_too():
    with pytest.warns(UserWarning, match="dropped.*no luck") as caught:
        fit_curve([Watched(fail_on_a_whole_fold), "SL.mean"])
    assert len(caught) == 1


def test_a_stack_within_folds_with_no_member_left_fails():
    with pytest.raises(LearnerError, match="no luck"):
        fit_curve([broken(), broken()])


def test_a_stack_with_no_member_left_fails():
    with pytest.raises(LearnerError, match="no luck"):
        fit_ate(sl_lib=[broken(), broken()])
