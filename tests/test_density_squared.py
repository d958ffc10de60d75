"""`integrated_density_squared` against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from npcausal import LearnerError, integrated_density_squared

NORMAL = 1 / (2 * np.sqrt(np.pi))
# A sampler, ∫p², and the largest acceptable standard error relative to it at n = 2,000.
CASES = {
    "normal": (lambda r, n: r.normal(size=n), NORMAL, 0.022),
    "uniform": (lambda r, n: r.uniform(0, 1e4, n), 1e-4, 0.01),
    "exponential": (lambda r, n: r.exponential(size=n), 1 / 2, 0.03),
    "lognormal": (lambda r, n: r.lognormal(size=n), NORMAL * np.exp(1 / 4), 0.033),
    "cauchy": (lambda r, n: r.standard_cauchy(n), 1 / (2 * np.pi), 0.037),
    "far modes": (lambda r, n: r.normal(r.choice([0, 1e4], n)), NORMAL / 2, 0.025),
    "rounded": (lambda r, n: r.normal(size=n).round(1), NORMAL, 0.022),
    "square": (lambda r, n: r.uniform(size=(n, 2)) * [1e-6, 1e6], 1, 0.012),
    "slanted": (lambda r, n: r.uniform(size=(n, 2)) @ [[1, 1], [0, 2]], 1 / 2, 0.015),
    "correlated": (lambda r, n: r.normal(size=(n, 3)) @ np.tri(3), NORMAL**3, 0.04),
}


def effect(z, **options):
    return integrated_density_squared(z, **options).effect


def normals(*shape):
    return np.random.default_rng(0).normal(size=shape)


def ball(count, dimension=2, hole=0.0):
    z = np.random.default_rng(2).uniform(-1, 1, (4 * count, dimension))
    radius = np.linalg.norm(z, axis=1)
    return z[(hole < radius) & (radius < 1)][:count]


@pytest.mark.parametrize("name", CASES)
def test_default_is_accurate_with_a_short_interval(name):
    draw, truth, longest = CASES[name]
    fit = integrated_density_squared(draw(np.random.default_rng(1), 2000))
    found = fit.effect
    assert not any("close pairs" in note for note in fit.notes)
    assert abs(found.est - truth) < 3 * found.se
    assert found.se < longest * truth


@pytest.mark.parametrize(
    ("z", "volume"),
    [
        (ball(4000), np.pi),
        (ball(2000, hole=0.6) @ [[1, 5], [0, 2]], 2 * 0.64 * np.pi),
        (np.sort(np.random.default_rng(2).random((4000, 2))), 1 / 2),
        (ball(2000, 3), 4 * np.pi / 3),
    ],
    ids=["disc", "slanted annulus", "triangle", "ball"],
)
def test_an_edge_that_is_not_a_box_leaves_no_bias(z, volume):
    fit = integrated_density_squared(z, nsplits=2)
    assert abs(fit.effect.est * volume - 1) < 2 * fit.effect.se * volume < 0.07
    assert any("close pairs" in note for note in fit.notes)


@pytest.mark.parametrize("digits", [1, 12])
def test_close_pairs_follow_shifts_and_scales_exactly(digits):
    z = (3 * ball(500, hole=0.5)).round(digits)
    before, after = (effect(x, nsplits=2, repeats=2) for x in (z, (z + 50) * [1e-7, -3e5]))
    assert (after.est * 0.03, after.se * 0.03) == pytest.approx((before.est, before.se), 1e-7)


def test_close_pairs_honour_weights_and_never_share_a_cluster():
    z = np.repeat(ball(1500), 2, axis=0)
    weights = (z**2).sum(axis=1)  # the density 2r²/π
    found = effect(z, weights=weights, clusters=np.arange(3000) // 2, nsplits=2)
    assert abs(found.est * 3 * np.pi / 4 - 1) < 2 * found.se * 3 * np.pi / 4 < 0.12


@pytest.mark.parametrize("nsplits", [2, 5])
def test_standard_error_is_right_where_the_influence_function_vanishes(nsplits):
    samples = np.random.default_rng(0).uniform(size=(60, 300))
    fits = [effect(z, nsplits=nsplits) for z in samples]
    scores = np.array([(fit.est - 1) / fit.se for fit in fits])
    assert np.mean(np.abs(scores) < 1.96) >= 0.88
    assert 0.6 < scores.std() < 1.25


@pytest.mark.parametrize("scales", [[-1e-9], [1e-7, -3e5]])
@pytest.mark.parametrize("digits", [1, 12])
def test_follows_shifts_and_scales_exactly(scales, digits):
    z = np.exp(normals(400, len(scales)).cumsum(axis=1) / 2).round(digits)
    before, after = effect(z), effect((z + 50) * scales)
    volume = abs(np.prod(scales))
    assert (after.est * volume, after.se * volume) == pytest.approx((before.est, before.se), 1e-7)


@pytest.mark.parametrize(("dimension", "tolerance"), [(1, 3e-4), (2, 3e-3), (4, 2e-2)])
def test_textbook_estimate_matches_a_kernel_estimates_closed_form(dimension, tolerance):
    z, folds = normals(160, dimension), np.arange(160) % 2

    def mean_kernel(left, right, variance):
        kernel = stats.multivariate_normal(np.zeros(dimension), variance)
        return kernel.pdf(left[:, None] - right).mean()

    halves = z[folds == 0], z[folds == 1]
    expected = 2 * mean_kernel(*halves, 0.36) - np.mean([mean_kernel(h, h, 0.72) for h in halves])
    found = effect(z, density_learner=KernelDensity(bandwidth=0.6), folds=folds, calibrate=False)
    assert found.est == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("bandwidth", [0.01, 2.0])
def test_correction_repairs_a_badly_tuned_learner(bandwidth):
    options = {"density_learner": KernelDensity(bandwidth=bandwidth), "nsplits": 2}
    corrected, textbook = (effect(normals(800), calibrate=c, **options) for c in (True, False))
    assert textbook.est < 0.85 * NORMAL
    assert corrected.est == pytest.approx(NORMAL, rel=0.1)


def test_search_over_a_pipeline_with_a_scaler_gets_its_jacobian():
    pipeline = make_pipeline(StandardScaler(), GaussianMixture())
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1]}, cv=2)
    z = normals(500, 2) * [5, 300]
    scaled, plain = (
        effect(z, density_learner=learner, calibrate=False, nsplits=2).est
        for learner in (search, GaussianMixture())
    )
    assert scaled == pytest.approx(plain, rel=1e-4)
    assert scaled == pytest.approx(NORMAL**2 / 1500, rel=0.15)


class Doubled(GaussianMixture):
    def score_samples(self, X):
        return super().score_samples(X) + np.log(2)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (Doubled(), "integrates to about 2"),
        (make_pipeline(FunctionTransformer(np.arcsinh), GaussianMixture()), "not linear"),
    ],
)
def test_refuses_a_learner_that_gives_no_density(learner, message):
    with pytest.raises(LearnerError, match=message):
        effect(normals(200), density_learner=learner)


def test_weights_define_the_population():
    z = np.random.default_rng(0).uniform(size=4000)
    found = effect(z, weights=z)  # the density 2z
    assert abs(found.est - 4 / 3) < 3 * found.se < 0.08


def test_copies_within_a_cluster_add_no_information():
    z = normals(400)
    once, copied = effect(z), effect(np.repeat(z, 12), clusters=np.repeat(np.arange(400), 12))
    assert abs(copied.est - once.est) < 2 * once.se
    assert 0.8 < copied.se / once.se < 2


def test_reads_columns_by_name():
    frame = pd.DataFrame(normals(200, 2), columns=["u", "v"])
    assert effect("v", data=frame).est == effect(frame["v"].to_numpy()).est


def test_without_splitting_is_the_textbook_estimate():
    z = normals(500)
    assert effect(z, nsplits=1).est == effect(z, nsplits=1, calibrate=False).est


@pytest.mark.parametrize(
    ("z", "message"),
    [
        (np.column_stack([normals(200), np.ones(200)]), "no density"),
        (normals(200).round(), "discrete"),
        ((normals(500) > 0) + np.arange(500) / 10 - np.arange(500) * 0.1, "discrete"),
        (np.maximum(normals(500), -1.5), "point mass"),
        (normals(200, 2) @ [[1, 0, 2], [0, 1, -3]], "collinear"),
        (normals(500, 11), "at most 10"),
        (normals(12), "at least 30"),
    ],
)
def test_refuses_data_without_a_density(z, message):
    with pytest.raises(ValueError, match=message):
        effect(z)
