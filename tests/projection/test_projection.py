"""The projection of scores on a working model, against its definition and against refitting."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from npcausal import simultaneous_ci
from npcausal.data.sample import Units
from npcausal.inference.projection import project, refuse_lone_units

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["b0", "b1", "b2"]


def units_of(weights, clusters=None):
    return Units(pd.RangeIndex(len(weights)), weights / weights.mean(), clusters)


def problem(seed=0, n=40, regimes=2, repeats=1):
    rng = np.random.default_rng(seed)
    design = np.dstack([np.ones((n, regimes)), rng.normal(size=(n, regimes, 2))])
    scores = 0.3 + 0.1 * design[..., 1] ** 2 + 0.2 * rng.normal(size=(repeats, n, regimes))
    return scores, design, rng.uniform(0.5, 2, n), rng.uniform(0.5, 2, (n, regimes))


def values(coefficients):
    return np.array([row.est for row in coefficients.estimates.values()])


@pytest.mark.parametrize("link", ["identity", "log", "logit"])
def test_influence_is_the_derivative_under_a_wrong_model(link):
    scores, design, mass, known = problem()
    mass /= mass.sum()

    def fitted(mass):
        keywords = {"link": link, "weights": known, "jackknife": False}
        return project(scores, design, units_of(mass), NAMES, **keywords)

    influence = np.array([row.influence[0] for row in fitted(mass).estimates.values()])
    for row in range(5):
        up, down = (values(fitted(mass + t * (np.eye(40)[row] - mass))) for t in (1e-5, -1e-5))
        assert influence[:, row] == pytest.approx((up - down) / 2e-5, rel=1e-4, abs=1e-6)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([1, 5]), st.sampled_from([1, 3]))
def test_jackknife_agrees_with_deleting_each_unit(seed, size, regimes):
    scores, design, mass, known = problem(seed, 100, regimes)
    codes = np.arange(100) // size
    units = units_of(mass, codes if size > 1 else None)
    fit = project(scores, design, units, NAMES, weights=known)
    deleted = np.array(
        [
            values(project(scores[:, k], design[k], units_of(mass[k]), NAMES, weights=known[k]))
            for k in (codes != unit for unit in np.unique(codes)[:: 1 if size > 1 else 20])
        ]
    )
    shares = np.bincount(codes, mass) / mass.sum()
    for row, moved in zip(fit.estimates.values(), (values(fit) - deleted).T, strict=True):
        effects = np.bincount(codes, row.influence[0] * mass / mass.sum()) / (1 - shares)
        assert effects[:: 1 if size > 1 else 20] == pytest.approx(moved, abs=0.05 * row.se)


def test_a_small_group_gets_its_own_degrees_of_freedom():
    scores = np.random.default_rng(0).normal(size=(1, 3000, 1))
    design = np.eye(2)[(np.arange(3000) < 6) * 1][:, None]
    small = project(scores, design, units_of(np.ones(3000)), ["large", "small"]).estimates["small"]
    assert small.df == pytest.approx(5) == pickle.loads(pickle.dumps(2 * small)).df
    assert small.se == pytest.approx(stats.sem(scores[0, :6, 0]) * np.sqrt(6 / 5), rel=1e-3)


@pytest.mark.parametrize("link", ["identity", "log"])
def test_predictions_agree_with_arithmetic_on_the_coefficients(link):
    scores, design, mass, _ = problem(n=200, repeats=3)
    units = units_of(mass, np.arange(200) // 4)
    fit = project(scores, design, units, NAMES, link=link, jackknife=False)
    points = design[:6, 0]
    rows = [sum(b * e for b, e in zip(p, fit.estimates.values(), strict=True)) for p in points]
    back = np.exp if link == "log" else np.asarray
    limits = ["ci_ll", "ci_ul"]
    pointwise, uniform = (fit.predict(points, 0.9, both)[limits] for both in (False, True))
    assert pointwise.to_numpy() == pytest.approx(back([row.ci(0.9) for row in rows]))
    assert uniform.to_numpy() == pytest.approx(
        back(simultaneous_ci(rows, 0.9)[limits]), rel=5e-3, abs=2e-3
    )


def test_a_band_over_scattered_points_is_scheffes():
    scores, design, mass, _ = problem(n=3000, regimes=1)
    fit = project(scores, design, units_of(mass), NAMES)
    points = np.random.default_rng(0).normal(size=(5000, 3))
    level = fit.predict(points, 0.95, True).attrs["pointwise_level"]
    assert stats.norm.ppf((1 + level) / 2) == pytest.approx(stats.chi.ppf(0.95, 3), rel=0.01)


def test_corrections_act_as_a_change_of_the_scores():
    scores, design, mass, _ = problem(regimes=1)
    moved = project(scores**2, design, units_of(mass), NAMES)
    added = (scores**2 - scores) * design[:, 0]
    corrected = project(scores, design, units_of(mass), NAMES, corrections=added)
    for name, row in moved.estimates.items():
        assert (row.est, row.se) == pytest.approx(
            (corrected.estimates[name].est, corrected.estimates[name].se)
        )


@pytest.mark.parametrize(("link", "mean"), [("log", -0.2), ("logit", 1.2), ("log", -5)])
def test_a_mean_outside_the_links_range_is_refused(link, mean):
    group = np.arange(40) < 10
    scores = np.where(group, mean, 0.5)[None, :, None]
    with pytest.raises(ValueError, match="coefficients are infinite"):
        project(scores, np.eye(2)[group * 1][:, None], units_of(np.ones(40)), "ab", link=link)


def test_a_term_that_rests_on_one_cluster_is_refused():
    design = np.column_stack([np.ones(40), np.arange(40) < 4])[:, None]
    refuse_lone_units(design, units_of(np.ones(40)), "ab")
    with pytest.raises(ValueError, match="'b' rests on a single cluster"):
        refuse_lone_units(design, units_of(np.ones(40), np.arange(40) // 4), "ab")
