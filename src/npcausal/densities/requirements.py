"""Refuse data that have no density, or too little of it to estimate."""

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.data.sample import Sample
from npcausal.densities.frame import Frame
from npcausal.densities.ties import distinct_values

MOST_DIMENSIONS = 10
_LEAST_ROWS = 20  # plus ten for each dimension
_LEAST_CLUSTERS = 4  # so that any training fold can be halved
_MOST_TIED_PAIRS = 0.09  # a normal rounded to a third of its standard deviation


def require_density(sample: Sample, argument: str = "z") -> None:
    """Raise ValueError unless ``sample.x`` looks like draws from a density, perhaps rounded."""
    points, clusters = sample.x.matrix, sample.units.clusters
    count, dimension = points.shape
    if dimension > MOST_DIMENSIONS:
        raise ValueError(
            f"{argument} has {dimension} columns, but a density can be estimated in at most "
            f"{MOST_DIMENSIONS}. Pass fewer, with one row per observation."
        )
    if count < (needed := _LEAST_ROWS + 10 * dimension):
        raise ValueError(
            f"{argument} has {count} rows, but a density of {dimension} column(s) needs at "
            f"least {needed}."
        )
    if clusters is not None and (n_clusters := len(np.unique(clusters))) < _LEAST_CLUSTERS:
        raise ValueError(
            f"clusters has {n_clusters} clusters, but a density needs at least {_LEAST_CLUSTERS}."
        )
    for name, column in zip(sample.x.names, points.T, strict=True):
        _require_continuous(f"Column {name!r} of {argument}", column, clusters)
    _require_full_rank(sample.x.names, points, argument)


def _require_continuous(title: str, column: FloatArray, clusters: IntArray | None) -> None:
    values, positions = distinct_values(column)
    tied_pairs = _tied_share(positions, clusters)
    if tied_pairs > _MOST_TIED_PAIRS:
        raise ValueError(
            f"{title} is discrete or too coarsely rounded to have a density: it has "
            f"{len(values)} distinct values, and {tied_pairs:.0%} of pairs of rows are tied (the "
            f"limit is {_MOST_TIED_PAIRS:.0%}). Use finer measurements, or leave the column out."
        )
    # A value repeated within one cluster is one observation of it.
    seen = positions if clusters is None else np.unique(_joint_codes(positions, clusters))
    counts = np.bincount(seen % len(values))
    padded = np.pad(counts, 5)
    nearby = np.max([np.roll(padded, shift)[5:-5] for shift in range(-5, 6) if shift], axis=0)
    if len(atoms := np.flatnonzero(counts > 9 * nearby)):
        atom = atoms[np.argmax(counts[atoms])]
        raise ValueError(
            f"{title} has a point mass, so it has no density: "
            f"{np.sum(positions == atom)} rows equal {values[atom]:.6g}, far more than any value "
            "nearby. Drop those rows to study the continuous part."
        )


def _tied_share(positions: IntArray, clusters: IntArray | None) -> float:
    """Of the pairs of rows from different clusters, the share with equal values."""
    if clusters is None:
        clusters = np.arange(len(positions))
    tied = _pairs(positions) - _pairs(_joint_codes(positions, clusters))
    return tied / (len(positions) ** 2 - _pairs(clusters))


def _joint_codes(positions: IntArray, clusters: IntArray) -> IntArray:
    return clusters.astype(np.int64) * (positions.max() + 1) + positions


def _pairs(codes: IntArray) -> int:
    return int(np.sum(np.unique_counts(codes).counts ** 2))


def _require_full_rank(names: tuple[str, ...], points: FloatArray, argument: str) -> None:
    standard = Frame.of(points).standardise(points)
    _, spreads, axes = np.linalg.svd(standard - standard.mean(axis=0), full_matrices=False)
    # The allowance covers relations that were computed in single precision.
    if spreads[-1] < 1e-6 * np.sqrt(len(points)):
        involved = [name for name, part in zip(names, axes[-1], strict=True) if abs(part) > 1e-3]
        raise ValueError(
            f"Columns {', '.join(map(repr, involved))} of {argument} are collinear, so they have "
            "no joint density. Leave one of them out."
        )
