"""Instruments as they come: tied, one-sided, reversed, perfect and weak."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import isotonic_regression
from studies import TEXTBOOK, X, logistic, parametric, study

from npcausal import ate, ivlate
from npcausal.influence.ivlate import monotone, top_share

pytestmark = pytest.mark.filterwarnings("error")


def fit(data, **options):
    return ivlate("y", "a", "z", X, data=data, **parametric(instrument=True), **options)


def printed(result):
    return " ".join(str(result).split())


def test_sharpness_with_ties_finds_the_truth():
    rng = np.random.default_rng(0)
    x, z, u = rng.integers(2, size=20_000), rng.integers(2, size=20_000), rng.random(20_000)
    a = u < 0.05 + z * np.where(x, 0.8, 0.1)
    result = ivlate(a + u + rng.normal(size=20_000), a, z, x, sl_lib="SL.glm")
    # The 45% who comply are best sought among those with x = 1, of whom 80% do.
    sharpness, truth = result["Sharpness"], (0.45 * 0.8 - 0.45**2) / (0.45 * 0.55)
    assert sharpness.se < 0.015
    assert sharpness.est == pytest.approx(truth, abs=3 * sharpness.se)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("level", [0, 1])
def test_one_sided_noncompliance_is_found_and_not_modelled(level, missing):
    data = study(1500, instrument=True, missing=missing)
    taken = data["a"].where(data["z"] != level, level)
    data = data.assign(a=taken, y=data["y"] + 2 * (taken - data["a"]))
    result = fit(data, missing="mar" if missing else "raise")
    assert result.nuis[f"lam_{level}"].to_numpy() == pytest.approx(level, abs=1e-12)
    assert f"one-sided: everyone with instrument '{level}' is in arm '{level}'" in printed(result)
    assert result.effect.est == pytest.approx(2, abs=3 * result.effect.se)
    assert result.effect.se < 0.15


def test_reversed_instrument_only_negates_the_strength():
    data = study(600, instrument=True)
    forward, backward = fit(data), fit(data.assign(z=1 - data["z"]))
    assert list(backward.res["est"] * [1, -1, 1]) == pytest.approx(list(forward.res["est"]))
    assert list(backward.res["se"]) == pytest.approx(list(forward.res["se"]))
    assert list(backward.robust_ci) == pytest.approx(list(forward.robust_ci))
    assert "discourages" in printed(backward)
    assert "discourages" not in printed(forward)


@pytest.mark.parametrize("seed", range(3))
def test_perfect_compliance_gives_the_average_effect(seed):
    data = study(seed=seed).eval("z = a")
    late = fit(data, weights="w", **TEXTBOOK)
    average = ate("y", "a", X, data=data, weights="w", **parametric(), **TEXTBOOK).effect
    assert (late.effect.est, late.effect.se) == pytest.approx((average.est, average.se))
    assert np.isnan(late["Sharpness"].est)
    assert "Compliance is perfect" in printed(late)


def test_weak_instrument_prints_an_unbounded_set():
    strong = study(2000, instrument=True)
    weak = fit(strong.assign(z=np.random.default_rng(1).permutation(strong["z"])))
    assert not weak.robust_ci.bounded
    assert "too weak" in printed(weak)
    assert "too weak" not in printed(fit(strong))


def test_robust_set_ends_where_the_instrument_just_moves_the_adjusted_outcome():
    data = study(instrument=True)
    learners = parametric() | {"instrument_learner": logistic()}
    learners["treatment_learner"] = learners["outcome_learner"]
    shared = {"folds": "fold", **TEXTBOOK}
    result = ivlate("y", "a", "z", X, data=data, project01=False, **learners, **shared)
    for end in result.robust_ci:
        adjusted = data.assign(y=data["y"] - end * data["a"])
        moved = ate("y", "z", X, data=adjusted, **parametric(), **shared)
        assert moved.effect.pval == pytest.approx(0.05)


def test_without_covariates_is_the_wald_ratio():
    data = study(instrument=True)
    change = data.groupby("z").mean().diff().loc[1]
    result = ivlate("y", "a", "z", data=data)
    assert result.effect.est == pytest.approx(change["y"] / change["a"], rel=1e-12)
    assert "true sharpness is zero" in printed(result)


def test_refuses_no_instrument_and_a_projection_that_is_not_a_flag():
    with pytest.raises(TypeError, match="needs an instrument"):
        ivlate("y", "a", None, X, data=study())
    with pytest.raises(ValueError, match="project01 must be True or False"):
        fit(study(instrument=True), project01="False")


@given(st.tuples(st.floats(-1, 2), st.floats(-1, 2)), st.sampled_from([1, -1]))
def test_projection_is_bounded_isotonic_regression(pair, direction):
    expected = isotonic_regression(np.array(pair), y_min=0, y_max=1, increasing=direction == 1)
    assert monotone(np.array([pair]), direction)[0] == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 4), st.floats(0.1, 10)), min_size=1), st.floats(0, 1))
def test_top_share_takes_exactly_that_share_from_the_top(rows, share):
    gamma, weights = np.array(rows).T
    h, q = top_share(gamma, share, weights)
    assert np.average(h, weights=weights) == pytest.approx(share, abs=1e-9)
    assert np.all((h > -1e-9) & (h < 1 + 1e-9))
    assert np.all(h[gamma > q] == 1)
    assert np.all(h[gamma < q] == 0)
