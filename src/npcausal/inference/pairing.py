"""Whether estimates may be combined: they must describe the same people, row for row."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from npcausal.data.sample import Units


def common_units(first: Units, second: Units) -> Units:
    """The units behind two estimates, or an error that says how their samples differ."""
    if first is second:
        return first
    difference = _difference(first, second)
    if difference:
        raise ValueError(
            f"These estimates come from different samples ({difference}), so their covariance "
            "is unknown. Fit both on the same rows with the same weights and clusters. For "
            "independent samples, the standard error of a difference is hypot(a.se, b.se)."
        )
    return replace(first, digests=first.digests | second.digests)


def common_repeats(counts: Iterable[int]) -> int:
    """The number of repeats of a combination. A single split pairs with each of several."""
    several = sorted(set(counts) - {1})
    if len(several) > 1:
        raise ValueError(
            f"Estimates with {several[0]} and {several[1]} repeats cannot be paired split by "
            "split. Fit them with the same `repeats`."
        )
    return several[0] if several else 1


def _difference(first: Units, second: Units) -> str | None:
    if len(first.index) != len(second.index):
        return f"{len(first.index):,} and {len(second.index):,} rows"
    if not first.index.equals(second.index):
        return "their row labels differ"
    # Rescaled weights are the same weights, but normalising them rounds differently.
    if not np.allclose(first.weights, second.weights, rtol=1e-12, atol=0):
        return "their weights differ"
    if first.clusters is None or second.clusters is None:
        if first.clusters is not second.clusters:
            return "only one has clusters"
    elif not np.array_equal(first.clusters, second.clusters):
        return "their clusters differ"
    if not first.digests & second.digests:
        return "they have no data in common"
    return None
