"""`cate`, against known truths and against DoubleML."""

import pickle

import doubleml
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from studies import TEXTBOOK, X, logistic, parametric, study

from npcausal import ate, cate

pytestmark = pytest.mark.filterwarnings("error")


def varying(n=400, seed=0):
    """The effect is 2 + sin(2·x2), and one more in group 'b'."""
    data = study(n, seed=seed)
    data["group"] = np.where(data["x3"] > 0.5, "b", "a $x$")
    return data.assign(y=data["y"] + data["a"] * (np.sin(2 * data["x2"]) + (data["x3"] > 0.5)))


def quick(data, v, x=X, **options):
    return cate("y", "a", x, v, data=data, **parametric(), **options)


def test_agrees_with_doubleml_on_the_same_folds_and_learners():
    data = varying()
    fit = quick(data, "x1 + I(x2**2)", folds="fold", **TEXTBOOK)
    table = doubleml.DoubleMLData(data[["y", "a", *X]], "y", "a")
    peer = doubleml.DoubleMLIRM(table, LinearRegression(), logistic(), draw_sample_splitting=False)
    folds = data["fold"].to_numpy()
    peer.set_sample_splitting(
        [(np.where(folds != k)[0], np.where(folds == k)[0]) for k in range(3)]
    )
    theirs = peer.fit().cate(pd.DataFrame({"one": 1.0, "x1": data["x1"], "x2": data["x2"] ** 2}))
    assert fit.res["est"].to_numpy() == pytest.approx(theirs.summary["coef"], abs=1e-7)
    se = fit.res["se"].to_numpy() * np.sqrt(399 / 400)
    assert se == pytest.approx(theirs.summary["std err"], abs=1e-7)


def test_default_learners_recover_a_curve_inside_the_band():
    data = varying(3000)
    fit = cate("y", "a", X, "cr(x2, df=7) + group", data=data)
    grid = np.linspace(-1.5, 1.5, 40)
    band = fit.predict({"x2": grid, "group": "b"}, simultaneous=True)
    assert (3 + pd.Series(np.sin(2 * grid))).between(band["ci_ll"], band["ci_ul"]).all()
    assert (band["ci_ul"] - band["ci_ll"]).max() < 0.8
    assert fit.heterogeneity_pval < 1e-10
    assert "constant effect" in str(fit) and "constant effect" in fit._repr_html_()


def test_groups_average_to_the_ate_and_so_do_their_plugins():
    data = varying()
    fit = quick(data, "group", weights="w")
    whole = ate("y", "a", [*X, "group"], data=data, weights="w", **parametric()).effect
    shares = data.groupby("group")["w"].sum().to_numpy() / data["w"].sum()
    assert list(fit) == ["group=a $x$", "group=b"]
    assert fit.res["est"] @ shares == pytest.approx(whole.est, abs=1e-5)
    assert fit.plugin @ shares == pytest.approx(whole.plugin)
    assert (fit.effect.est, fit.effect.se) == pytest.approx((whole.est, whole.se), rel=1e-5)


def test_a_modifier_outside_x_is_adjusted_for():
    data = study(1500)
    fit = quick(data, data["x1"].to_numpy(), x=["x2", "x3"])
    assert_frame_equal(fit.res, quick(data, data["x1"].to_numpy()).res, atol=1e-4)
    assert abs(fit.effect.est - 2) < 3 * fit.effect.se
    assert "also include 'v0'" in str(fit)


def test_each_term_gets_its_own_second_order_correction():
    # Both models miss x², and the bias that this leaves is odd in v, so its mean is zero.
    rng = np.random.default_rng(0)
    x, v = rng.uniform(-2, 2, 6000), rng.choice([-1.0, 1.0], 6000)
    a = rng.binomial(1, expit(0.5 * (x**2 - 4 / 3) * v))
    y = x**2 + rng.normal(size=6000)
    plain, corrected = (cate(y, a, x, v, calibrate=c, **parametric())["v0"] for c in (False, True))
    assert plain.est > 10 * plain.se
    assert abs(corrected.est) < 0.2 * plain.est  # the ridge leaves a little


@settings(max_examples=4, derandomize=True, deadline=None)
@given(st.floats(-2000, 2000), st.floats(0.01, 100), st.integers(0, 99))
def test_predictions_and_the_test_do_not_depend_on_the_units_of_v(shift, scale, seed):
    data = varying(seed=seed).assign(v=lambda d: shift + scale * d["x2"])
    first, second = (quick(data, f"{v} + I({v}**2)", x=["x1", v]) for v in ("x2", "v"))
    assert_frame_equal(first.predict(data), second.predict(data), rtol=1e-3, atol=1e-3)
    assert first.heterogeneity_pval == pytest.approx(second.heterogeneity_pval, rel=0.02)


def test_small_groups_keep_their_coverage_and_the_test_its_size():
    groups = pd.Categorical(np.searchsorted([20, 45, 100], np.arange(300), side="right"))
    covered, pvalues = [], []
    for rng in map(np.random.default_rng, range(100)):
        a, noise = np.arange(300) % 2, rng.normal(size=300) * np.where(groups == 0, 3, 1)
        fit = cate(a + noise, a, v=groups, ps=0.5, outcome_learner=LinearRegression(), nsplits=2)
        covered.append(fit.res["ci_ll"].lt(1) & fit.res["ci_ul"].gt(1))
        pvalues.append(fit.heterogeneity_pval)
    assert np.mean(covered) > 0.93
    assert np.mean(np.less(pvalues, 0.05)) < 0.1 and 0.4 < np.mean(pvalues) < 0.6


def test_modifiers_follow_dropped_rows_and_are_found_in_x():
    data = varying()
    gappy = data.assign(y=data["y"].mask(data.index < 30), group=data["group"].mask(data.index < 9))
    fit = cate(
        gappy["y"], gappy["a"], gappy[[*X, "group"]], "group", missing="drop", **parametric()
    )
    assert_frame_equal(fit.res, quick(data.iloc[30:], "group").res)


def test_the_dr_learner_finds_the_effect_and_gives_no_interval():
    data, new = varying(2000), varying(seed=1)
    for frame in (data, new):
        frame.loc[::20, "x3"] = np.nan
    fit = pickle.loads(pickle.dumps(cate("y", "a", [*X, "group"], data=data, final_learner="auto")))
    predicted = fit.predict(new)
    assert list(predicted) == ["est"] and list(fit) == ["E{Y(1)-Y(0)}"]
    assert (predicted["est"] - 2 - np.sin(2 * new["x2"]) - (new["group"] == "b")).std() < 0.25
    assert_frame_equal(fit.predict(new.iloc[[20]]), predicted.iloc[[20]])
    with pytest.raises(ValueError, match="had no gaps"):
        fit.predict(new.assign(x1=np.nan))


def test_a_linear_final_learner_is_the_projection():
    data, v = varying(), ["x2", "group"]
    columns = make_column_transformer((OneHotEncoder(), ["group"]), remainder="passthrough")
    projected = quick(data, v, weights="w", **TEXTBOOK).predict(data)[["est"]]
    for learner in (LinearRegression(), make_pipeline(columns, LinearRegression())):
        learned = quick(data, v, weights="w", final_learner=learner, **TEXTBOOK)
        assert_frame_equal(learned.predict(data), projected)


def test_a_learner_takes_empty_columns_and_numbers_as_text():
    from matplotlib.figure import Figure

    data = varying().assign(empty=pd.Categorical([None] * 400), x2=lambda d: d["x2"].astype(str))
    fit = quick(data, None, x=["x2", "empty"], final_learner=LinearRegression())
    assert np.isfinite(fit.predict(data)["est"]).all()
    assert np.ptp(fit.plot(Figure().subplots()).lines[0].get_xdata()) < 6


def test_plots_draw_what_predict_gives():
    from matplotlib.figure import Figure

    fit = quick(varying(), ["x2", "group"])
    ax = fit.plot(Figure().subplots(), at={"group": "b"})
    x, y = ax.lines[0].get_data()
    assert y == pytest.approx(fit.predict({"x2": x, "group": "b"})["est"])
    ax = fit.plot(Figure().subplots(), along="group")
    assert [(t.get_text(), t.get_parse_math()) for t in ax.get_xticklabels()] == [
        ("a $x$", False),
        ("b", False),
    ]
    with pytest.raises(ValueError, match="has no 'x9'"):
        fit.plot(along="x9")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs `v`"),
        ({"v": "y"}, "Remove it from `v`"),
        ({"v": "C(a)"}, "recoding of the treatment"),
        ({"v": "~ 1"}, "use ate"),
        ({"v": np.ones(400)}, "nothing that varies"),
        ({"v": "C(site)", "clusters": "site"}, "single cluster"),
        ({"v": "untreated"}, "'untreated=True' rests on no row with an outcome in arm '1'"),
        ({"v": "x1 + x2", "final_learner": "auto"}, "a learner finds the form"),
        ({"v": "x1", "final_learner": LogisticRegression()}, "Pass a regressor"),
        ({"v": "x1", "final_learner": LinearRegression}, "Pass an instance"),
    ],
)
def test_refusals(keywords, message):
    data = varying().assign(untreated=lambda d: (d["a"] == 0) & (d.index < 20))
    with pytest.raises((TypeError, ValueError), match=message):
        cate("y", "a", X, data=data, **keywords)
