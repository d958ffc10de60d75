"""The learners' numerical parts, against brute force."""

import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npcausal.learners.knots import Knots
from npcausal.learners.smooth_features import Nystroem, Waves
from npcausal.learners.spline_search import SplineSearch
from npcausal.learners.stacking import contenders, indispensable, stack_weights
from npcausal.learners.stepwise import stepwise
from npcausal.learners.terms import Factor, Shape, TermValues

seeded = given(st.integers(0, 10**6))
quick = settings(max_examples=25, deadline=None, derandomize=True)


def squared_error(columns, y):
    return np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2)


@quick
@seeded
def test_histogram_scores_equal_the_fall_in_squared_error(seed):
    rng = np.random.default_rng(seed)
    # With a bin for each value, the histograms lose nothing.
    x = rng.integers(-3, 3, (3, 300)).astype("f")
    parents = np.vstack([np.ones(300), rng.random(300)]).astype("f")
    residual, weights = rng.normal(size=300).astype("f"), rng.uniform(0.5, 2, 300).astype("f")
    knots, values, root = Knots(x, weights, 64), TermValues(x), np.sqrt(weights, dtype=float)
    scores, codes = knots.best_factors(parents, residual[None], weights, knot_cost=0.0)

    def fall(parent, factor):
        both = np.c_[parent, parent * values([(factor,)])[0]] * root[:, None]
        return squared_error(both[:, :1], residual * root) - squared_error(both, residual * root)

    for (i, column), score in np.ndenumerate(scores):
        factors = [Factor(column, s, k) for s in Shape for k in np.arange(-2.5, 2)]
        assert score == pytest.approx(max(fall(parents[i], f) for f in factors), rel=0.01)
        assert score == pytest.approx(fall(parents[i], knots.factor(codes[i, column])), rel=0.01)


@quick
@seeded
def test_stepwise_ends_where_no_single_move_pays(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(80, 10)) + rng.normal(size=(80, 1))
    x /= np.linalg.norm(x, axis=0)
    y = 8 * x[:, 2] - 8 * x[:, 7] + rng.normal(size=80)
    kept, coefficients = stepwise(x.T @ x, x.T @ y[:, None], 4, np.full(10, 3.0), most_added=50)

    def criterion(chosen):
        return squared_error(x[:, chosen], y) + 3 * chosen.sum()

    assert coefficients[:, 0] == pytest.approx(np.linalg.lstsq(x[:, kept], y)[0], abs=1e-3)
    assert all(criterion(kept ^ move) > criterion(kept) - 1e-3 for move in np.eye(10, dtype=bool))


def test_waves_on_an_even_grid_are_cosines():
    u = np.linspace(0, 1, 6001)[:3001, None] * 2
    waves = Waves(u, np.ones(len(u)), 8)(u)[:, 0]
    assert waves == pytest.approx(np.cos(np.pi * np.arange(1, 9)[:, None] * u.T), abs=0.01)


def test_nystroem_features_reproduce_the_kernel_at_their_centres():
    x, scales = np.random.default_rng(0).normal(size=(20, 3)), np.array([0.5, 1, 2])
    features = Nystroem(x, scales)(x)
    kernel = np.exp(-np.sum(((x[:, None] - x) * scales) ** 2, axis=2) / 2)
    assert features @ features.T == pytest.approx(kernel, abs=1e-5)


def test_independent_errors_get_inverse_variance_weights():
    errors = np.random.default_rng(0).normal(size=(3, 200_000, 1)) * [[[1]], [[1]], [[2]]]
    expected = np.array([4, 4, 1]) / 9
    assert stack_weights(errors, np.ones(200_000)) == pytest.approx(expected, abs=0.01)


@quick
@seeded
def test_stack_weights_are_convex_and_ignore_the_scale(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(1, 50, 2)) + rng.normal(size=(4, 50, 2)) * rng.random((4, 1, 1))
    weights = rng.uniform(0.5, 2, 50)
    shares = stack_weights(errors, weights)
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1)
    assert stack_weights(errors * 1e200, weights) == pytest.approx(shares)


def test_only_a_clearly_worse_member_is_ruled_out():
    noise, slight, other, large = np.random.default_rng(0).normal(size=(4, 500, 1))
    errors = np.stack([noise + 0.05 * slight, noise + 0.05 * other, noise + 2 * large])
    assert contenders(errors, np.ones(500), margin=3).tolist() == [True, True, False]


@pytest.mark.parametrize("n_targets", [12, 70])
def test_many_targets_score_as_they_do_one_at_a_time(n_targets, monkeypatch):
    rng = np.random.default_rng(0)
    x = np.vstack([rng.normal(size=(2, 500)), rng.random(500) < 0.2]).astype("f")
    parents, weights = rng.random((3, 500), "f"), rng.uniform(0.5, 2, 500).astype("f")
    arguments = parents, rng.standard_normal((n_targets, 500), "f"), weights, 4.0
    scores, _ = Knots(x, weights, 16).best_factors(*arguments)
    monkeypatch.setattr("npcausal.learners.knots.MANY_TARGETS", n_targets + 1)
    assert scores == pytest.approx(Knots(x, weights, 16).best_factors(*arguments)[0], rel=1e-4)


def test_a_finished_spline_search_frees_its_arrays_at_once():
    x = np.random.default_rng(0).normal(size=(200, 2))
    search = SplineSearch(x, np.abs(x[:, :1]), np.ones(200), 0, 2, logistic=False)
    assert search.run()
    factors = weakref.ref(search.values)
    del search
    assert factors() is None


def test_only_members_that_the_stack_needs_are_indispensable():
    rng = np.random.default_rng(0)
    noise, first, second = rng.normal(size=(3, 20_000, 1))
    # Two members with independent misses, a twin of the first, and one that misses far more.
    errors = noise + np.array([0.3 * first, 0.3 * second, 0.3 * first, first + second])
    assert indispensable(errors, np.ones(20_000)).tolist() == [True, True, False, False]
