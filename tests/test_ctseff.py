"""The dose-response curve against known truths and direct computations."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.special import expit
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from studies import TEXTBOOK, X, dose_learners, dose_study

from npcausal import OverlapError, OverlapWarning, ctseff
from npcausal.inference.simultaneous import simultaneous_ci

pytestmark = pytest.mark.filterwarnings("error")
QUADRATIC = make_pipeline(PolynomialFeatures(2), LinearRegression())


def quick(data, x=X, **options):
    return ctseff("y", "a", x, data=data, **{"nsplits": 2, **dose_learners(), **options})


@cache
def baseline():
    return quick(dose_study())


def covers(fit, curve):
    band = fit.res_uniform
    return curve(band["a_vals"]).between(band["ci_ll"], band["ci_ul"]).all()


def local_fit(dose, values, at, bandwidth, degree, weights=1.0):
    root = np.sqrt(weights * norm.pdf(dose, at, bandwidth))
    return np.polyfit(dose - at, values, degree, w=root)[-1]


@pytest.mark.parametrize("debias", [False, True])
def test_without_covariates_it_is_a_local_regression(debias):
    data = dose_study()
    fit = quick(data, None, bw_seq=0.5, n_pts=7, debias=debias, weights="w")
    expected = [local_fit(data.a, data.y, at, 0.5, 1 + debias, data.w) for at in fit.res["a_vals"]]
    assert fit.res["est"].to_numpy() == pytest.approx(expected, abs=1e-9)


def test_risk_is_that_of_refitting_without_each_row():
    rng = np.random.default_rng(0)
    a = rng.uniform(size=200)
    y = np.sin(8 * a) + rng.normal(size=200) / 3
    fit = ctseff(y, a, bw_seq=[0.05, 0.2], **dose_learners())
    rows = np.flatnonzero((a >= np.quantile(a, 0.05)) & (a <= np.quantile(a, 0.95)))
    for bw, risk in fit.bw_risk.to_numpy():
        left_out = [local_fit(np.delete(a, i), np.delete(y, i), a[i], bw, 1) for i in rows]
        assert risk == pytest.approx(np.mean((y[rows] - left_out) ** 2), rel=0.01)
    assert fit.bw == 0.05


def test_influence_values_hold_the_error_of_averaging_over_covariates():
    """With no noise and a right μ, all the error is that of averaging over the covariates."""
    data = dose_study().assign(y=lambda d: d.a**2 + d.x1 * (3 + 2 * d.a))
    fit = quick(data, outcome_learner=QUADRATIC, bw_seq=0.4, nsplits=1)
    for dose in (-1.0, 0.3):
        effects = dose**2 + data["x1"].to_numpy() * (3 + 2 * dose)
        assert fit.at(dose).est == pytest.approx(effects.mean(), abs=0.002)
        assert fit.at(dose).influence[0] == pytest.approx(effects - effects.mean(), abs=0.03)


def test_right_density_repairs_a_useless_outcome_model():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, size=20_000)
    log_a = 0.5 * x + (0.8 + 0.2 * x) * rng.normal(size=len(x))
    y = log_a + 2 * x + rng.normal(size=len(x))
    learners = {"outcome_learner": DummyRegressor(), "treatment_learner": LinearRegression()}
    fit = ctseff(y, np.exp(log_a), x, nsplits=2, n_pts=20, **learners)
    assert covers(fit, np.log)
    assert not covers(ctseff(y, np.exp(log_a), nsplits=2, n_pts=20, **learners), np.log)

    some = slice(1000)
    marginal = norm.pdf(log_a[some, None], 0.5 * x[some], 0.8 + 0.2 * x[some]).mean(axis=1)
    true = marginal / norm.pdf(log_a[some], 0.5 * x[some], 0.8 + 0.2 * x[some])
    assert np.median(np.abs(np.log(fit.nuis["weight"][some] / true))) < 0.05
    assert fit.diagnostics.balance["after"].item() < 0.15 < fit.diagnostics.balance["before"].item()


def test_imbalance_left_by_bounded_weights_is_corrected():
    data = dose_study(4000)
    options = {"outcome_learner": DummyRegressor(), "clip": 0.49, "bw_seq": 0.3, "n_pts": 5}
    data["a"] = data["x1"] / 2 + np.random.default_rng(2).normal(size=4000)
    data["y"] = (data["x1"] - data["x1"].mean()) * data["a"]
    corrected, plain = (quick(data, calibrate=each, **options) for each in (True, False))
    assert corrected.res["est"].abs().max() < plain.res["est"].abs().max() / 3


def test_default_bandwidth_is_not_narrower_than_the_plain_choice():
    narrower = []
    for seed in range(12):
        a, y = np.random.default_rng(seed).normal(size=(2, 200))
        default = ctseff(y, a, n_pts=2, **dose_learners())
        plain = ctseff(y, a, n_pts=2, bw_seq=default.bw_risk["bw"], **dose_learners())
        assert default.bw >= plain.bw
        narrower.append(plain.bw < default.bw)
    assert any(narrower)


def test_plugin_is_the_curve_of_the_outcome_model_alone():
    data = dose_study()
    fit = quick(data, outcome_learner=DummyRegressor(), nsplits=1)
    assert fit.plugin.to_numpy() == pytest.approx([*[data["y"].mean()] * 5, 0], abs=1e-9)
    assert fit.effect.est > 1


def test_stack_weights_from_inside_the_folds_are_shown():
    stack = {"sl_lib": [LinearRegression(), DummyRegressor()], "repeats": 2, "nsplits": 2}
    weights = ctseff("y", "a", X, data=dose_study(), **stack).diagnostics.ensemble
    models = [("mu", "outcome"), ("dose_score", "location"), ("dose_score", "spread")]
    assert list(weights.index) == models
    assert weights.sum(axis=1).to_numpy() == pytest.approx(1)
    assert weights.loc[models[0], "LinearRegression"] > 0.9
    assert baseline().diagnostics.ensemble.empty


def test_right_outcome_model_repairs_a_useless_density():
    fit = quick(dose_study(2000), treatment_learner=DummyRegressor())
    assert covers(fit, lambda a: 2 * a)


def test_a_learner_that_memorises_its_rows_gives_moderate_weights():
    fit = quick(dose_study(1000), treatment_learner=DecisionTreeRegressor(), **TEXTBOOK)
    assert 0.7 < fit.nuis["weight"].median() < 1.3


def test_missing_outcomes_are_adjusted_for():
    data = dose_study(6000)
    data["y"] = data["y"].where(np.random.default_rng(1).random(6000) < expit(1 + data["x2"]))
    options = {"outcome_learner": DummyRegressor(), "n_pts": 10}
    adjusted = quick(data, missing="mar", missingness_learner=LogisticRegression(), **options)
    dropped = quick(data, missing="drop", **options)
    assert abs(adjusted.at(0).est) < 0.08 < dropped.at(0).est


def test_correction_removes_the_bias_at_a_peak():
    rng = np.random.default_rng(0)
    a = rng.uniform(-1, 1, size=2000)
    y = 1 - 3 * a**2 + rng.normal(size=2000) / 2
    plain, debiased = (
        ctseff(y, a, bw_seq=0.2, debias=debias, **dose_learners()).at(0) for debias in (False, True)
    )
    assert plain.ci()[1] < 1
    assert debiased.ci()[0] < 1 < debiased.ci()[1]


def test_band_is_the_sup_t_band_of_its_points():
    fit = quick(dose_study(5000), n_pts=12, repeats=2)
    table = simultaneous_ci(fit.at(dose) for dose in fit.res["a_vals"])
    assert fit.res_uniform["ci_ul"].to_numpy() == pytest.approx(table["ci_ul"], abs=0.003)
    assert norm.ppf(0.975) < fit.calpha < norm.ppf(1 - 0.025 / 12)


def test_a_dose_given_by_cluster_is_not_interpolated():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(60), 30)
    a = rng.uniform(size=60)[site]
    y = a + rng.normal(size=60)[site] + rng.normal(size=len(a)) / 5
    clustered = ctseff(y, a, clusters=site, **dose_learners())
    assert clustered.bw > 3 * ctseff(y, a, **dose_learners()).bw
    assert covers(clustered, lambda a: a)


@settings(max_examples=5, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.floats(-1e3, 1e3), st.integers(-9, 9))
def test_follows_the_shift_and_scale_of_the_dose(shift, power):
    data, scale = dose_study(), 10.0**power
    scaled = make_pipeline(StandardScaler(), LinearRegression())  # a bare one drops tiny columns
    moved = quick(data.assign(a=(data["a"] + shift) * scale), outcome_learner=scaled)
    assert moved.bw / scale == pytest.approx(baseline().bw)
    expected = baseline().res.assign(a_vals=lambda res: (res["a_vals"] + shift) * scale)
    pd.testing.assert_frame_equal(moved.res, expected, rtol=1e-4, atol=1e-5)


def test_default_learners_follow_the_dose_too_with_one_covariate():
    data = dose_study()
    fits = [ctseff(data.y, a, data.x1, nsplits=2) for a in (data.a, 5e6 + 1e4 * data.a)]
    assert fits[1].res["est"].to_numpy() == pytest.approx(fits[0].res["est"], abs=1e-5)


def test_narrowing_the_range_leaves_the_curve_alone():
    narrow = quick(dose_study(), a_rng=(0, 0.5), n_pts=3).res
    assert list(narrow["a_vals"]) == [0, 0.25, 0.5]
    assert list(narrow["est"]) == [baseline().at(dose).est for dose in (0, 0.25, 0.5)]


def test_default_doses_skip_tails_and_gaps():
    data = dose_study(1000)
    assert baseline().res["a_vals"].iloc[[0, -1]].to_numpy() == pytest.approx(
        dose_study()["a"].quantile([0.05, 0.95])
    )
    data["a"] += 3 * np.sign(data["a"])
    assert quick(data).res["a_vals"].abs().min() > 2.98
    with pytest.warns(OverlapWarning, match="Hardly any rows lie near"):
        assert np.isfinite(quick(data, a_rng=(-4, 4)).res).all(axis=None)


def test_poor_overlap_narrows_the_range_or_is_refused():
    data = dose_study(2000)
    moderate = data.assign(a=data["a"] + data["x1"])
    fit = quick(moderate)
    assert fit.res["a_vals"].max() < moderate["a"].quantile(0.93)
    assert "could hardly have had" in " ".join(fit.notes)
    severe = data.assign(a=data["a"] + 10 * data["x1"])
    with pytest.raises(OverlapError, match="allow_poor_overlap"):
        quick(severe)
    with pytest.warns(OverlapWarning, match="Poor overlap"):
        quick(severe, allow_poor_overlap=True)


def test_rounded_doses_and_a_small_point_mass_run():
    data = dose_study(2000)
    dose = (2 * data["a"]).round() / 2
    rounded = quick(data.assign(a=dose, y=data["y"] + 2 * (dose - data["a"])))
    assert covers(rounded, lambda a: 2 * a)
    assert np.ptp(np.diff(rounded.res["a_vals"])) < 1e-9
    assert "exactly -1 in" in quick(data.assign(a=data["a"].clip(lower=-1))).notes[0]


def test_a_rare_outcome_is_flagged():
    data = dose_study()
    with pytest.warns(UserWarning, match="fewer than 5 rows have the rarer outcome"):
        quick(data.assign(y=data["y"] > 4))


def test_a_huge_bandwidth_gives_the_global_fit():
    data = dose_study()
    fit = quick(data, None, bw_seq=1e9)
    expected = np.polyval(np.polyfit(data["a"], data["y"], 2), fit.res["a_vals"])
    assert fit.res["est"].to_numpy() == pytest.approx(expected, abs=1e-3)
    assert "outside the default candidates" in fit.notes[0]


def test_learners_get_the_dose_beside_text_and_gaps():
    data = dose_study().assign(group=lambda d: np.where(d.x2 > 0, "high", "low"))
    columns = make_column_transformer((OneHotEncoder(), ["group"]), ("passthrough", ["x1", "a"]))
    by_name = quick(
        data, ["x1", "group"], outcome_learner=make_pipeline(columns, LinearRegression())
    )
    assert by_name.res.to_numpy() == pytest.approx(quick(data, ["x1", "group"]).res.to_numpy())
    data.loc[::7, "x1"] = np.nan
    boosted = quick(data, outcome_learner=HistGradientBoostingRegressor(max_iter=30))
    assert boosted.diagnostics.errors.loc["mu", "r2"] > 0.6


def test_memory_does_not_grow_with_the_doses():
    data, peaks = dose_study(20_000), []
    for n_pts in (5, 400):
        tracemalloc.start()
        quick(data, None, n_pts=n_pts)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 20_000 * 400 * 8 / 3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.assign(a=d.a > 0), {}, "only 2 distinct values.*`ate`"),
        (lambda d: d.assign(a=np.where(d.a > 0, "hi", "lo")), {}, "only 2 distinct values"),
        (lambda d: d.assign(a=d.a.clip(lower=0)), {}, "exactly 0 in .* point mass"),
        (lambda d: d.assign(a=d.a.where(d.index > 2)), {}, "column 'a'.* missing .*in 3 rows"),
        (lambda d: d.assign(x3=np.exp(d.a)), {}, "'x3'.* recoding of the dose"),
        (lambda d: d.assign(x3=d.a - d.x1), {}, "dose .* computed exactly"),
        (lambda d: d.head(30), {}, "30 rows.*at least 50"),
        (None, {"clusters": "fold"}, "3 clusters.*at least 10"),
        (None, {"a_rng": (0, 9)}, "a_rng runs from 0.0 to 9.0"),
        (None, {"a_rng": (1, 0)}, "two increasing doses"),
        (None, {"bw_seq": [0.1, 0]}, "bw_seq must be"),
        (None, {"bw_seq": "auto"}, "bw_seq must be"),
        (None, {"n_pts": 1}, "n_pts must be"),
        (None, {"debias": "no"}, "debias must be"),
        (None, {"treatment_learner": LogisticRegression()}, "only a classifier"),
        (None, {"ps": 0.5}, "no keyword 'ps'"),
    ],
)
def test_refusals(change, options, message):
    data = dose_study()
    with pytest.raises((ValueError, TypeError), match=message):
        quick(change(data) if change else data, **options)


def test_result_prints_and_plots_with_labels_as_text():
    name = "$<b>mg</b>$"
    fit = ctseff("y", name, X, data=dose_study().rename(columns={"a": name}), **dose_learners())
    assert fit.effect.label in str(fit) and fit.effect.label in fit._repr_html_()
    assert "f(A)/π(A|X)" in str(fit.diagnostics)
    assert fit.diagnostics.overlap["rows"].tolist() == [75] * 4
    for plot in (fit.plot_balance, fit.plot_calibration, fit.plot_overlap, fit.plot):
        ax = Figure().subplots()
        assert plot(ax) is ax
    assert ax.get_xlabel() == f"Dose: {name}" and not ax.xaxis.label.get_parse_math()
    assert ax.lines[0].get_ydata() == pytest.approx(fit.res["est"])
    with pytest.raises(ValueError, match="within the observed doses"):
        fit.at(99)
