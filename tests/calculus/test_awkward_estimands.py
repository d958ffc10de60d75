"""Estimands that need overlap in some rows only, divide by fits, or meet gaps inside products."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor
from studies import TEXTBOOK, parametric

from npcausal import OverlapError
from npcausal.calculus import E, NotDifferentiableError, col, density, estimate, influence_function

pytestmark = pytest.mark.filterwarnings("error")

y, a, x = col("y"), col("a"), col("x")
PI = E(a, "x")


def mu(arm, target=y):
    return E(target, "x", where=a == arm)


TAU = mu(1) - mu(0)


def draw(chance=lambda x: expit(x / 2), n=1500):
    """The effect is 1 + x."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=n), "u": rng.random(n), "site": np.arange(n) % 40})
    data["a"] = rng.binomial(1, chance(data["x"]))
    return data.assign(y=data["a"] * (1 + data["x"]) + rng.normal(size=n))


def in_the_middle(x):
    return np.select([x < -0.5, x > 0.5], [0, 1], 0.5)


def incremental(delta):
    return E(mu(0) + delta * PI / (delta * PI + 1 - PI) * TAU)


@pytest.mark.parametrize(
    ("estimand", "truth"),
    [
        (E(TAU, where=(x > -0.5) & (x < 0.5)), 1),
        (E(PI * (1 - PI) * TAU) / E(PI * (1 - PI)), 1),
        (E((x > 0) * mu(1) + (1 - (x > 0)) * mu(0)), 0.5 + 0.3989),
        (incremental(2), 0.3829 * 2 / 3 + 0.3085 + 0.3521),
    ],
    ids=["subgroup", "overlap weights", "regime", "incremental"],
)
def test_overlap_is_needed_only_where_the_estimand_divides(estimand, truth):
    found = estimate(estimand, draw(in_the_middle)).effect
    assert abs(found.est - truth) < 3 * found.se < 0.4


def test_a_division_that_cancels_survives_probabilities_of_zero():
    data = draw(in_the_middle).assign(x=lambda frame: in_the_middle(frame["x"]))
    fit = estimate(incremental(2), data, sl_lib=[DecisionTreeRegressor()], nsplits=1, **TEXTBOOK)
    pi = data.groupby("x")["a"].transform("mean")
    weights = (1 + data["a"]) / (1 + pi)
    assert fit.effect.est == pytest.approx((weights * data["y"]).mean())


def test_a_later_treatment_needs_overlap_only_in_the_histories_that_are_followed():
    data = draw().assign(b=lambda frame: frame["a"] * (frame["u"] < 0.7))
    found = estimate(E(mu(1, E(y, ["x", "a"], where=col("b") == 1))), data).effect
    assert abs(found.est - 1) < 3 * found.se < 0.3


@pytest.mark.parametrize(
    "estimand", [E(TAU, where=x < -2), {"few": E(TAU, where=x < -2), "all": E(TAU)}]
)
def test_a_small_subgroup_without_overlap_is_refused(estimand):
    with pytest.raises(OverlapError, match="100%"):
        estimate(estimand, draw(lambda x: (x > -2) / 2), **parametric())


WEIGHTED = a * y / PI, (1 - a) * y / (1 - PI)


@pytest.mark.parametrize("term", WEIGHTED, ids=["treated", "control"])
def test_inverse_weights_are_checked_for_overlap(term):
    with pytest.raises(OverlapError):
        estimate(E(term), draw(in_the_middle))


def test_inverse_weighting_gets_the_estimator_of_the_g_formula():
    options = {"data": draw(), **parametric(), **TEXTBOOK}
    weighted = estimate(E(WEIGHTED[0] - WEIGHTED[1]), **options)
    assert weighted.res.to_numpy() == pytest.approx(estimate(E(TAU), **options).res.to_numpy())


def test_division_by_a_fit_is_refused_only_where_it_passes_through_zero():
    with pytest.raises(ValueError, match="divides by mu_1 - mu_0, whose fitted values pass"):
        estimate(E(1 / TAU), draw(), **parametric())
    found = estimate(E((1 + x) / TAU, where=x > 0), draw(), **parametric()).effect
    assert abs(found.est - 1) < 3 * found.se < 0.3


@pytest.mark.parametrize(
    ("estimand", "reason"),
    [
        (E(np.sqrt(TAU**2)), "threshold"),
        (E((4 * TAU**4) ** 0.25), "threshold"),
        (E(1 / density("x")), "support"),
        (E(1 / density("y", given="x")), "support"),
    ],
)
def test_disguised_irregular_estimands_are_refused(estimand, reason):
    with pytest.raises(NotDifferentiableError, match=reason):
        estimate(estimand, draw(n=300))


@pytest.mark.parametrize("seen", [(0, 1), (0.3, 0.9)])
def test_gaps_may_depend_on_the_other_columns_of_a_product(seen):
    data = draw()
    gaps = data.assign(y=data["y"].where(data["u"] < np.take(seen, data["a"])))
    found = estimate(E(E(a * y, "x")), gaps, missing="mar").effect
    assert abs(found.est - (data["a"] * data["y"]).mean()) < found.se < 0.06


@pytest.mark.parametrize("n_treated", [0, 2])
def test_an_arm_may_have_few_gaps_or_none(n_treated):
    data = draw()
    gaps = data["a"].eq(0) & (data["u"] < 0.3) | data["a"].eq(1) & (data["a"].cumsum() <= n_treated)
    found = estimate(E(TAU), data.assign(y=data["y"].mask(gaps)), missing="mar").effect
    assert abs(found.est - 1) < 3 * found.se < 0.25


def test_an_event_that_always_holds_changes_nothing():
    data = draw(n=300)
    found = estimate(E(E(y, "x", where=y.observed)), data).effect
    assert found.est == pytest.approx(data["y"].mean())


def test_every_spelling_of_an_event_shares_its_models():
    data = draw(n=300)
    worded = data.assign(a=data["a"].map({0: "No", 1: "Yes"}))
    spelt = E(E(y * (a == "yes"), "x", a == "Yes") - E(y, "x", a != 1) + mu("no") - mu(0))
    found, expected = estimate(spelt, worded), estimate(E(TAU), data)
    assert found.nuis.shape == expected.nuis.shape
    assert found.effect.est == pytest.approx(expected.effect.est)


def test_clusters_of_independent_rows_do_not_inflate_the_allowance():
    variance = E(TAU**2) - E(TAU) ** 2
    plain, clustered = (estimate(variance, draw(), clusters=c).effect for c in (None, "site"))
    assert clustered.se == pytest.approx(plain.se, rel=0.3)


def test_a_conjunction_inside_an_alternative_is_bracketed():
    estimand = E(y, where=~((a == 1) & (x > 0) | (y > 2)))
    printed = str(influence_function(estimand))
    assert printed.count("not ((a = 1, x > 0) or y > 2)") == printed.count("not") > 1
