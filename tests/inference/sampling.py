"""Estimates made straight from scores."""

import numpy as np
import pandas as pd

from npcausal.data.sample import Units
from npcausal.inference.estimate import Estimate


def make_units(n, weights=None, clusters=None, digests=("data",)):
    weights = np.ones(n) if weights is None else weights / np.mean(weights)
    return Units(pd.RangeIndex(n), weights, clusters, frozenset(digests))


def draw_units(rng, n, design):
    weights = rng.uniform(0.3, 3, n) if "weights" in design else None
    clusters = pd.factorize(rng.integers(12, size=n))[0] if "clusters" in design else None
    return make_units(n, weights, clusters)


def correlated_means(rng, centres, units, repeats=1):
    """Means whose scores share a component, and differ a little between repeats."""
    n = len(units.index)
    shared = rng.normal(size=n)
    return [
        Estimate.from_scores(
            centre + shared + rng.normal(size=n) + 0.5 * rng.normal(size=(repeats, n)), units
        )
        for centre in centres
    ]


DESIGNS = ["plain", "weights", "clusters", "weights and clusters"]
