"""What `estimate` fits, what it makes of real data, and what it refuses."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from studies import TEXTBOOK, X, logistic, parametric, study

from npcausal import OverlapError
from npcausal.calculus import E, NotDifferentiableError, col, density, estimate, exp, log

pytestmark = pytest.mark.filterwarnings("error")

y, a = col("y"), col("a")


def mu(arm, given=X):
    return E(y, given, where=a == arm)


TAU = mu(1) - mu(0)
VARIANCE = E(TAU**2) - E(TAU) ** 2
DIRECT = E(E(mu(1), "x1", where=a == 0) - mu(0, "x1"))


class Counting(LinearRegression):
    fits = Counter()  # noqa: RUF012

    def fit(self, x, target, sample_weight=None):
        Counting.fits[x.shape[1]] += 1
        return super().fit(x, target, sample_weight)


class NeverFitted(LinearRegression):
    def fit(self, x, target, sample_weight=None):
        raise AssertionError("The refusal should have come first.")


def test_each_distinct_nuisance_is_fitted_once_in_each_fold():
    Counting.fits.clear()
    reordered = E(y, X[::-1], where=a == 1)
    estimands = {"variance": VARIANCE, "direct": DIRECT, "share": E(reordered * E(a, X))}
    estimate(estimands, study(), nsplits=3, sl_lib=[Counting()])
    # On X: μ₀, μ₁ and π. On x1: the nested mean, μ₀ and π.
    assert Counting.fits == {3: 3 * 3, 1: 3 * 3}


def test_a_nested_target_never_holds_a_fit_that_saw_the_fold():
    data, options = study(), {"folds": "fold", **parametric(), **TEXTBOOK}
    changed = data.assign(y=data["y"] + 5 * (data["fold"] == 0))
    before, after = (estimate(DIRECT, each, **options).nuis for each in (data, changed))
    moved = (before - after).abs().max(axis=1).groupby(data["fold"]).max()
    assert moved[0] < 1e-12 < 1 < moved[1]


def test_plain_means_have_their_closed_forms():
    data = study()
    centred = data["y"] - data["y"].mean()
    fit = estimate(
        {"variance": E((y - E(y)) ** 2), "treated": E(y, where=a == 1), "log": log(E(exp(y)))}, data
    )
    assert fit["variance"].est == pytest.approx(data["y"].var(ddof=0))
    assert fit["variance"].se == pytest.approx((centred**2).sem())
    assert fit["treated"].est == pytest.approx(data["y"][data["a"] == 1].mean())
    assert fit["log"].se == pytest.approx(np.exp(data["y"]).sem() / np.exp(data["y"]).mean())


@pytest.mark.parametrize(
    ("estimand", "truth"),
    [
        (E(density("x1") ** 2), 1 / (2 * np.pi * np.sqrt(3))),
        (E(col("x1") ** 2 * density("x1")), 1 / (4 * np.sqrt(np.pi))),
        (E(density("x2", given="x1")), 1 / (2 * np.sqrt(np.pi))),
        (E(log(density(["a", "x3"]))), -stats.norm.entropy() - stats.bernoulli(0.43).entropy()),
    ],
)
def test_density_functionals_find_their_truths(estimand, truth):
    found = estimate(estimand, study(2000)).effect
    assert abs(found.est - truth) < 3 * found.se < 0.25 * abs(truth)


def test_a_wrong_nested_regression_is_repaired_by_the_probabilities():
    learners = {"outcome_learner": DummyRegressor(), "treatment_learner": logistic()}
    found = estimate(DIRECT, study(6000), calibrate=False, **learners).effect
    assert abs(found.est - 2) < 3 * found.se < abs(found.plugin - 2)


@pytest.mark.parametrize("options", [{}, parametric() | TEXTBOOK], ids=["default", "textbook"])
def test_a_vanishing_influence_function_gets_a_conservative_interval(options):
    fits = [estimate(VARIANCE, study(400, seed=seed), **options) for seed in range(8)]
    assert all(abs(fit.effect.est) < 1.96 * fit.effect.se for fit in fits)
    assert any("conservative" in str(fit) for fit in fits)


def test_a_square_at_zero_keeps_the_width_of_its_second_order_term():
    data = study().assign(y=lambda frame: frame["y"] - frame["y"].mean())
    fit = estimate(E(y) ** 2, data)
    assert fit.effect.se == pytest.approx(2 * np.sqrt(3) * data["y"].sem() ** 2)


def test_curved_estimands_follow_the_units_of_the_data():
    data = study()
    base, moved = (estimate(VARIANCE, d).effect for d in (data, data.assign(y=1e3 * data["y"] + 7)))
    assert [moved.est, moved.se] == pytest.approx([1e6 * base.est, 1e6 * base.se], rel=1e-5)


def test_threads_and_pickling_change_nothing():
    estimands = {"variance": VARIANCE, "direct": DIRECT}
    one = estimate(estimands, study(), n_jobs=1)
    many = pickle.loads(
        pickle.dumps(estimate(pickle.loads(pickle.dumps(estimands)), study(), n_jobs=3))
    )
    assert_frame_equal(one.res, many.res, check_exact=True)
    assert str(one.influence_function) == str(many.influence_function)


WORDS = {0: "No", 1: "Yes"}


@pytest.mark.parametrize(
    "retyped",
    [
        lambda d: d.assign(a=d["a"].astype(bool)),
        lambda d: d.assign(a=d["a"].map(WORDS), y=d["y"].map(repr)),
        lambda d: d.assign(a=d["a"].astype(str).astype("category")),
        lambda d: pd.concat([d, d.head(3) * np.nan], ignore_index=True),
        lambda d: pl.from_pandas(d),
        lambda d: d.to_dict("list"),
    ],
)
def test_data_as_typed_gives_the_same_result(retyped):
    estimand = E(a * TAU)
    expected = estimate(estimand, study(), **parametric()).res
    assert_frame_equal(estimate(estimand, retyped(study()), **parametric()).res, expected)


def test_text_labels_match_whatever_their_case():
    data = study()
    worded = data.assign(a=data["a"].map({0: "Placebo", 1: "Drug "}))
    found = estimate(E(mu("drug") - mu("Placebo")), worded, **parametric())
    assert found.effect.est == pytest.approx(estimate(E(TAU), data, **parametric()).effect.est)
    assert "mu_drug" in found.nuis


def test_missing_outcomes():
    data = study(2000, missing=True)
    with pytest.raises(ValueError, match=r"'y' is missing in \d+ rows"):
        estimate(E(TAU), data, outcome_learner=NeverFitted())
    dropped = estimate(E(TAU), data, missing="drop", **parametric())
    assert_frame_equal(dropped.res, estimate(E(TAU), data.dropna(), **parametric()).res)
    learners = {"outcome_learner": LinearRegression(), "missingness_learner": logistic()}
    spelt_out = estimate(E(E(y, X, where=y.observed)), data, **parametric())
    adjusted = estimate(E(E(y, X)), data, missing="mar", **learners)
    assert adjusted.effect.est == spelt_out.effect.est
    complete = study(2000)["y"].mean()
    assert abs(adjusted.effect.est - complete) < abs(data["y"].mean() - complete) / 2


def test_only_the_side_that_is_divided_by_needs_overlap():
    data = study(2000).assign(a=lambda frame: frame["a"] | (frame["x1"] > 0))
    assert np.isfinite(estimate(E(mu(1)), data).effect.se)
    with pytest.raises(OverlapError):
        estimate(E(mu(0)), data)


def test_a_later_event_needs_overlap_only_among_those_in_the_earlier_one():
    data = study(2000).assign(b=lambda frame: frame["a"] * (frame["w"] > 1))
    fit = estimate(E(E(y, X, where=(a == 1) & (col("b") == 1))), data)
    assert abs(fit.effect.est - 2) < 3 * fit.effect.se < 0.25
    assert fit.nuis["pi2_1"].mean() == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda: E(y, where=col("x1") == 0.5), "one value of a continuous"),
        (lambda: E(E(y, "x2", where=col("x1") == study()["x1"][0])), "one value of a continuous"),
        (lambda: E(y, given={"x1": 0.5}), "names, not values"),
        (lambda: E(y, "x1"), "function of 'x1'"),
        (lambda: density("y"), "function of 'y'"),
        (lambda: density("y")(0.0), "at one point"),
        (lambda: E(TAU * (TAU > 0)), "threshold"),
        (lambda: E(abs(TAU)), "threshold"),
        (lambda: E(np.maximum(mu(0), mu(1))), "threshold"),
        (lambda: E(y, where=E(a, X) > 0.1), "threshold"),
        (lambda: E(y > E(y)), "threshold"),
    ],
)
def test_what_is_not_differentiable_is_refused_with_the_reason(write, reason):
    with pytest.raises(NotDifferentiableError, match=reason):
        estimate(write(), study(), sl_lib=[NeverFitted()])


@pytest.mark.parametrize(
    ("write", "options", "cause"),
    [
        (lambda: E(mu(1, [*X, "a"])), {}, "`given` already holds 'a'"),
        (lambda: E(mu(7)), {}, "holds in 0 of 300 rows"),
        (lambda: E(mu("treated")), {}, "never 'treated'"),
        (lambda: E(col("Y")), {}, "Did you mean 'y'"),
        (lambda: E("y"), {}, r"write col\('y'\)"),
        (lambda: E(y, where=a), {}, "needs events"),
        (lambda: E(y, given=a == 1), {}, "goes in where"),
        (lambda: E(y, where=(a == 1) and (y > 0)), {}, "Join events with &"),
        (lambda: E(E(log(y), X)), {}, r"log\(y\) is infinite or undefined"),
        (lambda: E(y) - E(y), {}, "whatever the data"),
        (lambda: E(y) / 0, {}, "always zero"),
        (lambda: E(TAU), {"instrument_learner": logistic()}, "role='instrument'"),
        (lambda: DIRECT, {"ps": 0.5}, "needs 2 models"),
        (lambda: sum(E(E(y**k, "x1") ** 2) for k in range(1, 202)), {}, "limit is 200"),
    ],
)
def test_mistakes_are_named_before_any_fit(write, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        estimate(write(), study(), sl_lib=[NeverFitted()], **options)


@pytest.mark.parametrize(
    "estimand", [E(log(E(y, X))), log(-E(y**2)), E(E(log(E(y, X)), "x1") ** 2)]
)
def test_a_log_of_a_negative_fit_is_an_error_and_not_a_number(estimand):
    with pytest.raises(ValueError, match="undefined"):
        estimate(estimand, study())


def test_names_and_labels_stay_text():
    name, label = r"$\input{x}_%<b>", "a&b^"
    data = study().rename(columns={"y": name}).assign(a=lambda d: d["a"].map({0: "-", 1: label}))
    fit = estimate(E(E(col(name), "x1", where=a == label)), data)
    latex = fit.influence_function._repr_latex_()
    assert r"\mathrm{\$\backslash{}input\{x\}\_\%{<}b{>}}" in latex
    assert r"\mu_{\mathrm{a\&b{\wedge}}}" in latex
    assert latex.replace(r"\$", "").count("$") == 4
    assert f"`{name}`" in str(fit.influence_function)
    assert "<b>" not in fit._repr_html_()
