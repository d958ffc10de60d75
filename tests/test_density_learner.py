"""The default density estimator."""

import numpy as np
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from npcausal.learners.density import AdaptiveDensity

PLANES = {
    "independent": lambda rng, n: rng.exponential(size=(n, 2)),
    "slanted": lambda rng, n: rng.uniform(size=(n, 2)) @ [[1, 1], [0, 2]],
    "copula": lambda rng, n: np.exp(rng.normal(size=(n, 2)) @ [[0.6, 0.4], [0, 0.4]]),
    "modes": lambda rng, n: rng.normal(size=(n, 2)) + rng.choice([[0, 0], [6, 6], [0, 6]], n),
}


@parametrize_with_checks([AdaptiveDensity()])
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "truth", [stats.norm(), stats.uniform(), stats.expon(), stats.lognorm(1), stats.cauchy()]
)
def test_is_close_to_the_truth_in_divergence(truth):
    z = truth.rvs((24_000, 1), random_state=0)
    model = AdaptiveDensity().fit(z[:4000])
    assert abs(truth.logpdf(z[4000:]).mean() - model.score(z[4000:])) < 0.012


def test_integrates_to_one_with_its_tails():
    model = AdaptiveDensity().fit(np.random.default_rng(0).exponential(size=(40, 1)))
    grid = np.sinh(np.linspace(-12, 12, 400_001))
    density = np.exp(model.score_samples(grid[:, None]))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", PLANES)
def test_draws_and_density_agree_in_the_plane(name):
    z = PLANES[name](np.random.default_rng(0), 1000)
    model = AdaptiveDensity().fit(z)
    low, high = np.quantile(z, [0.1, 0.8], axis=0)
    box = stats.qmc.scale(stats.qmc.Sobol(2, seed=0).random(2**14), low, high)
    mass = np.exp(model.score_samples(box)).mean() * np.prod(high - low)
    for points, tolerance in ((model.sample(50_000, random_state=0), 0.01), (z, 0.04)):
        is_inside = ((points > low) & (points < high)).all(axis=1)
        assert is_inside.mean() == pytest.approx(mass, abs=tolerance)


@pytest.mark.parametrize("name", PLANES)
def test_a_far_outlier_has_a_moderate_log_density(name):
    model = AdaptiveDensity().fit(PLANES[name](np.random.default_rng(0), 300))
    assert -120 < model.score_samples([[1e6, -1e6]])[0] < -20


def test_weights_tilt_the_density():
    z = np.random.default_rng(0).uniform(size=(5000, 1))
    model = AdaptiveDensity().fit(z, sample_weight=z[:, 0])
    assert np.exp(model.score_samples([[0.25], [0.75]])) == pytest.approx([0.5, 1.5], rel=0.15)
