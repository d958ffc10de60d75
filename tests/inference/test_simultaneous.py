import numpy as np
import pytest
from inference.sampling import correlated_means, make_units
from scipy import stats

from npcausal.inference.estimate import Estimate
from npcausal.inference.simultaneous import simultaneous_ci


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def uncorrelated(rng, count, n=60):
    draws = rng.normal(size=(n, count))
    basis, _ = np.linalg.qr(draws - draws.mean(axis=0))
    return [Estimate.from_scores(column, make_units(n)) for column in basis.T]


def test_all_pairwise_differences_give_tukeys_value(rng):
    means = uncorrelated(rng, 4)
    table = simultaneous_ci([b - a for at, a in enumerate(means) for b in means[at + 1 :]])
    tukey = stats.studentized_range.ppf(0.95, 4, np.inf) / np.sqrt(2)
    assert table.attrs["critical_value"] == pytest.approx(tukey, abs=0.003)
    assert ((table.ci_ul - table.est) / table.se).to_numpy() == pytest.approx(tukey, abs=0.003)


def test_independent_estimates_give_sidaks_value(rng):
    table = simultaneous_ci(uncorrelated(rng, 10), level=0.9)
    sidak = stats.norm.isf((1 - 0.9**0.1) / 2)
    assert table.attrs["critical_value"] == pytest.approx(sidak, abs=0.005)


@pytest.mark.parametrize("repeats", [1, 3])
def test_copies_and_constants_cost_nothing(rng, repeats):
    (mean,) = correlated_means(rng, [1], make_units(50), repeats)
    mean = mean.with_extra_variance(0.1)
    table = simultaneous_ci({"a": mean, "b": -1e200 * mean, "zero": mean - mean})
    assert tuple(table.loc["a", ["ci_ll", "ci_ul"]]) == pytest.approx(mean.ci())
    assert table.loc["zero"].tolist() == [0, 0, 0, 0]
    assert simultaneous_ci([mean - mean]).ci_ul.tolist() == [0]


def test_each_row_keeps_its_scale(rng):
    a, b = correlated_means(rng, [3, 2], make_units(50))
    ratios = simultaneous_ci([a.on_scale("log"), b.on_scale("log")])[["ci_ll", "ci_ul"]]
    logs = simultaneous_ci([a.log(), b.log()])[["ci_ll", "ci_ul"]]
    assert ratios.to_numpy() == pytest.approx(np.exp(logs.to_numpy()), rel=1e-3)


def test_correlation_is_that_of_cluster_totals(rng):
    clusters = np.arange(40) // 5
    first, noise = rng.normal(size=(2, 8, 5))
    second = first + 10 * (noise - noise.mean(axis=1, keepdims=True))
    units = make_units(40, clusters=clusters)
    table = simultaneous_ci([Estimate.from_scores(s.ravel(), units) for s in (first, second)])
    assert table.attrs["critical_value"] == pytest.approx(stats.t.ppf(0.975, 7))


def test_the_seed_fixes_the_answer(rng):
    means = correlated_means(rng, [0, 0, 0], make_units(50))
    assert simultaneous_ci(means).equals(simultaneous_ci(means))
    assert not simultaneous_ci(means).equals(simultaneous_ci(means, random_state=1))


def test_misuse_is_explained(rng):
    with pytest.raises(ValueError, match="empty"):
        simultaneous_ci([])
    with pytest.raises(TypeError, match="not float"):
        simultaneous_ci([1.0])
    with pytest.raises(ValueError, match="60 and 50 rows"):
        simultaneous_ci(uncorrelated(rng, 1) + uncorrelated(rng, 1, n=50))
