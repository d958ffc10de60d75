"""Any scikit-learn-compatible learner works, is seeded, and gets the study's design."""

import numpy as np
import pytest
from crossfit.mocks import Duck, DuckClassifier, Watched, fit_ate
from lightgbm import LGBMClassifier, LGBMRegressor
from pandas.testing import assert_frame_equal
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    SGDRegressor,
)
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    PredefinedSplit,
    RandomizedSearchCV,
    cross_val_predict,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from studies import TEXTBOOK, X, logistic, study

from npcausal import ate

pytestmark = pytest.mark.filterwarnings("error")


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def searched(model):
    return GridSearchCV(model, {}, cv=2)


# Each is least squares in another wrapping.
WRAPPED = {
    "pipeline": scaled,
    "nested pipeline": lambda model: scaled(scaled(model)),
    "search": searched,
    "search over a pipeline": lambda model: searched(scaled(model)),
    "pipeline with a search": lambda model: scaled(searched(model)),
    "scaled target": lambda model: TransformedTargetRegressor(model, transformer=StandardScaler()),
    "vote": lambda model: VotingRegressor([("one", model), ("two", model)]),
}


def test_nuisances_are_scikit_learns_held_out_predictions():
    data = study()
    nuis = fit_ate(data, folds="fold", **TEXTBOOK).nuis
    cv = PredefinedSplit(data["fold"])
    pi = cross_val_predict(logistic(), data[X], data["a"], cv=cv, method="predict_proba")
    assert nuis[["pi_0", "pi_1"]].to_numpy() == pytest.approx(pi)
    for arm, rows in data.groupby("a"):
        cv = PredefinedSplit(rows["fold"])
        mu = cross_val_predict(LinearRegression(), rows[X], rows["y"], cv=cv)
        assert nuis.loc[rows.index, f"mu_{arm}"].to_numpy() == pytest.approx(mu)


@pytest.mark.parametrize("wrap", WRAPPED.values(), ids=list(WRAPPED))
@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_a_wrapped_learner(wrap, routing):
    design = {"weights": "w", "clusters": "site", "nsplits": 2}
    with config_context(enable_metadata_routing=routing):
        wrapped = fit_ate(outcome_learner=wrap(LinearRegression()), **design, n_jobs=2)
    assert_frame_equal(wrapped.nuis, fit_ate(**design).nuis, rtol=1e-8)


def test_weights_follow_the_callers_own_routing():
    with config_context(enable_metadata_routing=True):
        steps = StandardScaler(), LinearRegression()
        pipeline = make_pipeline(*(step.set_fit_request(sample_weight=True) for step in steps))
        routed = fit_ate(outcome_learner=VotingRegressor([("only", pipeline)]), weights="w")
    assert_frame_equal(routed.nuis, fit_ate(weights="w").nuis, rtol=1e-8)


@pytest.mark.parametrize("outer", [scaled, TransformedTargetRegressor])
def test_a_search_splits_by_cluster(outer):
    data, seen = study(), []
    learner = outer(searched(Watched(lambda x, y, _: seen.append(y))))
    # Each cluster has its own outcome, so the outcomes show which clusters a fit saw.
    fit_ate(data.assign(y=data["site"] ** 2.0), outcome_learner=learner, clusters="site", nsplits=2)
    assert len(seen) == 2 * 2 * 3
    for first, second, both in zip(seen[::3], seen[1::3], seen[2::3], strict=True):
        assert set(first).isdisjoint(second)
        assert set(first) | set(second) == set(both)


def test_a_search_sees_both_arms_when_few_whole_clusters_are_treated():
    data = study().assign(a=lambda d: d["site"] % 5 == 0)
    search = GridSearchCV(LogisticRegression(), {"alpha": [1e6]}, cv=3, scoring="neg_log_loss")
    fit = fit_ate(data, treatment_learner=search, clusters="site", nsplits=2, **TEXTBOOK)
    assert fit.nuis["pi_True"].to_numpy() == pytest.approx(data["a"].mean(), abs=0.07)


def test_scikit_learns_own_stacks_work_with_their_default_final_step():
    design = {"weights": "w", "clusters": "site", "nsplits": 2}
    stacked = fit_ate(
        outcome_learner=scaled(StackingRegressor([("only", LinearRegression())], cv=3)),
        treatment_learner=StackingClassifier([("only", logistic())], cv=3),
        **design,
    )
    plain = fit_ate(**design).effect
    assert stacked.effect.est == pytest.approx(plain.est, abs=plain.se)


def test_duck_typed_learners_equal_what_they_wrap():
    ducks = fit_ate(
        outcome_learner=Duck(LinearRegression()), treatment_learner=DuckClassifier(logistic())
    )
    assert_frame_equal(ducks.res, fit_ate().res)


def test_columns_of_probabilities_follow_the_learners_classes():
    backwards = DuckClassifier(logistic(), np.fliplr)
    backwards.classes_ = np.array([1, 0])
    assert_frame_equal(fit_ate(treatment_learner=backwards).res, fit_ate().res)


@pytest.mark.parametrize("n_arms", [2, 3])
def test_a_regressor_gives_one_probability_vector_per_row(n_arms):
    data = study(600, n_arms=n_arms)
    log, logit = (
        fit_ate(data, treatment_learner=learner).nuis.filter(like="pi_")
        for learner in (PoissonRegressor(alpha=0), logistic())
    )
    assert log.sum(axis=1).to_numpy() == pytest.approx(1)
    assert (log - logit).abs().mean().max() < 0.03


def test_stock_lightgbm_is_quiet_and_does_not_blow_up(capfd):
    learners = {"outcome_learner": LGBMRegressor(), "treatment_learner": LGBMClassifier()}
    effect = fit_ate(study(600), **learners, weights="w", nsplits=3).effect
    assert effect.se < 0.16
    assert effect.est == pytest.approx(2, abs=3 * effect.se)
    assert capfd.readouterr() == ("", "")


def forest():
    return RandomForestRegressor(3)


UNSEEDED = {
    "forest": forest(),
    "pipeline": scaled(forest()),
    "duck": Duck(forest()),
    "random search": RandomizedSearchCV(Ridge(), {"alpha": np.arange(99.0)}, n_iter=1, cv=2),
    "splitter": GridSearchCV(Ridge(), {"alpha": [0.1, 2, 5]}, cv=KFold(2, shuffle=True)),
    "grid": GridSearchCV(Pipeline([("model", Ridge())]), {"model": [forest()]}, cv=2),
}


@pytest.mark.parametrize("learner", UNSEEDED.values(), ids=list(UNSEEDED))
def test_unseeded_learners_follow_random_state(learner):
    first, again, other = (
        fit_ate(outcome_learner=learner, folds="fold", random_state=seed, n_jobs=jobs).effect.est
        for seed, jobs in [(0, 1), (0, 2), (1, 1)]
    )
    assert first == again != other


def test_a_learners_own_seed_is_kept():
    options = {"outcome_learner": RandomForestRegressor(3, random_state=7), "folds": "fold"}
    first, second = (fit_ate(**options, **TEXTBOOK, random_state=seed) for seed in (0, 1))
    assert first.effect.est == second.effect.est


def test_a_frozen_learner_is_used_as_it_is_and_left_alone():
    other, data = study(seed=1), study()
    model = SGDRegressor().fit(other[X].to_numpy(), other["y"])
    fit = fit_ate(data, outcome_learner=FrozenEstimator(model), clusters="site", **TEXTBOOK)
    assert fit.nuis["mu_0"].to_numpy() == pytest.approx(model.predict(data[X].to_numpy()))
    assert model.random_state is None


def test_a_target_encoder_follows_random_state():
    rng = np.random.default_rng(0)
    group, a = rng.integers(5, size=400), rng.integers(2, size=400)
    y, x = a + group + rng.normal(size=400), {"group": np.array(list("abcde"))[group]}
    learner = Pipeline([("encode", TargetEncoder()), ("model", Ridge())])
    first, again, other = (
        ate(y, a, x, outcome_learner=learner, folds=np.arange(400) % 2, random_state=seed).effect
        for seed in (0, 0, 1)
    )
    assert first.est == again.est != other.est
    assert learner["encode"].cv == TargetEncoder().cv
