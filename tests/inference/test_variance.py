import numpy as np
import pytest
import statsmodels.api as sm
from inference.sampling import make_units
from scipy import stats

from npcausal.inference.estimate import Estimate


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_weights_give_the_sandwich_error_of_a_weighted_mean(rng):
    scores, weights = rng.normal(size=80), rng.lognormal(size=80)
    mean = Estimate.from_scores(scores, make_units(80, weights))
    reference = sm.WLS(scores, np.ones(80), weights).fit(cov_type="HC1")
    assert (mean.est, mean.se) == pytest.approx((reference.params[0], reference.bse[0]))


def test_equal_clusters_match_statsmodels(rng):
    clusters = np.arange(80) % 8
    scores = rng.normal(size=8)[clusters] + rng.normal(size=80)
    mean = Estimate.from_scores(scores, make_units(80, clusters=clusters))
    reference = sm.OLS(scores, np.ones(80)).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    assert mean.df == 7
    assert (mean.se, mean.pval) == pytest.approx((reference.bse[0], reference.pvalues[0]))
    assert mean.ci() == pytest.approx(reference.conf_int()[0])


def test_unequal_clusters_match_the_jackknife_and_satterthwaite(rng):
    clusters = np.repeat(np.arange(6), [2, 3, 5, 8, 12, 30])
    scores, weights = rng.normal(size=60), rng.uniform(0.5, 2, 60)
    mean = Estimate.from_scores(scores, make_units(60, weights, clusters))
    without = np.array([weights * (clusters != g) for g in range(6)])
    shifts = without / without.sum(axis=1, keepdims=True) - weights / weights.sum()
    assert mean.se**2 == pytest.approx(5 / 6 * np.sum((shifts @ scores) ** 2))
    eigenvalues = np.linalg.eigvalsh(shifts / weights @ shifts.T)
    assert mean.df == pytest.approx(eigenvalues.sum() ** 2 / np.sum(eigenvalues**2))


def test_singleton_clusters_give_the_unclustered_error(rng):
    scores, weights = rng.normal(size=30), rng.uniform(0.5, 2, 30)
    clustered = Estimate.from_scores(scores, make_units(30, weights, np.arange(30)))
    assert clustered.se == Estimate.from_scores(scores, make_units(30, weights)).se
    assert clustered.df == 29


def test_a_single_cluster_is_refused(rng):
    mean = Estimate.from_scores(rng.normal(size=9), make_units(9, clusters=np.zeros(9, int)))
    with pytest.raises(ValueError, match="at least 2 clusters"):
        mean.ci()


def test_a_subgroup_mean_counts_only_the_subgroups_clusters(rng):
    clusters = np.arange(150) // 5
    y, member = rng.normal(size=30)[clusters] + rng.normal(size=150), clusters < 4
    units = make_units(150, clusters=clusters)
    share = Estimate.from_scores(member, units).averaged_over(member)
    mean = Estimate.from_scores(member * y, units) / share
    by_cluster = y[member].reshape(4, 5).mean(axis=1)
    assert mean.ci() == pytest.approx(stats.ttest_1samp(by_cluster, 0).confidence_interval())


@pytest.mark.parametrize(
    "sizes",
    [[10] * 5, [2, 3, 4, 6, 8, 10, 14, 20, 30, 50], [60, 60] + [2] * 18],
    ids=["few", "skewed", "two dominate"],
)
def test_few_or_unequal_clusters_cover(rng, sizes):
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    units = make_units(len(clusters), clusters=clusters)
    covered = []
    for _ in range(1500):
        scores = rng.normal(size=len(sizes))[clusters] + rng.normal(size=len(clusters))
        covered.append(Estimate.from_scores(scores, units).pval > 0.05)
    assert 0.935 < np.mean(covered) < 0.99
