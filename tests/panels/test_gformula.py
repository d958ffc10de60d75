"""`gformula`: known truths, the ways to state a regime, and the regimes that are refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from panels.cohort import ARGUMENTS, cohort, mean_under, quickly
from scipy.special import expit
from sklearn.dummy import DummyClassifier, DummyRegressor
from studies import TEXTBOOK, X, parametric, study

from npcausal import OverlapError, OverlapWarning, ate, gformula

pytestmark = pytest.mark.filterwarnings("error")


def until_the_end(pain, drug):
    return np.maximum(drug, expit(pain - 0.5))


def test_recovers_static_dynamic_and_stochastic_regimes_with_feedback_and_dropout():
    rules = {
        "always": lambda pain, drug: 1 + 0 * pain,
        "once in pain": lambda pain, drug: np.maximum(drug, pain > 0),
        "leaning": lambda pain, drug: expit(-pain),
        "never": lambda pain, drug: 0 * pain,
    }
    regimes = {k: lambda h, f=f: f(h["pain"], h["drug_lag1"]) for k, f in rules.items()}
    data = cohort(3000, dropout=True)
    fit = gformula(*ARGUMENTS, data=data, regimes=regimes, missing="mar", nsplits=2)
    for name, rule in rules.items():
        row = fit[f"E{{Y({name})}}"]
        assert abs(row.est - mean_under(rule)) < 3 * row.se < 0.25
    assert fit.effect.label == "E{Y(always)-Y(never)}"
    never = data.groupby("id").agg({"drug": "sum", "y": "first"}).query("drug == 0")["y"].dropna()
    assert abs(never.mean() - fit["E{Y(never)}"].est) > 0.3
    assert fit.diagnostics.support.loc["never", "followers"] == len(never)
    assert fit.diagnostics.support["mean_weight"].between(0.85, 1.15).all()
    assert "3,000 subjects, 2 times" in str(fit) and "<table" in fit._repr_html_()


def test_correction_removes_the_bias_of_two_wrong_models():
    wrong = {"outcome_learner": DummyRegressor(), "treatment_learner": DummyClassifier()}
    data, truth = cohort(3000), mean_under(lambda pain, drug: 0 * pain)
    plain, corrected = (
        quickly(gformula, data, calibrate=calibrate, **wrong)["E{Y(never)}"].est - truth
        for calibrate in (False, True)
    )
    assert abs(corrected) < abs(plain) / 3


@pytest.mark.parametrize("missing", [False, True])
def test_at_one_time_each_arm_is_that_of_ate(missing):
    options = {"data": study(n_arms=3), "folds": "fold", **parametric(), **TEXTBOOK}
    if missing:
        options |= {"data": study(900, n_arms=3, missing=True), "missing": "mar"}
        options |= parametric(missing=True)
    ours, theirs = gformula("y", "a", X, **options), ate("y", "a", X, **options)
    assert_frame_equal(ours.res, theirs.res.loc[ours.res.index])
    assert ours.plugin.to_dict() == pytest.approx(theirs.plugin[ours.res.index].to_dict())


def test_a_trial_that_changes_its_arms():
    rng, n = np.random.default_rng(0), 1200
    pain = rng.normal(size=(2, n))
    second = np.where(rng.random(n) < expit(pain[1]), "boost", "taper")
    drug = np.array([rng.choice(["new", "old"], n), second])
    y = (drug[0] == "new") + 2.0 * (second == "boost") + pain[1] + rng.normal(size=n) / 2
    data = pd.DataFrame({"id": np.tile(range(n), 2), "visit": np.repeat([1, 2], n), "sex": 0})
    data = data.assign(pain=pain.ravel(), drug=drug.ravel(), y=np.tile(y, 2))
    regimes = {"most": ["new", "boost"], "least": ["old", "taper"]}
    effect = quickly(gformula, data, regimes=regimes, calibrate=True).effect
    assert abs(effect.est - 3) < 3 * effect.se < 0.25
    with pytest.raises(OverlapError, match="'taper' at time 1"):
        quickly(gformula, data, regimes={"odd": [{"new": 0.5, "taper": 0.5}, "boost"]})


@pytest.mark.parametrize(
    "regime",
    [
        lambda h: np.where((h["pain"] > 0) & (h["visit"] == 2), "active", "placebo"),
        lambda h: "active" if h.pain > 0 and h.visit == 2 else "placebo",
        lambda h: {"active": 1} if h.pain > 0 and h.visit == 2 else {"placebo": 1},
        ["placebo", lambda h: h["pain"] > 0],
        ("Placebo", lambda h: (h["pain"] > 0).iloc[::-1]),
        [{"placebo": 1}, lambda h: pd.DataFrame({"active": h.pain > 0, "placebo": h.pain <= 0})],
    ],
)
def test_ways_of_writing_one_regime_in_the_callers_labels(regime):
    expected = quickly(gformula, regimes={"late": [0, lambda h: 1.0 * (h["pain"] > 0)]})
    data = cohort().replace({"drug": {0: "placebo", 1: "active"}}).sample(frac=1, random_state=0)
    assert_frame_equal(quickly(gformula, data, regimes={"late": regime}).res, expected.res)


def test_a_rule_sees_the_past_as_it_was_given_and_nothing_later():
    data, seen = cohort().replace({"drug": {0: "placebo", 1: "active"}}), []
    quickly(gformula, data, regimes={"spy": lambda h: seen.append(h) or "active"})
    first, second = (data[data["visit"] == t].set_index("id") for t in (1, 2))
    for frame in seen:
        assert list(frame) == ["pain", "sex", "visit", "drug_lag1", "pain_lag1", "sex_lag1"]
    assert (seen[0]["drug_lag1"] == "placebo").all() and seen[0]["pain_lag1"].isna().all()
    assert list(seen[1]["drug_lag1"]) == list(first["drug"])
    assert seen[1]["pain_lag1"].equals(first["pain"]) and seen[1]["pain"].equals(second["pain"])


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(st.floats(0, 1))
def test_a_coin_at_the_first_time_mixes_the_two_regimes(p):
    fit = quickly(gformula, regimes={"coin": [p, 1], "both": 1, "late": [0, 1]})
    gap = p * fit["E{Y(both)}"] + (1 - p) * fit["E{Y(late)}"] - fit["E{Y(coin)}"]
    assert abs(gap.est) + gap.se < 1e-10


def test_known_propensities_repeats_and_ratios():
    data = cohort(decide=lambda pain, drug: 0.5).eval("y = y > 1.5")
    fit = quickly(gformula, data, ps=0.5, repeats=2, regimes={"no": 0, "yes": 1}, reference="no")
    assert list(fit.res.index) == ["E{Y(yes)}", "E{Y(no)}", "E{Y(yes)-Y(no)}"]
    assert fit.risk_ratio.est == pytest.approx((fit["E{Y(yes)}"] / fit["E{Y(no)}"]).est)
    with pytest.raises(ValueError, match="this fit has one"):
        _ = quickly(gformula, data, regimes={"yes": 1}).risk_ratio


def test_a_treatment_that_never_stops_supports_only_regimes_that_never_stop():
    data, options = cohort(1500, decide=until_the_end), {"nsplits": 2, "calibrate": False}
    regimes = {"start": lambda h: (h["pain"] > 0) | (h["drug_lag1"] == 1)}
    fit = gformula(*ARGUMENTS, data=data, regimes=regimes, **options)
    truth = mean_under(lambda pain, drug: np.maximum(drug, pain > 0))
    assert abs(fit.effect.est - truth) < 3 * fit.effect.se
    with pytest.raises(OverlapError, match=r"by 0 of 1,500 subjects .*0 through time 2"):
        gformula(*ARGUMENTS, data=data, regimes={"stop": [1, 0]}, allow_poor_overlap=True)
    options["regimes"] = {"while": lambda h: h["pain"] > 0}
    with pytest.raises(OverlapError, match=r"'while', 3\d% .* '0' at time 2"):
        gformula(*ARGUMENTS, data=data, **options)
    with pytest.warns(OverlapWarning, match="Poor overlap"):
        fit = gformula(*ARGUMENTS, data=data, allow_poor_overlap=True, **options)
    assert "Poor overlap" in str(fit)


def test_few_effective_followers_draw_a_warning():
    with pytest.warns(OverlapWarning, match="few effective subjects .*'never'"):
        quickly(gformula, cohort(300, times=4), regimes={"never": 0})


@pytest.mark.parametrize(
    ("regimes", "message"),
    [
        ([1, 0], "must be a dict"),
        ({}, "1 to 64 regimes"),
        ({1: 1, "1": 0}, "same name"),
        ({"r": 2}, "'2', which is not an arm"),
        ({"r": "drug"}, "not an arm"),
        ({"r": [1, 0, 1]}, "lists 3 treatments, but the data have 2"),
        ({"r": None}, "no treatment"),
        ({"r": {0: 0.5, 1: 0.6}}, "sum to 1.1"),
        ({"r": {1: 30}}, "number from 0 to 1"),
        ({"r": lambda h: h["age"] > 1}, "KeyError.*'pain_lag1'.*add it to `x`"),
        ({"r": lambda h: h["drug"]}, "KeyError"),
        ({"r": lambda h: expit(h["pain_lag1"])}, "time 1 gives no treatment .* 600 subjects"),
        ({"r": lambda h: np.ones(3)}, "shape"),
        ({"r": lambda h: (h["pain"] > 0).iloc[5:]}, "index"),
    ],
)
def test_a_faulty_regime_is_refused_by_name(regimes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        quickly(gformula, regimes=regimes)


def test_a_rule_for_one_subject_need_not_use_if():
    regimes = {
        "int": lambda h: int(h.sex == "F"),
        "dict": lambda h: {"F": 1, "M": 0}[h.sex],
        "text": lambda h: h.sex.startswith("F"),
        "column": lambda h: h["sex"] == "F",
    }
    assert (quickly(gformula, regimes=regimes).res["est"].iloc[-3:] == 0).all()


def test_true_is_the_treated_arm_also_when_that_is_zero():
    regimes = {"true": lambda h: h["pain"] > 0, "arm": lambda h: np.where(h["pain"] > 0, 0, 1)}
    assert quickly(gformula, regimes=regimes, treated=0).effect.est == 0


def test_a_rule_that_never_varies_draws_a_note():
    regimes = {"typo": lambda h: h["sex"] == "f", "women": lambda h: h["sex"] == "F", "never": 0}
    (note,) = (each for each in quickly(gformula, regimes=regimes).notes if "throughout" in each)
    assert "'typo' gives '0' to everyone" in note


def test_the_order_of_three_arms_does_not_matter_to_the_history():
    rng, n = np.random.default_rng(0), 600
    x, a = rng.normal(size=(n, 2)), rng.integers(3, size=(n, 2))
    y = (4 * (a == 1) + x).sum(axis=1) + rng.normal(size=n)
    long = x.ravel(), np.tile([1, 2], n), np.repeat(range(n), 2)
    keywords = parametric() | {"folds": np.arange(n) % 2, "calibrate": False}
    first, second = (
        gformula(y, labels[a].ravel(), *long, regimes={"best": labels[1]}, **keywords).res
        for labels in (np.array(list("abc")), np.array(list("bac")))
    )
    assert_frame_equal(first, second, rtol=1e-4)
