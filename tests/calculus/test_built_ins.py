"""Written in the calculus, the built-in estimands get the built-in estimators."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KernelDensity
from sklearn.tree import DecisionTreeRegressor
from studies import TEXTBOOK, X, parametric, study

import npcausal
from npcausal.calculus import E, col, density, estimate, log

pytestmark = pytest.mark.filterwarnings("error")

y, a, z = col("y"), col("a", role="treatment"), col("z", role="instrument")
ATE = E(E(y, X, where=a == 1) - E(y, X, where=a == 0))
ATT = E(y - E(y, X, where=a == 0), where=a == 1)
DESIGNS = [{}, parametric(), {"weights": "w", "clusters": "site", "repeats": 2}, {"ps": 0.4}]


def assert_same(derived, built_in, tolerance=1e-10):
    assert derived.est == pytest.approx(built_in.est, rel=tolerance)
    assert derived.se == pytest.approx(built_in.se, rel=tolerance)
    assert derived.df == pytest.approx(built_in.df)


@pytest.mark.parametrize("options", DESIGNS, ids=["default", "parametric", "survey", "trial"])
@pytest.mark.parametrize(("estimand", "function"), [(ATE, npcausal.ate), (ATT, npcausal.att)])
def test_treatment_effects(estimand, function, options):
    derived, built_in = (
        estimate(estimand, study(), **options),
        function("y", "a", X, data=study(), **options),
    )
    assert_same(derived.effect, built_in.effect)
    assert derived.effect.plugin == pytest.approx(built_in.effect.plugin)
    assert (derived.effect - built_in.effect).se < 1e-10
    pd.testing.assert_frame_equal(derived.nuis[["pi_0", "mu_0"]], built_in.nuis[["pi_0", "mu_0"]])


def test_three_arms():
    built_in = npcausal.ate("y", "a", X, data=study(n_arms=3))
    derived = estimate({arm: E(E(y, X, where=a == arm)) for arm in range(3)}, study(n_arms=3))
    for arm in derived:
        assert_same(derived[arm], built_in[f"E{{Y({arm})}}"])


@pytest.mark.parametrize(
    "options", [{}, parametric(instrument=True)], ids=["default", "parametric"]
)
def test_late(options):
    def effect_on(target):
        return E(E(target, X, where=z == 1) - E(target, X, where=z == 0))

    data = study(600, instrument=True)
    built_in = npcausal.ivlate("y", "a", "z", X, data=data, project01=False, **options)
    # The correction works in single precision, and the two group their scores differently.
    assert_same(
        estimate(effect_on(y) / effect_on(a), data, **options).effect, built_in.effect, 1e-6
    )


@pytest.mark.parametrize("learner", [None, LinearRegression()])
def test_expected_conditional_covariance(learner):
    options = {"data": study(), "folds": "fold", "calibrate": False}
    options |= {"outcome_learner": learner, "treatment_learner": learner}
    derived = estimate(E((a - E(a, X)) * (y - E(y, X))), **options)
    assert_same(
        derived.effect, npcausal.expected_conditional_covariance("y", "a", X, **options).effect
    )


@pytest.mark.parametrize("learner", [None, KernelDensity(bandwidth=0.7)])
def test_density_functionals(learner):
    options = {"data": study(1000), "density_learner": learner, "calibrate": False}
    squared = npcausal.integrated_density_squared("y", **options).effect
    derived = estimate({"squared": E(density("y")), "entropy": -E(log(density("y")))}, **options)
    assert derived["squared"].est == pytest.approx(squared.est, rel=1e-10)
    # The built-in one adds the Monte Carlo variance of its integral.
    assert derived["squared"].se == pytest.approx(squared.se, rel=1e-3)
    assert_same(derived["entropy"], npcausal.entropy("y", **options).effect)


def test_discrete_entropy():
    options = {"data": study(), "calibrate": False}
    derived = estimate(-E(log(density("site"))), **options)
    assert_same(derived.effect, npcausal.entropy("site", **options).effect)


def two_periods(n, seed=0):
    """Treatment moves the confounder of the next one. Treating twice gives a mean of 3."""
    rng = np.random.default_rng(seed)
    l1 = rng.normal(size=n)
    a1 = rng.binomial(1, expit(l1 / 2))
    l2 = a1 + l1 / 2 + rng.normal(size=n)
    a2 = rng.binomial(1, expit(l2 / 2 - a1 / 2))
    outcome = a1 + a2 + l2 + rng.normal(size=n)
    return pd.DataFrame({"l1": l1, "a1": a1, "l2": l2, "a2": a2, "y": outcome})


LATER = E(y, ["l1", "a1", "l2"], where=col("a2") == 1)
TREAT_TWICE = E(E(LATER, "l1", where=col("a1") == 1))


def test_two_period_g_formula():
    wide = two_periods(3000).assign(l1=lambda d: d["l1"] > 0, l2=lambda d: d["l2"] > 0.5)
    times = [wide.assign(t=t, a=wide[f"a{t}"], l=wide[f"l{t}"]) for t in (1, 2)]
    long = pd.concat(times).rename_axis("id").reset_index()
    # The built-in one regresses corrected values, whose correction a saturated fit averages away.
    options = {"sl_lib": [DecisionTreeRegressor()], "folds": "fold", **TEXTBOOK}
    wide["fold"], long["fold"] = wide.index % 3, long["id"] % 3
    built_in = npcausal.gformula(
        "y", "a", "l", "t", "id", data=long, regimes={"twice": 1}, **options
    )
    assert_same(estimate(TREAT_TWICE, wide, **options).effect, built_in.effect)


@pytest.mark.parametrize("joint", [False, True])
def test_two_period_g_formula_finds_the_truth_under_feedback(joint):
    both = E(y, ["l1", "l2"], where=(col("a2") == 1) & (col("a1") == 1))
    estimand = E(E(both, "l1", where=col("a1") == 1)) if joint else TREAT_TWICE
    fit = estimate(estimand, two_periods(3000))
    assert abs(fit.effect.est - 3) < 3 * fit.effect.se < 0.2
    assert len(fit.influence_function.nuisances) == 4
