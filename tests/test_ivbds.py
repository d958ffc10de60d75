"""Bounds from an instrument, and the Imbens–Manski interval."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats
from studies import TEXTBOOK, X, parametric, study

from npcausal import Estimate, ivbds, ivlate
from npcausal.data.sample import Units
from npcausal.inference.bounds import Bounds, imbens_manski_critical_value

pytestmark = pytest.mark.filterwarnings("error")
LIMITS = (-10, 12)


def fit_study(data, function=ivbds, **options):
    if function is ivbds:
        options.setdefault("y_range", LIMITS)
    learners = parametric(instrument=True) | TEXTBOOK
    return function("y", "a", "z", X, data=data, folds="fold", **learners, **options)


@pytest.fixture(scope="module")
def data():
    return study(900, instrument=True)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(0, 50), st.floats(0.6, 0.999), st.sampled_from([3.0, 30.0, np.inf]))
def test_critical_value_gives_the_level_at_either_bound(width, level, df):
    critical = imbens_manski_critical_value(width, level, df)
    assert stats.t.cdf(critical + width, df) - stats.t.cdf(-critical, df) == pytest.approx(level)


def test_crossed_bounds_keep_a_full_interval_and_limits_cut_it():
    scores = np.random.default_rng(0).normal(size=100)
    mean = Estimate.from_scores(scores, Units(pd.RangeIndex(100), np.ones(100)))
    assert Bounds(mean + 1, mean - 1).ci() == pytest.approx(mean.ci())
    cut = Bounds(mean - 5, mean + 5, limits=(-1, 1))
    assert (cut.lb, cut.ub, *cut.ci()) == (-1, 1, -1, 1)


def test_late_is_that_of_ivlate_and_strength_sets_the_width(data):
    fit, late = fit_study(data), fit_study(data, ivlate)
    expected = [late.effect.est, late.effect.est, *late.effect.ci()]
    assert list(fit.res.loc["LATE"]) == pytest.approx(expected)
    assert list(fit.robust_ci) == pytest.approx(list(late.robust_ci))
    assert fit.effect.ub - fit.effect.lb == pytest.approx(22 * (1 - late["Strength"].est))


def test_reversing_the_instrument_changes_nothing(data):
    reversed_fit = fit_study(data.assign(z=1 - data["z"]))
    pd.testing.assert_frame_equal(reversed_fit.res, fit_study(data).res)
    assert "swapped" in str(reversed_fit)


def test_perfect_compliance_closes_the_bounds(data):
    res = fit_study(data.assign(a=data["z"])).res
    assert res[["lb", "ub"]].to_numpy() == pytest.approx(res.loc["LATE", "lb"])


def test_without_covariates_the_bounds_are_manskis(data):
    y, a, z = (data["y"] > 1).astype(int), data["a"], data["z"]
    fit = ivbds(y, a, z)
    lower = (a * y)[z == 1].mean() - ((1 - a) * y + a)[z == 0].mean()
    upper = (a * y + 1 - a)[z == 1].mean() - ((1 - a) * y)[z == 0].mean()
    for name in ("ATE", "beta(h_q)"):
        assert (fit[name].lb, fit[name].ub) == pytest.approx((lower, upper))


def test_tied_compliance_scores_give_the_subgroups_own_effect():
    rng, n = np.random.default_rng(0), 6000
    x, z = rng.integers(2, size=(2, n))
    a = z * (rng.random(n) < np.where(x, 0.98, 0.3))
    fit = ivbds(rng.random(n) < 0.1 + 0.8 * a, a, z, x, **parametric(instrument=True))
    # The subgroup is the half with x = 1, and 0.14 more of the sample.
    compliers = (0.5 * 0.98 + 0.14 * 0.3) / 0.64
    lower = 0.8 * compliers - 0.1 * (1 - compliers)
    assert fit["beta(h_q)"].lb == pytest.approx(lower, abs=0.04)
    assert fit["beta(h_q)"].ub == pytest.approx(lower + 1 - compliers, abs=0.04)
    assert list(fit.subgroup.groupby(x).mean()) == pytest.approx([0.28, 1], abs=0.04)


def test_an_irrelevant_instrument_is_flagged():
    y, a, z = (np.arange(80) // period % 2 for period in (1, 2, 4))
    fit = ivbds(y, a, z)
    assert fit.effect.ub - fit.effect.lb == pytest.approx(1)
    assert "beta(h_q) is undefined" in str(fit)


@pytest.mark.parametrize(
    ("y_range", "message"),
    [
        (None, "need y_range"),
        ((0, 1), r"outside y_range=\(0, 1\) in \d+ rows"),
        *((bad, "two finite") for bad in [(9, -9), (0, np.inf), (np.nan, 9), 5, "01", (1, 2, 3)]),
    ],
)
def test_needs_a_range_that_holds_the_outcome(data, y_range, message):
    with pytest.raises(ValueError, match=message):
        fit_study(data, y_range=y_range)


def test_prints_and_plots_its_table(data):
    fit, ax = fit_study(data), Figure().subplots()
    assert "beta(h_q)" in fit._repr_html_() and "between -10 and 12" in str(fit)
    assert fit.plot(ax, rows="ATE") is ax
    drawn = [x for line in ax.lines[1:] for x in line.get_xdata()]
    assert sorted(drawn) == sorted(fit.res.loc["ATE"])
