"""What every public estimator promises, whatever it estimates."""

import inspect
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from contract.cases import CASES, each_case, estimates
from pandas.testing import assert_frame_equal
from studies import TEXTBOOK

import npcausal

pytestmark = pytest.mark.filterwarnings("error")


def fit_weighted(case, data, **options):
    """The default learners, which are the ones with the most ways to break a promise."""
    return case.fit_default(data, weights="w", nsplits=2, **options)


@cache
def baseline(case):
    return fit_weighted(case, case.study(), n_jobs=1)


def test_every_public_estimator_is_under_contract():
    public = (getattr(npcausal, name) for name in npcausal.__all__)
    estimators = {
        function
        for function in public
        if inspect.isfunction(function) and "nsplits" in inspect.signature(function).parameters
    }
    assert estimators == {case.function for case in CASES.values()}


@each_case()
def test_follows_the_shift_and_scale_of_its_outcome(case):
    data, shift, scale = case.study(), -4e4, 250.0
    moved = fit_weighted(
        case, data.assign(y=shift + scale * data["y"]), **case.keywords(shift, scale)
    )
    for name, row in estimates(baseline(case)).iterrows():
        offset, factor = case.units(name, shift, scale)
        assert (moved[name].est - offset) / factor == pytest.approx(row.est, abs=1e-6 * row.se)
        assert moved[name].se / factor == pytest.approx(row.se, rel=1e-6)


@each_case()
def test_any_number_of_threads_gives_the_same_numbers(case):
    threaded = fit_weighted(case, case.study(), n_jobs=3)
    assert_frame_equal(threaded.res, baseline(case).res, check_exact=True)
    assert_frame_equal(threaded.ifvals, baseline(case).ifvals, check_exact=True)


@each_case()
def test_scale_of_weights_is_irrelevant_and_zero_drops_a_row(case):
    data = case.study()
    ignored = data.head(20).assign(y=1e6, w=0.0).set_axis(range(-20, 0))
    padded = pd.concat([ignored, data.assign(w=1e4 * data["w"])])
    fit = fit_weighted(case, padded)
    assert_frame_equal(fit.res, baseline(case).res, rtol=1e-6, atol=1e-9)
    assert list(fit.ifvals.index) == list(data.index)


@each_case()
def test_result_survives_pickling(case):
    fit = baseline(case)
    copy = pickle.loads(pickle.dumps(fit))
    assert_frame_equal(copy.res, fit.res, check_exact=True)
    assert (str(copy), str(copy.diagnostics)) == (str(fit), str(fit.diagnostics))
    assert all((copy[name] - fit[name]).se == 0 for name in fit)


@each_case()
def test_no_learner_sees_the_fold_that_it_scores(case):
    data = case.study()
    changed = data.copy()
    # Half of the first fold takes other rows' values, which the other half must not notice.
    replaced = data.index[data["fold"] == 0][::2]
    for column in data.columns.drop("fold"):
        changed.loc[replaced, column] = data.loc[replaced + 1, column].to_numpy()
    before, after = (
        case.fit(d, folds="fold", **case.fixed, **TEXTBOOK).nuis for d in (data, changed)
    )
    moved = (before - after).abs().max(axis=1).drop(replaced).groupby(data["fold"])
    assert moved.max()[0] < 1e-12
    assert moved.median()[[1, 2]].min() > 1e-4


@each_case()
def test_leaves_its_inputs_and_the_global_generator_alone(case):
    data, learners = case.study(), case.learners(case.instrument, case.missing)
    # pandas would hide a write behind a copy; a read-only array refuses it.
    arrays = [data[columns].to_numpy(copy=True) for columns in (*case.arguments, "w")]
    for array in arrays:
        array.flags.writeable = False

    def state():
        return pickle.dumps((learners, np.random.get_state()))  # noqa: NPY002

    before, missing = state(), "mar" if case.missing else "raise"
    from_arrays = case.function(
        *arrays[:-1], weights=arrays[-1], missing=missing, **case.keywords(), **learners
    )
    from_frame = case.fit_default(data, weights="w", **learners)
    assert state() == before
    assert_frame_equal(data, case.study())
    assert_frame_equal(from_arrays.res.rename(index=case.column_names), from_frame.res)


@each_case()
def test_folds_hold_whole_clusters_and_the_variance_counts_them(case):
    data = case.study()
    fit = case.fit(data, clusters="site", repeats=2, nsplits=3)
    assert (fit.folds.groupby(data["site"]).nunique() == 1).all(axis=None)
    assert (fit.folds.nunique() == 3).all()
    assert 15 < fit.effect.df < 60


@each_case()
def test_standard_errors_come_from_the_centred_influence_values(case):
    fit = case.fit(case.study(), **TEXTBOOK)
    assert fit.ifvals.mean().abs().max() < 1e-12
    se = estimates(case.finished(fit))["se"]
    assert se.to_numpy() == pytest.approx(fit.ifvals[se.index].sem().to_numpy(), rel=1e-3)
