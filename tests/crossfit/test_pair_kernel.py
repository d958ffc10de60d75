import numpy as np
import pytest

from npcausal.crossfit import pair_kernel
from npcausal.data.read import read_sample


@pytest.mark.parametrize("n_clusters", [None, 3, 40, 300])
def test_blocks_give_the_sum_over_pairs_in_different_clusters(n_clusters, monkeypatch):
    monkeypatch.setattr(pair_kernel, "_BLOCK_ROWS", 16)
    rng, n = np.random.default_rng(0), 200
    x, values, weights = rng.normal(size=(n, 3)), rng.normal(size=(n, 2)), rng.uniform(1, 3, n)
    clusters = np.arange(n) if n_clusters is None else rng.integers(n_clusters, size=n)
    sample = read_sample(values[:, 0], np.arange(n) % 2, x, weights=weights, clusters=clusters)
    kernel = pair_kernel.PairKernel(sample, values, n_folds=2)

    features = kernel.basis(sample.x.varying).T @ kernel.whitening
    others = (clusters[:, None] != clusters) * weights
    expected = (features @ features.T * others) @ values / others.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(kernel(sample, values), expected, atol=1e-9)
