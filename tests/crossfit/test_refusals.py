"""Calls that cannot be right are refused before any fit, with the argument and the remedy."""

import inspect

import numpy as np
import pytest
from crossfit.mocks import Duck, Watched
from sklearn.cluster import KMeans
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from studies import X, study

from npcausal import atc, ate, ato, att, integrated_density_squared, ivlate

DATA = study()
PIPELINE = make_pipeline(StandardScaler(), LinearRegression())

LEARNERS = [
    ({"outcome_learner": LinearRegression}, r"outcome_learner.*instance: LinearRegression\(\)"),
    ({"outcome_learner": None, "sl_lib": [LinearRegression]}, "sl_lib has the class"),
    ({"outcome_learner": LogisticRegression()}, "outcome_learner.*classifier.*Pass a regressor"),
    ({"outcome_learner": GridSearchCV(LogisticRegression(), {})}, "outcome is continuous"),
    ({"outcome_learner": None, "sl_lib": [LogisticRegression()]}, "sl_lib has only a classifier"),
    ({"treatment_learner": LinearSVC()}, "treatment_learner.*no probabilities"),
    ({"outcome_learner": KMeans()}, "outcome_learner has KMeans, which is unsupervised"),
    ({"treatment_learner": GaussianMixture(2)}, "unsupervised"),
    ({"outcome_learner": StandardScaler()}, "outcome_learner needs an estimator"),
    ({"outcome_learner": "SL.glm"}, "go in sl_lib"),
    ({"outcome_learner": [LinearRegression()]}, "go in sl_lib"),
    ({"outcome_learner": None, "sl_lib": []}, "sl_lib is empty"),
    ({"outcome_learner": None, "sl_lib": iter(["SL.glm"])}, "sl_lib must be a list"),
    ({"outcome_learner": None, "sl_lib": ["SL.knn"], "weights": "w"}, "SL.knn.*no sample_weight"),
    ({"outcome_learner": Duck(LinearRegression()), "weights": "w"}, "Duck.*no sample_weight"),
    ({"outcome_learner": VotingRegressor([("p", PIPELINE)]), "weights": "w"}, "metadata routing"),
]
FOLDS = [
    ({"nsplits": 200}, "Arm '0' of a has only 1.. rows, too few for 200 folds"),
    ({"nsplits": 40, "clusters": "site"}, "more than the 30 clusters"),
    ({"data": DATA.assign(a=DATA.index < 3)}, "only 3 rows, too few for 5 folds. Lower nsplits"),
    ({"data": DATA.assign(a=DATA["site"] < 2), "clusters": "site"}, "only 2 clusters"),
    ({"data": DATA.assign(a=DATA.index < 30), "folds": KFold(3)}, "All 30 rows.*one of the folds"),
    ({"folds": 5}, "a number goes in nsplits"),
    ({"folds": KFold}, r"splitter such as KFold\(\)"),
    ({"folds": list(KFold().split(DATA))}, "a label for each row or a splitter"),
    ({"folds": KFold().split(DATA)}, "a label for each row or a splitter"),
    ({"folds": np.zeros(300)}, "single fold"),
    ({"folds": PredefinedSplit(np.zeros(300))}, "one label"),
    ({"folds": np.arange(299) % 2}, "299"),
    ({"folds": PredefinedSplit(np.arange(310) % 2)}, "cannot split the 300 rows"),
    ({"folds": ShuffleSplit()}, "test each row once"),
    ({"folds": TimeSeriesSplit()}, "test each row once"),
    ({"folds": RepeatedKFold()}, "use repeats"),
    ({"folds": GroupKFold()}, "Pass clusters too"),
    ({"folds": "fold", "clusters": "site"}, "splits 30 clusters between folds"),
]
CONTRADICTIONS = [
    ({"folds": "fold", "nsplits": 4}, "nsplits=4, but folds has 3"),
    ({"folds": "fold", "repeats": 2}, "repeats.*folds fixes them"),
    ({"nsplits": 1, "repeats": 2}, "repeats.*nsplits=1"),
    ({"ps": 0.5}, "treatment_learner would go unused"),
    ({"ps": 0.5, "treatment_learner": None, "clip": 0.1}, "clip would change it"),
    ({"missingness_learner": LogisticRegression()}, 'only with missing="mar"'),
    ({"sl_lib": ["SL.glm"]}, "sl_lib would go unused"),
    ({"sl_lib": ["SL.glm"], "ps": 0.5, "treatment_learner": None}, "sl_lib would go unused"),
    ({"data": study(n_arms=3), "clip": 0.4}, "clip=0.4 cannot hold for 3 arms"),
]
KEYWORDS = [
    ({"n_splits": 2}, r"ate\(\) has no keyword 'n_splits'. Did you mean 'nsplits'"),
    ({"sl.lib": ["SL.glm"]}, "Did you mean 'sl_lib'"),
    ({"instrument_learner": LogisticRegression()}, "no keyword 'instrument_learner'"),
    *(
        ({name: value}, f"{name} must be .*; got {value!r}")
        for name, values in {
            "nsplits": [0, 2.5, True],
            "repeats": [0, 10_000],
            "calibrate": ["no"],
            "allow_poor_overlap": ["yes"],
            "progress": ["off"],
            "clip": [-0.1, 0.5, np.nan],
            "ci_level": [95],
            "random_state": [-1, "seed"],
            "n_jobs": [0],
        }.items()
        for value in values
    ),
]
REFUSALS = LEARNERS + FOLDS + CONTRADICTIONS + KEYWORDS


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("options", "message"), REFUSALS, ids=[text for _, text in REFUSALS])
def test_is_refused_before_any_fit(options, message):
    fits = []
    learner = Watched(lambda *_: fits.append(1))
    call = {"data": DATA, "outcome_learner": learner, "treatment_learner": learner} | options
    with pytest.raises((TypeError, ValueError), match=message):
        ate("y", "a", X, **call)
    assert not fits


@pytest.mark.parametrize("function", [ate, att, atc, ato, ivlate, integrated_density_squared])
def test_help_describes_exactly_the_keywords_that_are_accepted(function):
    described = [line.split(" : ")[0] for line in function.__doc__.splitlines() if " : " in line]
    assert described == list(inspect.signature(function).parameters)
