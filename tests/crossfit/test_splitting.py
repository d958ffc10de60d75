"""Folds, splitters and repeats."""

import numpy as np
import pandas as pd
import pytest
from crossfit.mocks import OwnSplitter, fit_ate
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold
from studies import TEXTBOOK, X, study

from npcausal import ate, integrated_density_squared

pytestmark = pytest.mark.filterwarnings("error")


@settings(max_examples=25)
@given(st.lists(st.integers(7, 40), min_size=2, max_size=4), st.integers(2, 7), st.integers(0, 99))
def test_folds_share_out_every_arm_and_its_events(sizes, nsplits, seed):
    a = np.repeat(np.arange(len(sizes)), sizes)
    y = np.arange(len(a)) % 3 == 0
    folds = ate(y, a, nsplits=nsplits, random_state=seed).folds.to_numpy()
    assert set(folds) == set(range(nsplits))
    for strata in (np.zeros(len(a)), a, 2 * a + y):
        assert np.ptp(pd.crosstab(strata, folds).to_numpy(), axis=1).max() <= 1


def test_treated_clusters_are_spread_over_the_folds():
    data = study().assign(a=lambda d: d["site"] < 5)
    folds = ate("y", "a", data=data, clusters="site", repeats=5).folds
    assert (folds[data["a"]].nunique() == 5).all()


def test_labels_a_column_and_a_splitter_can_name_the_same_folds():
    data = study()
    expected = fit_ate(data, folds="fold")
    assert list(expected.folds) == list(data["fold"])
    for folds in (list(data["fold"].map(dict(enumerate("abc")))), PredefinedSplit(data["fold"])):
        assert_frame_equal(fit_ate(data, folds=folds).res, expected.res)


@pytest.mark.parametrize("splitter", [KFold(3), StratifiedKFold(3), GroupKFold(3), OwnSplitter()])
def test_a_splitters_own_folds_are_used(splitter):
    data = study()
    groups = {"groups": data["site"].factorize()[0]} if isinstance(splitter, GroupKFold) else {}
    folds = fit_ate(data, folds=splitter, clusters=groups.get("groups")).folds
    for fold, (_, test) in enumerate(splitter.split(data[X], data["a"], **groups)):
        assert list(np.flatnonzero(folds == fold)) == list(test)


def test_a_stratified_splitter_works_without_arms():
    folds = integrated_density_squared(study()["y"], folds=StratifiedKFold(2)).folds
    assert list(folds.value_counts()) == [150, 150]


@pytest.mark.parametrize("folds", [None, KFold(3, shuffle=True)])
def test_random_folds_follow_random_state(folds):
    seeds = (0, 0, np.random.default_rng(0), 1, None)
    first, *others = (fit_ate(folds=folds, random_state=seed).folds for seed in seeds)
    assert [first.equals(other) for other in others] == [True, True, False, False]


def test_unshuffled_folds_of_sorted_rows_are_pointed_out():
    with pytest.warns(UserWarning, match="from 0% to 100%.*shuffle"):
        fit_ate(study().sort_values("a"), folds=KFold(5))


def test_repeats_report_the_median_and_add_the_spread():
    data = study()
    fit = fit_ate(data, repeats=3, **TEXTBOOK)
    singles = [fit_ate(data, folds=fit.folds[repeat], **TEXTBOOK).effect for repeat in range(3)]
    est, se = np.array([(single.est, single.se) for single in singles]).T
    assert len(set(est)) == 3
    assert fit.effect.est == pytest.approx(np.median(est))
    assert fit.effect.se**2 == pytest.approx(np.median(se**2 + (est - np.median(est)) ** 2))


def test_one_split_trains_on_every_row():
    data = study()
    fit = fit_ate(data, nsplits=1)
    treated, design = data["a"] == 1, np.column_stack([np.ones(len(data)), data[X]])
    slopes = np.linalg.lstsq(design[treated], data["y"][treated])[0]
    assert fit.nuis["mu_1"].to_numpy() == pytest.approx(design @ slopes)
    assert "no sample splitting" in str(fit)
