"""Ordinary but awkward data, under the defaults. The true effect is one throughout."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from npcausal import OverlapError, ate, ato, att, ivlate

LINEAR = {"outcome_learner": LinearRegression(), "treatment_learner": LogisticRegression()}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def confounded(rng, n):
    x = rng.normal(size=(n, 3))
    a = rng.binomial(1, expit(x[:, 0]))
    return a + 2 * x[:, 0] + rng.normal(size=n), a, x


@pytest.mark.parametrize(("code", "count"), [(1e9, 20), (99999, 1), (-999, 10)])
@pytest.mark.parametrize("learners", [{}, LINEAR], ids=["default", "linear"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_code_for_unknown_does_not_hide_a_confounder(code, count, learners, rng):
    y, a, x = confounded(rng, 1000)
    clean = ate(y, a, x).effect
    x[:count, 0] = code
    assert abs(ate(y, a, x, **learners).effect.est - clean.est) < 2 * clean.se


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("other_covariates", [0, 1])
def test_many_small_groups_are_adjusted_for_in_full(clustered, other_covariates, rng):
    family = np.repeat(np.arange(300), 5)
    shared = rng.normal(size=300)[family]
    a = rng.binomial(1, expit(shared))
    y = a + 2 * shared + rng.normal(size=1500)
    x = pd.DataFrame(rng.normal(size=(1500, other_covariates))).add_prefix("v")
    x["family"] = pd.Categorical(family)
    effect = ate(y, a, x, clusters=family if clustered else None).effect
    within = [values - pd.Series(values).groupby(family).transform("mean") for values in (a, y)]
    assert effect.est == pytest.approx(within[0] @ within[1] / (within[0] @ within[0]), abs=0.1)


def test_a_column_that_alternates_by_row_is_seen_in_long_data(rng):
    wave, x = np.arange(44_000) % 2, rng.normal(size=44_000)
    a = rng.binomial(1, expit(x * (2 * wave - 1)))
    effect = ate(a + x * wave + rng.normal(size=44_000), a, np.c_[x, wave / 1000], **LINEAR).effect
    assert abs(effect.est - 1) < 3 * effect.se


@pytest.mark.parametrize(("n", "treated"), [(100, 10), (300, 12), (1000, 10)])
@pytest.mark.parametrize("estimator", [ate, att])
def test_a_threshold_that_few_pass_is_refused(estimator, n, treated, rng):
    x = rng.normal(size=(n, 2))
    a = x[:, 0] >= np.sort(x[:, 0])[-treated]
    with pytest.raises(OverlapError):
        estimator(a + np.exp(x[:, 0]) + rng.normal(size=n), a, x)


def test_a_threshold_between_clusters_is_refused(rng):
    clusters = np.arange(1000) // 20
    level = rng.normal(size=50)[clusters]
    with pytest.raises(OverlapError):
        ate(level + rng.normal(size=1000), level > 0, level, clusters=clusters)


def test_the_overlap_effect_needs_some_overlap(rng):
    site = rng.integers(4, size=1000)
    with pytest.raises(OverlapError, match="No overlap"):
        ato(site + rng.normal(size=1000), site >= 2, site)


def test_one_dominant_weight_widens_the_interval(rng):
    y, a, x = confounded(rng, 1000)
    low, high = ate(y, a, x, weights=np.r_[1e4, np.ones(999)], **LINEAR).effect.ci()
    assert low < 1 < high


def test_fitting_without_splitting_says_when_it_is_valid(rng):
    assert "too short for flexible" in str(ate(*confounded(rng, 200), nsplits=1, **LINEAR).notes)


def test_a_group_with_no_outcome_is_named_by_instrument_and_arm(rng):
    y, z, x = confounded(rng, 300)
    a = z * (rng.random(300) < 0.7)
    crossover = np.flatnonzero(z == 0)[0]
    a[crossover], y[crossover] = 1, np.nan
    with pytest.raises(ValueError, match="z=0,a=1"):
        ivlate(y, a, z, x, missing="mar")
