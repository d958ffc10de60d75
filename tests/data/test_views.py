"""What a caller's learner is given, and messy data from end to end."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import (
    AdaBoostRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from npcausal import ate, att
from npcausal.crossfit.views import view_for
from npcausal.data.read import read_sample

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = ["age", 'score: "z" [sd]', "region"]


class AgeOnly(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        return self

    def transform(self, x):
        return x[["age"]].fillna(0)


def by_name(final):
    columns = make_column_transformer(
        (SimpleImputer(), ["age"]),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, final)


def boosting(**options):
    return HistGradientBoostingRegressor(max_iter=2, **options)


@pytest.fixture
def messy(study):
    study["age"] = study.age.mask(study.index % 9 == 0)
    study.loc[0, "region"] = "seen once"
    return study.rename(columns={"score": X[1]})


@pytest.mark.parametrize(
    ("learner", "form"),
    [
        (Ridge(), "complete"),
        (make_pipeline(StandardScaler(), Ridge()), "complete"),
        (make_pipeline(FunctionTransformer(np.tanh), Ridge()), "complete"),
        (make_pipeline(StandardScaler(), FunctionTransformer(lambda x: x), Ridge()), "complete"),
        (AdaBoostRegressor(DecisionTreeRegressor(), n_estimators=2), "complete"),
        (VotingRegressor([("trees", boosting()), ("ridge", Ridge())]), "complete"),
        (GridSearchCV(Pipeline([("m", boosting())]), {"m": [Ridge()]}, cv=2), "complete"),
        (TransformedTargetRegressor(Ridge(), transformer=FunctionTransformer()), "complete"),
        (boosting(), "gaps"),
        (LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1), "gaps"),
        (GridSearchCV(boosting(), {"max_depth": [2]}, cv=2), "gaps"),
        (make_pipeline(SimpleImputer(), Ridge()), "gaps"),
        (by_name(Ridge()), "frame"),
        (GridSearchCV(by_name(Ridge()), {"ridge__alpha": [1]}, cv=2), "frame"),
        (TransformedTargetRegressor(by_name(Ridge())), "frame"),
        (make_pipeline(AgeOnly(), Ridge()), "frame"),
        (make_pipeline(FunctionTransformer(lambda x: x[[X[1]]]), Ridge()), "frame"),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(), Ridge()), "frame"),
        (boosting(categorical_features=["region"]), "frame"),
    ],
)
def test_each_learner_gets_a_form_that_it_can_fit(messy, learner, form):
    x, rows = read_sample("y", "a", X, data=messy).x, np.arange(50, 200)
    given = view_for(learner, x)(x.take(rows))
    if form == "frame":
        pd.testing.assert_frame_equal(given, messy[X].iloc[rows])
    else:
        assert np.isnan(np.asarray(given)[:, 0]).sum() == (
            messy.age[rows].isna().sum() if form == "gaps" else 0
        )
    assert np.isfinite(clone(learner).fit(given, messy.y[rows]).predict(given)).all()


def test_an_imputer_gets_numeric_covariates_as_they_came(messy):
    learner = make_pipeline(SimpleImputer(), Ridge())
    x = read_sample("y", "a", X[:2], data=messy).x
    pd.testing.assert_frame_equal(view_for(learner, x)(x), messy[X[:2]])
    bare = read_sample(messy.y, messy.a, messy[X[:2]].to_numpy()).x
    by_position = make_pipeline(make_column_transformer((SimpleImputer(), [0])), Ridge())
    for pipeline in (learner, by_position):
        np.testing.assert_array_equal(view_for(pipeline, bare)(bare), messy[X[:2]])


@pytest.mark.parametrize(
    ("outcome", "treatment"),
    [
        (None, None),
        (LinearRegression(), LogisticRegression(max_iter=1000)),
        (by_name(Ridge()), by_name(LogisticRegression(max_iter=1000))),
        (LGBMRegressor(n_estimators=5, verbose=-1), LGBMClassifier(n_estimators=5, verbose=-1)),
    ],
)
def test_messy_data_gives_one_answer_in_any_library(messy, outcome, treatment):
    options = {"outcome_learner": outcome, "treatment_learner": treatment, "nsplits": 2}
    effect = ate("y", "a", X, data=messy, **options).effect
    assert abs(effect.est - 1) < 3 * effect.se
    assert ate("y", "a", X, data=pl.from_pandas(messy), **options).effect.est == effect.est


def test_words_for_arms_give_the_same_population(study):
    options = {"outcome_learner": Ridge(), "treatment_learner": LogisticRegression()}
    worded = att(study.y, study.a.map({0: "untreated", 1: "treated"}), study.score, **options)
    assert worded.effect.est == att(study.y, study.a, study.score, **options).effect.est
    assert "'treated' is taken as treated" in str(worded)


def test_an_identity_step_hands_any_learner_the_frame(messy):
    x = read_sample("y", "a", X, data=messy).x
    given = view_for(make_pipeline(FunctionTransformer(), Ridge()), x)(x)
    pd.testing.assert_frame_equal(given, messy[X])


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, RandomForestRegressor])
@pytest.mark.parametrize(("dtype", "is_frame"), [("category", True), ("str", False)])
def test_trees_get_the_categories_that_they_ask_for(kind, dtype, is_frame):
    frame = pd.DataFrame({"age": np.arange(60.0), "region": pd.array(list("abc") * 20, dtype)})
    y, learner = np.sin(np.arange(60)), kind(categorical_features="from_dtype")
    x = read_sample(y, np.arange(60) % 2, frame).x
    given = view_for(learner, x)(x)
    assert isinstance(given, pd.DataFrame) == is_frame
    # scikit-learn's forest gives this warning itself, whenever it is fitted on categories.
    warnings.filterwarnings("ignore", "X does not have valid feature names, but RandomForest")
    assert np.isfinite(learner.fit(given, y).predict(given)).all()
