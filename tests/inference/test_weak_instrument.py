import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inference.sampling import DESIGNS, correlated_means, draw_units, make_units
from scipy import stats

from npcausal.inference.estimate import Estimate
from npcausal.inference.weak_instrument import ConfidenceSet, ratio_confidence_set


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("strength", "pieces"), [(1.0, 1), (0.0, 2)])
def test_ends_are_the_roots_of_fiellers_quadratic(rng, strength, pieces):
    top, bottom = correlated_means(rng, [2, strength], make_units(200))
    spread = stats.norm.ppf(0.95) ** 2 * np.cov(top.influence, bottom.influence) / 200
    form = np.outer([top.est, bottom.est], [top.est, bottom.est]) - spread
    roots = np.sort(np.roots([form[1, 1], -2 * form[0, 1], form[0, 0]]))
    found = ratio_confidence_set(top, bottom, 0.9)
    assert len(found.intervals) == pieces
    assert [end for end in np.ravel(found.intervals) if np.isfinite(end)] == pytest.approx(roots)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 999),
    st.sampled_from(DESIGNS),
    st.integers(1, 4),
    st.sampled_from([0, 0.5, -3]),
    st.sampled_from([0, 0.4, -2]),
)
def test_the_set_inverts_the_reported_test(seed, design, repeats, effect, strength):
    rng = np.random.default_rng(seed)
    top, bottom = correlated_means(rng, [effect, strength], draw_units(rng, 80, design), repeats)
    found = ratio_confidence_set(top, bottom)
    for ratio in np.tan(np.linspace(-1.56, 1.56, 25)):
        accepted = (top - ratio * bottom).pval >= 0.05
        assert ratio in found or not accepted
        assert accepted or ratio not in found or repeats > 1
    for end in filter(math.isfinite, np.ravel(found.intervals)):
        assert (top - end * bottom).pval == pytest.approx(0.05)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_set_scales_with_the_numerator(rng, scale):
    top, bottom = correlated_means(rng, [2, 1], make_units(200))
    scaled = np.array(list(ratio_confidence_set(scale * top, bottom))) / scale
    assert scaled == pytest.approx(list(ratio_confidence_set(top, bottom)))


@pytest.mark.parametrize("repeats", [1, 2, 3])
def test_a_nearly_exact_ratio_is_not_lost_between_grid_points(rng, repeats):
    bottom, noise = correlated_means(rng, [1, 0], make_units(200), repeats)
    low, high = ratio_confidence_set(2.5 * bottom + 1e-9 * noise, bottom)
    expected = list(ratio_confidence_set(noise, bottom))
    assert [(low - 2.5) * 1e9, (high - 2.5) * 1e9] == pytest.approx(expected, abs=1e-4)
    assert list(ratio_confidence_set(2.5 * bottom, bottom)) == pytest.approx([2.5, 2.5])


def test_perfect_compliance_gives_the_wald_interval(rng):
    (top,) = correlated_means(rng, [2], make_units(50))
    one = Estimate.from_scores(np.ones(50), top.units)
    assert list(ratio_confidence_set(top, one)) == pytest.approx(top.ci())


def test_no_information_gives_the_whole_line(rng):
    top, bottom = correlated_means(rng, [0, 0], make_units(50))
    top, bottom = top - top.est, bottom - bottom.est
    for parts in [(top, bottom), (top + 9, 0 * bottom), (top / 0, bottom)]:
        assert ratio_confidence_set(*parts).intervals == ((-math.inf, math.inf),)


def test_a_denominator_at_the_threshold_gives_a_half_line(rng):
    top, bottom = correlated_means(rng, [2, 0], make_units(50))
    ((low, high),) = ratio_confidence_set(top, bottom - bottom.ci()[0]).intervals
    assert 0 < low < math.inf == high


def test_sets_print_and_unpack():
    bounded = ConfidenceSet(((1.0, 2.5),), 0.9)
    rays = ConfidenceSet(((-math.inf, 1.0), (2.5, math.inf)), 0.9)
    assert (repr(bounded), tuple(bounded)) == ("90% confidence set [1, 2.5]", (1, 2.5))
    assert f"{rays:.2f}" == "(-inf, 1.00] or [2.50, inf)"
    assert (bounded.bounded, rays.bounded, 2 in bounded, 2 in rays) == (True, False, True, False)
    with pytest.raises(ValueError, match="intervals"):
        tuple(rays)
