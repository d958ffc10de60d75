import dataclasses
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inference.sampling import DESIGNS, correlated_means, draw_units, make_units
from scipy import special, stats

from npcausal.inference.estimate import Estimate

SEEDED = settings(max_examples=30, derandomize=True, deadline=None, database=None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def pair(rng):
    return correlated_means(rng, [3, 2], make_units(200))


def test_a_mean_has_the_textbook_error_interval_and_test(rng):
    scores = rng.normal(0.2, size=50)
    mean = Estimate.from_scores(scores, make_units(50))
    se = stats.sem(scores)
    assert (mean.est, mean.se) == pytest.approx((scores.mean(), se))
    assert mean.ci(0.9) == pytest.approx(stats.norm.interval(0.9, scores.mean(), se))
    assert mean.pval == pytest.approx(2 * stats.norm.sf(abs(scores.mean()) / se))
    assert {type(value) for value in (mean.est, mean.se, mean.pval, *mean.ci())} == {float}


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a + b - 2,
        lambda a, b: 1 - a * b,
        lambda a, b: a / b + 2 / a,
        lambda a, b: -(a**1.5) + (+b) ** -2,
        lambda a, b: (-a) ** 3 + 2**b,
        lambda a, b: a**b,
        lambda a, b: np.log(a) * np.exp(b / 3) / np.sqrt(a) + np.square(b),
        lambda a, b: sum([a, b, a]),
        lambda a, b: np.float32(2) * a - np.int64(3) / b + np.array(0.5) * a + b * np.True_,
    ],
)
def test_arithmetic_matches_numerical_derivatives(pair, formula):
    a, b = pair
    step, x, y = 1e-6, np.float64(a.est), np.float64(b.est)
    slope_a = (formula(x + step, y) - formula(x - step, y)) / (2 * step)
    slope_b = (formula(x, y + step) - formula(x, y - step)) / (2 * step)
    result = formula(a, b)
    assert result.est == pytest.approx(formula(x, y))
    assert result.se == pytest.approx(
        stats.sem(slope_a * a.influence[0] + slope_b * b.influence[0])
    )


def test_an_estimate_prints_on_one_line():
    mean = Estimate.from_scores([12000.0, 14000.0], make_units(2), "gain")
    assert repr(mean) == "gain: 13000 (se 1000, 95% CI 11040 to 14960)"


def test_powers_at_zero():
    zero = Estimate.from_scores([-1.0, 1.0], make_units(2))
    assert [(zero**power).se for power in (0, 1, 2)] == [0, zero.se, 0]


@SEEDED
@given(st.integers(0, 999), st.sampled_from(DESIGNS), st.integers(1, 4))
def test_algebraic_identities_hold_in_every_design(seed, design, repeats):
    rng = np.random.default_rng(seed)
    a, b = correlated_means(rng, [5, 4], draw_units(rng, 60, design), repeats)
    a = a.with_extra_variance(0.01)
    for left, right in [(a + a, 2 * a), (a / b * b, a), (a.log().exp(), a), (a * a, a**2)]:
        assert (left.est, left.se) == pytest.approx((right.est, right.se))
    assert (-a).ci() == pytest.approx([-end for end in reversed(a.ci())])
    assert ((a - a).est, (a - a).se, (a - a).pval) == (0, 0, 1)


@SEEDED
@given(st.integers(-290, 290), st.sampled_from(DESIGNS), st.integers(1, 2))
def test_extreme_scales_lose_nothing(exponent, design, repeats):
    rng, scale = np.random.default_rng(1), 10.0**exponent
    units = draw_units(rng, 40, design)
    scores = rng.normal(3, size=(2, repeats, 40))
    a, b = (Estimate.from_scores(each, units) for each in scores)
    big_a, big_b = (Estimate.from_scores(scale * each, units) for each in scores)
    assert big_a.se / scale == pytest.approx(a.se)
    assert (big_a / big_b).ci() == pytest.approx((a / b).ci())
    assert (1 / big_a).se * scale == pytest.approx((1 / a).se)
    assert (big_a**-1).se * scale == pytest.approx((1 / a).se)


def test_constant_scores_have_exactly_no_error(rng):
    constant = Estimate.from_scores(np.full(77, 0.1), draw_units(rng, 77, "weights"))
    assert (constant.est, constant.se, constant.ci(), constant.pval) == (0.1, 0, (0.1, 0.1), 0)


@pytest.mark.parametrize("repeats", [3, 4])
def test_repeats_are_pooled_only_after_arithmetic(rng, repeats):
    top, bottom = rng.normal(3, size=(2, repeats, 30))
    units = make_units(30)
    ratio = Estimate.from_scores(top, units) / Estimate.from_scores(bottom, units)
    values = top.mean(axis=1) / bottom.mean(axis=1)
    errors = stats.sem(top - values[:, None] * bottom, axis=1) / bottom.mean(axis=1)
    assert ratio.est == pytest.approx(np.median(values))
    assert ratio.se**2 == pytest.approx(np.median(errors**2 + (values - np.median(values)) ** 2))


def test_one_split_pairs_with_several_but_other_counts_do_not(rng):
    units = make_units(20)
    one, two, three = (Estimate.from_scores(rng.normal(size=(r, 20)), units) for r in (1, 2, 3))
    assert (three - one).by_repeat == pytest.approx(three.by_repeat - one.est)
    assert (one.with_extra_variance(1) + three).se > 1
    with pytest.raises(ValueError, match="2 and 3 repeats"):
        two + three


def test_log_scale(pair):
    ratio = pair[0] / pair[1]
    logged = ratio.on_scale("log")
    assert (logged.est, logged.se) == (ratio.est, ratio.se)
    assert logged.ci() == pytest.approx(np.exp(ratio.log().ci()))
    assert math.log(logged.pval) == pytest.approx(math.log(ratio.log().pval))
    assert logged.named("ratio").ci() == logged.ci()
    assert (logged + 0).ci() == ratio.ci()
    assert (-ratio).on_scale("log").ci() == (0, math.inf)


def test_logit_scale(pair):
    share = pair[0] / 4
    logit = (share / (1 - share)).log()
    assert share.on_scale("logit").ci() == pytest.approx(special.expit(logit.ci()))
    assert math.isnan(share.on_scale("logit").pval)
    for edge in (share + 1, share - 1, share - share.est + 1e-12):
        assert edge.on_scale("logit").ci() == (0, 1)


def test_extra_variance_is_carried_as_a_source_of_error(pair):
    plain, other = pair
    f = plain.with_extra_variance(0.04)
    assert f.se**2 == pytest.approx(plain.se**2 + 0.04)
    assert f.log().se == pytest.approx(f.se / f.est)
    assert (f - plain).se == pytest.approx(0.2)
    assert (f - pickle.loads(pickle.dumps(f))).se == 0
    assert f.with_extra_variance(0.04).se ** 2 == pytest.approx(plain.se**2 + 0.08)
    difference = f - other.with_extra_variance(0.04)
    assert difference.se**2 == pytest.approx((plain - other).se ** 2 + 0.08)


def test_undefined_results_are_nan_without_warnings(pair, recwarn):
    for result in ((-pair[0]).log(), pair[0] / 0, pair[0] / (pair[1] - pair[1])):
        assert np.isnan([result.est, result.se, result.pval, *result.ci()]).all()
    assert not recwarn


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"digests": frozenset({"other"})}, "no data in common"),
        ({"index": pd.RangeIndex(1, 11)}, "row labels"),
        ({"weights": np.linspace(0.5, 1.5, 10)}, "weights differ"),
        ({"clusters": None}, "only one has clusters"),
        ({"clusters": np.arange(10) % 2}, "clusters differ"),
    ],
)
def test_different_samples_are_refused(rng, changes, reason):
    units = make_units(10, clusters=np.arange(10) // 2)
    first = Estimate.from_scores(rng.normal(size=10), units)
    second = Estimate.from_scores(rng.normal(size=10), dataclasses.replace(units, **changes))
    with pytest.raises(ValueError, match=reason):
        first - second


def test_samples_that_share_a_digest_combine(rng):
    scores = rng.normal(size=(2, 10))
    first = Estimate.from_scores(scores[0], make_units(10, digests=["x", "y1"]))
    second = Estimate.from_scores(scores[1], make_units(10, digests=["x", "y2"]))
    assert (first - second).se == pytest.approx(stats.sem(scores[0] - scores[1]))


def test_an_estimate_cannot_be_changed(rng):
    scores = rng.normal(size=(1, 10))
    mean = Estimate.from_scores(scores, make_units(10), "mean")
    expected = stats.sem(scores[0])
    scores[:] = 0
    for copy in (mean, pickle.loads(pickle.dumps(mean, protocol=4))):
        assert (copy.label, copy.se) == ("mean", pytest.approx(expected))
        with pytest.raises(AttributeError):
            copy.label = "other"
        with pytest.raises(ValueError, match="read-only"):
            copy.influence[0, 0] = 1


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda e: e.ci(95), ValueError, "pass 0.95"),
        (lambda e: e.on_scale("probit"), ValueError, "`scale`"),
        (lambda e: e.with_extra_variance(-1), ValueError, "non-negative"),
        (lambda e: e.averaged_over([True]), ValueError, "200 rows"),
        (lambda e: Estimate.from_scores(np.ones(3), e.units), ValueError, "shape"),
        (lambda e: e + "1", TypeError, "unsupported"),
        (lambda e: np.ones(3) * e, TypeError, "multiply"),
        (lambda e: np.sin(e), TypeError, "sin"),
    ],
)
def test_misuse_is_explained(pair, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(pair[0])
