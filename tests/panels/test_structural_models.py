"""`msm` and `snm`: known truths, what `v` may say, and the models that are refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels.cohort import ARGUMENTS, cohort, mean_under, quickly
from scipy.special import expit, logit
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import DecisionTreeClassifier
from studies import TEXTBOOK, X, parametric, study

from npcausal import OverlapError, ato, gformula, msm, snm

pytestmark = pytest.mark.filterwarnings("error")
# By time, the intercepts; the first dose also works through the later pain. Then the slope.
BLIPS, BY_TIME = [2, 1, 0.5], "~ 0 + C(visit) + pain"


def assert_covers(fit, truth, largest_se):
    assert np.all(np.abs(fit.res["est"] - truth) < 3 * fit.res["se"])
    assert fit.res["se"].max() < largest_se


def test_msm_recovers_a_model_with_feedback_dropout_and_a_baseline_modifier():
    v = "~ drug_t1 * drug_t2 + pain + pain:drug_t1 + pain:drug_t2"
    fit = msm(*ARGUMENTS, data=cohort(3000, dropout=True), v=v, missing="mar", nsplits=2)
    truth = {"Intercept": 0, "drug_t1": 2, "drug_t2": 1, "pain": -0.5, "drug_t1:drug_t2": -0.5}
    truth |= {"pain:drug_t1": 0.5, "pain:drug_t2": 0.25}
    assert_covers(fit, fit.res.index.map(truth), 0.2)
    assert fit.effect.label == "drug_t1"
    predicted = fit.predict({"drug_t1": 1, "drug_t2": [0, 1], "pain": 0})
    assert np.all(np.abs(predicted["est"] - [2, 2.5]) < 3 * predicted["se"])
    assert "values of 'pain' at time 1" in " ".join(fit.notes)


def test_msm_of_dynamic_regimes_uses_their_keys():
    cuts = [-1, 0, 0.5]
    regimes = {cut: lambda h, cut=cut: h["pain"] > cut for cut in cuts}
    means = [mean_under(lambda pain, drug, cut=cut: pain > cut) for cut in cuts]
    assert_covers(
        quickly(msm, cohort(2000), regimes=regimes), np.polyfit(cuts, means, 1)[::-1], 0.1
    )


@pytest.mark.parametrize(
    ("link", "scale"), [("identity", float), ("log", np.log), ("logit", logit)]
)
def test_a_saturated_msm_is_the_g_formula_on_the_scale_of_its_link(link, scale):
    data, regimes = cohort().eval("y = y > 0.5"), {"always": 1, "never": 0}
    means = quickly(gformula, data, regimes=regimes)
    fit = quickly(msm, data, regimes=regimes, v="drug", link=link)
    always, never = (scale(means[f"E{{Y({name})}}"].est) for name in regimes)
    assert list(fit.res["est"]) == pytest.approx([never, always - never])
    assert fit.predict([1, 0])["se"].to_numpy() == pytest.approx(means.res["se"].iloc[:2])
    assert fit.means.res.equals(means.res.iloc[:2])


def test_msm_weighs_the_observed_sequences_and_counts_text_labels():
    data = cohort(decide=lambda pain, drug: np.maximum(drug, expit(pain - 0.5)))
    fit = quickly(msm, data.replace({"drug": {0: "placebo", 1: "active"}}))
    counts = data.groupby("id")["drug"].sum().value_counts(normalize=True).sort_index()
    weights = fit.diagnostics.support["weight"]
    assert list(weights.index) == ["placebo,placebo", "placebo,active", "active,active"]
    assert list(weights) == pytest.approx(list(counts))
    line = np.polyfit([0, 1, 2], fit.means.res["est"], 1, w=np.sqrt(weights))
    assert fit.res["est"].to_dict() == pytest.approx({"Intercept": line[1], "drug_total": line[0]})


def test_snm_recovers_the_blips_with_feedback_and_dropout():
    fit = snm(*ARGUMENTS, data=cohort(3000, dropout=True), v=BY_TIME, missing="mar", nsplits=2)
    assert_covers(fit, BLIPS, 0.07)
    predicted = fit.predict({"visit": [1, 2], "pain": 2})
    assert np.all(np.abs(predicted["est"] - [3, 2]) < 3 * predicted["se"])
    assert "3,000 subjects, 2 times" in str(fit) and "pain" in str(fit.diagnostics)


def test_snm_correction_removes_the_bias_of_two_wrong_models():
    wrong = {"outcome_learner": DummyRegressor(), "treatment_learner": DummyClassifier()}
    data = cohort(3000, dropout=True)
    options = {"v": BY_TIME, "missing": "mar", "missingness_learner": DummyClassifier(), **wrong}
    plain, corrected = (
        np.abs(quickly(snm, data, calibrate=calibrate, **options).res["est"] - BLIPS).max()
        for calibrate in (False, True)
    )
    assert corrected < plain / 3


def test_snm_at_one_time_is_close_to_the_overlap_weighted_effect():
    options = {"data": study(2000), "folds": "fold", **parametric(), **TEXTBOOK}
    ours, theirs = (function("y", "a", X, **options).effect for function in (snm, ato))
    assert abs(ours.est - theirs.est) < 0.05 * theirs.se
    assert ours.se == pytest.approx(theirs.se, rel=0.01)


@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(st.floats(-1e5, 1e5), st.floats(1e-3, 1e3))
def test_snm_follows_the_units_of_a_modifier(shift, scale):
    plain = quickly(snm, v="pain").predict([-1, 1])
    moved = quickly(snm, v=f"~ I({scale} * (pain + {shift}))").predict([-1, 1])
    assert moved.to_numpy() == pytest.approx(plain.to_numpy(), rel=1e-5)


def test_snm_refuses_a_treatment_that_the_history_decides():
    data, tree = cohort(decide=lambda pain, drug: pain > 0), DecisionTreeClassifier(max_depth=1)
    with pytest.raises(OverlapError, match="all but decides"):
        quickly(snm, data, treatment_learner=tree)


def test_snm_refuses_an_arm_whose_subjects_all_leave():
    data = cohort()
    data = data[data.groupby("id")["drug"].shift() != 1]
    with pytest.raises(OverlapError, match=r"Time 1: .* with an observed outcome"):
        quickly(snm, data, missing="mar")


NEVER_STOPS = cohort(decide=lambda pain, drug: np.maximum(drug, 0.4))
NO_TREATED_MEN = cohort().eval("drug = drug * (sex == 'F')")


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (msm, {"v": "~ drug"}, "can use only 'drug_total', 'drug_t1'"),
        (msm, {"v": "~ sex"}, "does not tell the regimes"),
        (msm, {"regimes": {"early": [1, 0], "late": [0, 1]}}, "does not tell the regimes"),
        (msm, {"v": np.ones(600)}, "not values"),
        (msm, {"v": "drug_total", "regimes": {"a": 0.5, "b": 0}}, "only by `regime`"),
        (msm, {"v": "~ drug_total * sex", "data": NO_TREATED_MEN}, "no row among those who follow"),
        (msm, {"link": "probit"}, "must be one of"),
        (msm, {"link": "logit"}, "outcome from 0 to 1"),
        (msm, {"regime_weights": {"a": 1}}, "Pass regimes too"),
        (msm, {"regimes": {"a": 1, "b": 0}, "regime_weights": {"a": 1}}, "weight for each"),
        (msm, {"regimes": {"a": 1, "b": 0}, "regime_weights": {"a": 1, "b": -1}}, "positive"),
        (msm, {"data": cohort(100, times=12)}, "use snm or ipsi"),
        (snm, {"v": "~ age"}, "must also be in `x`"),
        (snm, {"v": "pain_lag1"}, "no value at the first time"),
        (snm, {"v": "drug_lag1", "data": NEVER_STOPS}, "'drug_lag1' rests on no row of arm '0'"),
        (snm, {"data": cohort().eval("drug = visit")}, "nothing to compare"),
        (snm, {"data": cohort().eval("drug = drug + visit")}, "exactly two arms"),
        (snm, {"clip": 0.1}, "never divides"),
    ],
)
def test_refusals(function, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        quickly(function, **keywords)


def test_names_from_the_data_are_never_run_as_formulas(capsys):
    code, data = "print('ran')", cohort()
    for function in (msm, snm):
        with pytest.raises(ValueError, match="must also be in `x`"):
            quickly(function, data.assign(**{code: data["pain"]}), v=code)
    name = f"pain` + {code} + `drug"
    keywords = parametric() | {"nsplits": 2, "calibrate": False}
    plain, odd = (
        msm("y", a, "pain", "visit", "id", data=data.rename(columns={"drug": a}), **keywords)
        for a in ("drug", name)
    )
    assert odd[f"{name}_total"].est == plain["drug_total"].est
    assert not capsys.readouterr().out
