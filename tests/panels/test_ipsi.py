"""What `ipsi` does with long data, and what it returns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from studies import TEXTBOOK, logistic, parametric

from npcausal import LearnerError, OverlapError, OverlapWarning, ipsi

pytestmark = pytest.mark.filterwarnings("error")
DELTAS = [0.5, 1, 2]


def long_study(n=200, times=2, seed=0, effect=1.0):
    """Each treatment adds `effect` to `y`. Whatever δ, a subject's `x` is standard normal."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, times))
    a = (rng.random((n, times)) < expit(x)).astype(int)
    y = (effect * a + x).sum(axis=1) + rng.normal(size=n)
    by_subject = {"id": np.arange(n) + 1, "y": y, "age": rng.normal(size=n)}
    columns = {name: values.repeat(times) for name, values in by_subject.items()}
    return pd.DataFrame(
        columns | {"time": np.tile(np.arange(times) + 1, n), "x": x.ravel(), "a": a.ravel()}
    )


def fit(data, y="y", x=("x", "age"), **options):
    keywords = parametric(missing=options.get("missing") == "mar") | {"nsplits": 2} | options
    keywords.setdefault("delta_seq", DELTAS)
    return ipsi(y, "a", list(x), time="time", id="id", data=data, **keywords)


def recording(seen):
    class Recording(LinearRegression):
        def fit(self, X, y):
            seen.append(X)
            return super().fit(X, y)

    return Recording()


DATA = long_study()
Y = DATA.groupby("id")["y"].first()
BASELINE = fit(DATA)
LEAVERS = (DATA["time"] == 2) & (DATA["id"] % 5 == 0)


def test_plugin_averages_the_regressions_under_the_shifted_propensity():
    single = fit(long_study(times=1), delta_seq=[1, 3])
    nuis = single.nuis
    pi, (m0, m1) = nuis.filter(like="pi").iloc[:, -1], nuis.filter(like="mu").to_numpy().T
    shifted = 3 * pi / (3 * pi + 1 - pi)
    assert single.plugin["E{Y(delta=3)}"] == pytest.approx((m0 + shifted * (m1 - m0)).mean())


def test_default_learners_recover_a_known_curve_despite_dropout():
    data, rng = long_study(2500), np.random.default_rng(1)
    leaves = rng.random(len(data)) < expit(data["x"].shift(fill_value=0) - 1.5)
    data = data[(data["time"] == 1) | ~leaves]
    defaults = {"outcome_learner": None, "treatment_learner": None}
    adjusted = fit(data, missing="mar", missingness_learner=None, **defaults).res
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    truth = 2 * expit(np.log(DELTAS)[:, None] + nodes) @ weights / weights.sum()
    assert ((adjusted["ci_ll"] < truth) & (truth < adjusted["ci_ul"])).all()
    assert (fit(data, missing="drop").res["ci_ul"] < truth).all()


def test_an_increment_of_one_gives_the_mean_outcome():
    row = BASELINE["E{Y(delta=1)}"]
    assert (row.est, row.se) == pytest.approx((Y.mean(), Y.sem()))


def test_the_correction_removes_most_of_the_bias_of_wrong_learners():
    data = long_study(3000, times=1)
    data["x"] = data["x"].abs() * 2 - 1.6
    rng = np.random.default_rng(2)
    data["a"] = (rng.random(3000) < expit(data["x"])).astype(int)
    data["y"] = data["x"] + 0.3 * rng.normal(size=3000)
    data["x"] = (data["x"] + 1.6) * rng.choice([-1, 1], 3000)
    assert abs(fit(data).effect.est) < 0.2 * fit(data, **TEXTBOOK).effect.est


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000))
def test_row_order_is_irrelevant(seed):
    assert_frame_equal(fit(DATA.sample(frac=1, random_state=seed)).res, BASELINE.res)


def test_any_labels_give_the_same_answer_in_the_same_folds():
    data = DATA.assign(fold=DATA["id"] % 2)
    relabelled = data.assign(id="p" + (999 - data["id"]).astype(str))
    before, after = (fit(d, folds="fold", **TEXTBOOK) for d in (data, relabelled))
    assert_frame_equal(after.res, before.res)
    assert after.ifvals.loc["p998"].to_numpy() == pytest.approx(before.ifvals.loc[1].to_numpy())


@pytest.mark.parametrize(
    ("data", "y"),
    [
        (DATA, Y.to_numpy()),
        (DATA[::-1], Y.sample(frac=1, random_state=0)),
        (DATA[::-1], Y.to_dict()),
        (DATA.assign(y=DATA["y"].where(DATA["time"] == 2)), "y"),
        (DATA.assign(y=DATA["y"].where(DATA["time"] == 2, DATA["x"])), "y"),
        (DATA.assign(time=DATA["time"].map({1: "week 9", 2: "week 10"})), "y"),
        (DATA.assign(time=pd.to_datetime(DATA["time"], unit="D")), "y"),
        (DATA.assign(time=pd.cut(DATA["time"], 2, labels=["start", "end"])), "y"),
        (DATA.assign(a=DATA["a"].map({0: "placebo", 1: "drug"})), "y"),
        (pd.concat([DATA.assign(y=np.nan), Y.reset_index().assign(time=3)]), "y"),
        (DATA.set_index(["id", "time"]), "y"),
        (DATA.reindex(range(len(DATA) + 2)), "y"),
        (pl.DataFrame(DATA.to_dict("list")), "y"),
    ],
)
def test_every_form_of_the_same_data_gives_the_same_answer(data, y):
    assert_frame_equal(fit(data, y).res, BASELINE.res)


def test_unlabelled_outcomes_follow_the_rows_of_descending_subjects_with_a_warning():
    with pytest.warns(UserWarning, match="follow the order of the rows"):
        assert_frame_equal(fit(DATA[::-1], Y.to_numpy()[::-1]).res, BASELINE.res)


def test_dropout_may_be_absent_rows_or_rows_without_a_treatment():
    padded = fit(DATA.assign(a=DATA["a"].mask(LEAVERS)), missing="mar")
    assert_frame_equal(padded.res, fit(DATA[~LEAVERS], missing="mar").res)
    assert padded.diagnostics.times[["subjects", "lost"]].values.tolist() == [[200, 40], [160, 0]]
    assert padded.nuis["pi_t2_1"].isna().sum() == 40


def test_weights_and_clusters_are_per_subject():
    data = DATA.assign(w=DATA["id"] % 3, site=DATA["id"] % 20)
    weighted = fit(data, weights="w", clusters="site")
    assert weighted["E{Y(delta=1)}"].est == pytest.approx(np.average(Y, weights=Y.index % 3))
    assert list(weighted.ifvals.index) == [i for i in Y.index if i % 3]
    assert (weighted.folds.groupby(weighted.folds.index % 20).nunique() == 1).all()


@pytest.mark.parametrize(("history", "widths"), [(None, [6, 4, 2]), (1, [4, 4, 2]), (0, [2] * 3)])
def test_histories_hold_the_past_once_and_never_the_future(history, widths):
    data, seen = long_study(times=3), []
    fit(data, history=history, nsplits=1, treatment_learner=recording(seen))
    assert [x.shape[1] for x in seen] == widths
    for time, x in zip((3, 2, 1), seen, strict=True):
        past = data[data["time"] <= time]
        known = np.r_[past["x"], past["age"], 0, 1]
        assert np.isin(x, known).all()


def test_x_out_serves_the_outcome_and_dropout_sees_both():
    outcome, staying = [], []
    options = {
        "outcome_learner": recording(outcome),
        "missingness_learner": recording(staying),
    }
    fit(DATA[~LEAVERS], x=["x"], x_out=["age"], missing="mar", **options)
    assert np.isin(outcome[-1], DATA["age"]).all()
    assert {x.shape[1] for x in staying} == {2}


def test_no_held_out_outcome_reaches_an_earlier_regression():
    data = DATA.assign(fold=DATA["id"] % 2)
    changed = data.assign(y=data["y"] + data["x"].abs() * (data["fold"] == 0))
    before, after = (fit(d, folds="fold", **TEXTBOOK).nuis for d in (data, changed))
    moved = (before - after).filter(like="mu_t1").abs().max(axis=1).groupby(Y.index % 2)
    assert moved.max()[0] == 0 and moved.median()[1] > 0.1


def test_increments_share_their_fits_and_lose_nothing():
    seen, grid = [], 2 ** np.linspace(-1, 1, 201)
    fine = fit(DATA, delta_seq=grid, outcome_learner=recording(seen))
    assert len(seen) <= 2 * 2 * (1 + 5)  # folds × arms × (the outcome + the fitted increments)
    assert_frame_equal(fine.res_ptwise.iloc[::100], BASELINE.res_ptwise, atol=1e-4)


def test_known_propensities_are_used_as_given():
    data = DATA.assign(p=expit(DATA["x"]))[::-1]
    nuis = fit(data, ps="p", treatment_learner=None).nuis
    assert nuis["pi_t2_1"].to_numpy() == pytest.approx(expit(DATA["x"][1::2]).to_numpy())


@pytest.mark.parametrize("n_treated", [0, 1])
def test_a_time_with_almost_no_treatment_or_dropout_needs_no_model(n_treated):
    data = DATA.assign(a=DATA["a"].where(DATA["time"] == 2, DATA["id"] <= n_treated).astype(int))
    result = fit(data[:-1], missing="mar")
    assert result.nuis["pi_t1_1"].to_numpy() == pytest.approx(n_treated / 200)
    assert result["E{Y(delta=1)}"].est == pytest.approx(Y.mean(), abs=0.03)


def test_the_band_matches_a_multiplier_bootstrap():
    signs = np.random.default_rng(0).choice([-1, 1], (20_000, len(Y)))
    largest = np.abs(signs @ (BASELINE.ifvals / BASELINE.ifvals.std()).to_numpy()).max(axis=1)
    assert BASELINE.calpha == pytest.approx(np.quantile(largest, 0.95) / len(Y) ** 0.5, abs=0.04)
    for table, width in ((BASELINE.res, BASELINE.calpha), (BASELINE.res_ptwise, 1.959964)):
        assert ((table["ci_ul"] - table["est"]) / table["se"]).to_numpy() == pytest.approx(width)


def test_at_the_p_value_a_horizontal_line_just_fits_in_the_band():
    assert 0.001 < BASELINE.pval < 0.5
    band = BASELINE.simultaneous_ci(level=1 - BASELINE.pval)
    assert band["ci_ll"].max() == pytest.approx(band["ci_ul"].min(), abs=1e-6)
    assert np.isnan(fit(DATA, delta_seq=2).pval)


def test_prints_and_plots_with_labels_as_text():
    result = fit(DATA.assign(a=DATA["a"].map({0: "none", 1: "<b>$1$"})), treated="<b>$1$")
    assert "200 subjects, 2 times" in str(result) and "Test of no effect" in str(result)
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" not in result.diagnostics._repr_html_()
    ax = Figure().subplots()
    assert result.plot(ax) is ax and not ax.xaxis.label.get_parse_math()
    assert ax.lines[0].get_ydata() == pytest.approx(result.res["est"].to_numpy())
    for draw in (result.plot_overlap, result.plot_balance, result.plot_calibration):
        assert draw(Figure().subplots()).has_data()


class Failing(LinearRegression):
    def fit(self, X, y):
        raise RuntimeError("no luck")


def test_a_failing_learner_is_named_or_dropped_with_one_warning():
    with pytest.raises(LearnerError, match=r"Failing failed on the outcome nuisance 'mu_t2'"):
        fit(DATA, outcome_learner=Failing())
    with pytest.warns(UserWarning, match="dropped from the stack") as caught:
        stacked = fit(DATA, outcome_learner=None, sl_lib=[Failing(), LinearRegression()])
    assert len(caught) == 1
    assert_frame_equal(stacked.res, BASELINE.res)


def test_thin_weights_and_certain_dropout_are_reported():
    with pytest.warns(OverlapWarning, match="few effective subjects"):
        fit(long_study(times=4), delta_seq=[1, 100])
    data = long_study(600)
    data = data[(data["time"] == 1) | (data["x"].shift() < 0)]
    with pytest.raises(OverlapError, match="Time 1: Poor overlap"):
        fit(data, missing="mar", missingness_learner=LogisticRegression())


@pytest.mark.parametrize("n_left", [0, 2])
def test_an_arm_that_almost_all_leave_is_refused(n_left):
    data = long_study(600, times=1)
    data.loc[data.index[data["a"] == 1][n_left:], "y"] = np.nan
    with pytest.raises(OverlapError, match="no counterpart with an observed outcome"):
        fit(data, missing="mar")


THREE = long_study(times=3)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.concat([DATA, DATA.iloc[[13]]]), {}, "several rows at time 2 for subject '7'"),
        (THREE.drop(index=[19, 22]), {}, r"time 2 for subject '7' \(and 1 other\)"),
        (DATA.drop(index=12), {"missing": "mar"}, "at time 1 for subject '7'"),
        (DATA.assign(a=DATA["a"].drop(index=12)), {}, "at time 1 for subject '7'"),
        (DATA.drop(index=13), {}, "end at time 1.* subject '7'.*missing=\"mar\""),
        (DATA.assign(y=DATA["y"].mask(DATA["id"] == 7)), {}, "missing for subject '7'"),
        (DATA.assign(w=1 + (DATA.index == 13)), {"weights": "w"}, "over time for subject '7'"),
        (DATA, {"y": Y.rename({7: 777})}, "no entry for subject '7'"),
        (DATA.sample(frac=1, random_state=0), {"y": Y.to_numpy()}, "could follow either order"),
        (DATA, {"y": Y.to_numpy()[1:]}, "199 values, but there are 400 rows and 200 subjects"),
        (DATA.assign(id=DATA["id"].drop(index=3)), {}, "`id`.* is missing"),
        (DATA.assign(time=DATA["time"].map({1: "pre", 2: "post"})), {}, "order is ambiguous"),
        (DATA.assign(time=DATA["x"]), {}, "400 distinct values"),
        (DATA.assign(a=DATA["a"] * DATA["time"]), {}, "exactly two arms"),
        (DATA, {"x": ["x", "id"]}, "`x_trt`.*identifier"),
        (DATA, {"x_out": ["x", "y"]}, "`x_out`.*copy or recoding of the outcome"),
        (DATA.assign(b=1 - DATA["a"]), {"x": ["x", "b"]}, "recoding of the treatment"),
        (DATA, {"delta_seq": [0, 1]}, "odds ratios"),
        (DATA, {"delta_seq": [2, 1, 2]}, "repeats 2"),
        (DATA, {"delta_seq": []}, "1 to 1,000"),
        (DATA, {"history": -1}, "history must be"),
        (DATA, {"clip": 0.1}, "never divides by a propensity"),
        (DATA, {"ps": 0.5}, "treatment_learner would go unused"),
        (DATA.assign(y=DATA["y"] > 1), {"outcome_learner": logistic()}, "Pass a regressor"),
    ],
)
def test_bad_input_is_refused_before_any_fit(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(data, **{"treatment_learner": Failing()} | options)


@pytest.mark.parametrize(("given", "absent"), [("time", "id"), ("id", "time")])
def test_several_times_need_both_labels(given, absent):
    with pytest.raises(ValueError, match=f"no `{absent}`"):
        ipsi("y", "a", "x", data=DATA, **{given: given})
