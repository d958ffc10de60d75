import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from sklearn.linear_model import LinearRegression
from studies import X, parametric, study

from npcausal import atc, ate, ate_bounds, ato, att, entropy

pytestmark = pytest.mark.filterwarnings("error")
CONTRAST = "E{Y(1)-Y(0)}"


@pytest.fixture(scope="module")
def two_arms():
    return ate("y", "a", X, data=study(), **parametric())


@pytest.fixture(scope="module")
def three_arms():
    design = {"weights": "w", "clusters": "site", "repeats": 2}
    return ate("y", "a", X, data=study(n_arms=3), **design, **parametric())


def test_two_arms_move_by_gamma_and_keep_their_influence_values(two_arms):
    effect, fit = two_arms.effect, ate_bounds(two_arms, [3, 0])
    one_sided = 3 + norm.ppf(0.95) * effect.se
    assert fit.res.to_numpy() == pytest.approx(
        np.array(
            [
                [0, effect.est, effect.est, *effect.ci()],
                [3, *(effect.est + np.array([-3, 3, -one_sided, one_sided]))],
            ]
        )
    )
    assert fit.effect.upper.influence == pytest.approx(effect.influence)
    assert fit.plugin[f"{CONTRAST} ub"] == pytest.approx(effect.plugin + 3)


def test_the_upper_bound_is_the_truth_when_confounding_is_at_its_worst():
    rng, n, gamma = np.random.default_rng(0), 20_000, 0.8
    x, a = rng.normal(size=n), rng.choice(3, n, p=[0.2, 0.5, 0.3])
    potential = np.array([x - gamma * (a != 0), x, x + 1 + gamma * (a != 2)])
    y = potential[a, np.arange(n)] + 0.3 * rng.normal(size=n)
    effect = ate_bounds(
        y, a, x, gamma, ps=np.tile([0.2, 0.5, 0.3], (n, 1)), outcome_learner=LinearRegression()
    ).effect
    assert effect.ub == pytest.approx(1 + gamma * (0.8 + 0.7), abs=3 * effect.upper.se)
    assert effect.upper.se < 0.01


def test_a_finished_fit_gives_the_same_and_fits_nothing(two_arms, monkeypatch):
    direct = ate_bounds("y", "a", X, [0.1, 0.5], data=study(), ci_level=0.9, **parametric())
    monkeypatch.setattr(LinearRegression, "fit", None)
    assert_frame_equal(ate_bounds(two_arms, gamma=[0.1, 0.5], ci_level=0.9).res, direct.res)
    assert_frame_equal(ate_bounds(direct, 1).nuis, two_arms.nuis)
    assert two_arms.ci_level == 0.95


@pytest.mark.parametrize("reference", [0, 2])
def test_breakdown_is_where_zero_is_reached(reference):
    options = {"data": study(n_arms=3), "reference": reference, "clusters": "site"}
    fit = ate_bounds("y", "a", X, 0, **options, **parametric())
    assert len(fit.breakdown) == 3
    for name, (estimate, interval) in fit.breakdown.iterrows():
        at_estimate = fit.bounds(estimate, name)
        assert min(abs(at_estimate.lb), abs(at_estimate.ub)) < 1e-9
        assert np.abs(fit.bounds(interval, name).ci()).min() < 1e-9
        assert 0 < interval < estimate


def test_an_interval_that_holds_zero_breaks_at_once():
    fit = ate_bounds("x3", "a", ["x1"], 0.1, data=study(), **parametric())
    assert fit.ate.effect.pval > 0.05
    assert fit.breakdown.loc[CONTRAST].tolist() == [pytest.approx(abs(fit.ate.effect.est)), 0]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(0, 20), st.floats(1e-3, 20))
def test_more_confounding_nests_the_bounds(three_arms, gamma, more):
    res = ate_bounds(three_arms, [gamma, gamma + more]).res
    inner, outer = res.iloc[::2], res.iloc[1::2]
    assert (
        np.diff([outer.ci_ll, outer.lb, inner.lb, inner.ub, outer.ub, outer.ci_ul], axis=0) >= 0
    ).all()


def test_risks_stay_possible():
    data = study()
    fit = ate_bounds(data["y"] > 1, data["a"], data[X], 5, method="tmle")
    assert fit.res.iloc[0].tolist() == [5, -1, 1, -1, 1]
    assert fit.bounds(5, "E{Y(0)}").ci() == (0, 1)


@pytest.mark.parametrize("function", [att, atc, ato])
def test_other_effects_are_refused(function):
    with pytest.raises(TypeError, match="only from the whole result of ate"):
        ate_bounds(function("y", "a", X, data=study(), **parametric()), 1)


def test_calls_that_make_no_sense_are_refused(two_arms):
    for other in (two_arms.effect, entropy(study()["a"])):
        with pytest.raises(TypeError, match="only from the whole result of ate"):
            ate_bounds(other, 1)
    with pytest.raises(TypeError, match="method, nsplits would go unused"):
        ate_bounds(two_arms, 1, nsplits=2, method="tmle")
    with pytest.raises(TypeError, match="has its data already"):
        ate_bounds(two_arms, 1, gamma=2)
    for gamma in (None, -1, np.inf, [], "large", True, [[1]], np.arange(1001)):
        with pytest.raises(ValueError, match="gamma must be"):
            ate_bounds("y", "a", X, gamma, data=study())


def test_labels_stay_text_in_print_and_plot():
    data = study().assign(a=lambda frame: frame["a"].map({0: "$a^$", 1: "<b>"}))
    fit = ate_bounds("y", "a", X, np.linspace(0, 3, 50), data=data, **parametric())
    assert "12 of 50" in str(fit) and "<b>" not in fit._repr_html_()
    ax = Figure().subplots()
    assert fit.plot(ax) is ax
    ax.figure.draw_without_rendering()
    marks = [line.get_xdata()[0] for line in ax.lines[1:]]
    assert marks == pytest.approx(fit.breakdown.iloc[0].tolist())
