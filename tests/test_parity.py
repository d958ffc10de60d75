"""The textbook estimator equals two independent implementations."""

from pathlib import Path

import doubleml
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit
from sklearn.tree import DecisionTreeRegressor
from studies import TEXTBOOK, X, logistic, parametric, study

from npcausal import ate, att, ivbds, ivlate


def assert_equals_doubleml(fit, model, data):
    model.set_sample_splitting(list(PredefinedSplit(data["fold"]).split())).fit()
    n = len(data)
    assert fit.effect.est == pytest.approx(model.coef[0], abs=1e-7)
    assert fit.effect.se * np.sqrt((n - 1) / n) == pytest.approx(model.se[0], abs=1e-7)


@pytest.mark.parametrize(("function", "score"), [(ate, "ATE"), (att, "ATTE")])
@pytest.mark.parametrize(
    "outcome", [LinearRegression(), DecisionTreeRegressor(max_depth=3, random_state=1), logistic()]
)
def test_effects_equal_doubleml(function, score, outcome):
    data = study(500)
    if hasattr(outcome, "predict_proba"):
        data["y"] = (data["y"] > 1).astype(int)
    learners = {"outcome_learner": outcome, "treatment_learner": logistic()}
    fit = function("y", "a", X, data=data, folds="fold", **learners, **TEXTBOOK)
    columns = doubleml.DoubleMLData(data, "y", "a", X)
    assert_equals_doubleml(
        fit, doubleml.DoubleMLIRM(columns, *learners.values(), score=score), data
    )


@pytest.mark.parametrize("always_takers", [True, False])
def test_late_equals_doubleml(always_takers):
    data = study(500, instrument=True)
    if not always_takers:
        data["a"] *= data["z"]
    learners = parametric(instrument=True)
    fit = ivlate("y", "a", "z", X, data=data, folds="fold", project01=False, **learners, **TEXTBOOK)
    model = doubleml.DoubleMLIIVM(
        doubleml.DoubleMLData(data, "y", "a", X, z_cols="z"),
        *learners.values(),
        subgroups={"always_takers": always_takers, "never_takers": True},
    )
    assert_equals_doubleml(fit, model, data)


@pytest.fixture(scope="module")
def as_in_r():
    """The call behind the values below, from R npcausal at commit 56a5ac1."""
    data = pd.read_csv(Path(__file__).with_name("r_parity.csv"))
    return {"data": data, "nsplits": 1, "sl_lib": ["SL.glm"], **TEXTBOOK}


def test_ate_equals_r(as_in_r):
    res = ate("y", "a", X, **as_in_r).res[["est", "se"]]
    assert list(res.loc["E{Y(1)}"]) == pytest.approx([1.5723265383, 0.1116139444], abs=1e-7)
    assert list(res.loc["E{Y(1)-Y(0)}"]) == pytest.approx([1.6482593308, 0.1163578978], abs=1e-7)


def test_ivlate_equals_r(as_in_r):
    res = ivlate("y", "a", "z", X, project01=False, **as_in_r).res[["est", "se"]]
    assert list(res.loc["LATE"]) == pytest.approx([0.9584323364, 0.2877176168], abs=1e-7)
    assert list(res.loc["Strength"]) == pytest.approx([0.4069625701, 0.0444238268], abs=1e-7)
    # R counts the row at the threshold as a whole or not at all, which moves a term of order 1/n.
    assert list(res.loc["Sharpness"]) == pytest.approx([0.2637653105, 0.0875717538], abs=5e-3)


def test_ivbds_equals_r(as_in_r):
    row = ivbds("y01", "a", "z", X, project01=False, **as_in_r).res.loc["ATE"]
    assert [row.lb, row.ub] == pytest.approx([-0.0550154012, 0.5380220287], abs=1e-7)
    assert [row.ci_ll, row.ci_ul] == pytest.approx([-0.12847, 0.59885], abs=1e-5)
