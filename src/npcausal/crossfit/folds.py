"""Assign rows to folds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from npcausal._typing import IntArray
from npcausal._warnings import warn
from npcausal.crossfit.cloning import seeded_clone, uses_groups
from npcausal.crossfit.options import DEFAULT_FOLDS, Options
from npcausal.data.sample import Sample

# The p-value under which the arms cannot have fallen into the folds by chance.
_BEYOND_CHANCE = 1e-9


def assign_folds(sample: Sample, options: Options, rng: np.random.Generator) -> IntArray:
    """Return each row's fold, numbered from zero."""
    if options.folds is None:
        return _stratified_folds(sample, options.nsplits, rng)
    folds = sample.fold_labels
    if folds is None:
        folds = _splitter_folds(sample, options.splitter, rng)
    _check_own_folds(folds, sample, options.nsplits)
    _warn_if_sorted_by_arm(folds, sample)
    return folds


def train_test_rows(folds: IntArray, fold: int) -> tuple[IntArray, IntArray]:
    """Return a fold's training and test rows. A single fold trains on its own rows."""
    train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
    return (train if len(train) else test), test


def rows_by_fold(folds: IntArray) -> Iterator[IntArray]:
    """Yield the rows of each fold."""
    return (np.flatnonzero(folds == fold) for fold in range(folds.max() + 1))


def _stratified_folds(sample: Sample, n_folds: int, rng: np.random.Generator) -> IntArray:
    """Line the units up by stratum, in random order within each, and deal them out in turn."""
    clusters = sample.units.clusters
    n_units = len(sample) if clusters is None else int(clusters.max()) + 1
    if n_units < n_folds:
        raise ValueError(
            f"nsplits={n_folds} is more than the {n_units} "
            f"{'rows' if clusters is None else 'clusters'}. Lower nsplits."
        )
    keys = _strata(sample)
    if clusters is not None:
        # A cluster's stratum is the range of arms in it, so clusters of one arm are spread out.
        ranges = [pd.Series(key).groupby(clusters).agg(["min", "max"]) for key in keys]
        keys = [column for frame in ranges for column in frame.to_numpy().T]
    order = rng.permutation(n_units)
    if keys:
        order = order[np.lexsort([key[order] for key in reversed(keys)])]
    folds = np.empty(n_units, dtype=np.intp)
    folds[order] = np.arange(n_units) % n_folds
    return folds if clusters is None else folds[clusters]


def _strata(sample: Sample) -> list[IntArray]:
    """Codes in order of first appearance, so that relabelling the arms changes no fold."""
    variables: list[Any] = [sample.z, sample.a, sample.observed]
    if sample.binary_outcome:
        variables.append(sample.y)
    return [pd.factorize(values)[0].astype(np.int16) for values in variables if len(values)]


def _assigned_arms(sample: Sample) -> IntArray:
    """The instrument, or else the treatment, or else one arm for all."""
    return next(codes for codes in (sample.z, sample.a, np.zeros(len(sample), int)) if len(codes))


def _splitter_folds(sample: Sample, splitter: Any, rng: np.random.Generator) -> IntArray:
    splitter = seeded_clone(splitter, int(rng.integers(2**31)))
    name, strata = type(splitter).__name__, _assigned_arms(sample)
    groups = {"groups": sample.units.clusters} if uses_groups(splitter) else {}
    if groups and sample.units.clusters is None:
        raise ValueError(f"folds={name} splits by group. Pass clusters too.")
    folds, times_tested = np.zeros(len(sample), dtype=np.intp), np.zeros(len(sample))
    try:
        for fold, (train, test) in enumerate(splitter.split(sample.x.matrix, strata, **groups)):
            folds[test] = fold
            times_tested[test] += 1 if len(train) + len(test) == len(sample) else np.nan
    except (IndexError, ValueError) as error:
        raise ValueError(
            f"folds={name} cannot split the {len(sample):,} rows that are analysed ({error}). "
            "Pass a fold label for each row, or leave out folds."
        ) from error
    if n_wrong := np.count_nonzero(times_tested != 1):
        raise ValueError(
            f"folds must test each row once and train on all the others, but {name} does not "
            f"for {n_wrong:,} rows. Use KFold, StratifiedKFold or GroupKFold; for repeated "
            "splits, use repeats in place of folds."
        )
    return folds


def _check_own_folds(folds: IntArray, sample: Sample, nsplits: int) -> None:
    n_folds = folds.max() + 1
    if nsplits not in (DEFAULT_FOLDS, n_folds):
        raise ValueError(f"nsplits={nsplits}, but folds has {n_folds} folds. Leave out nsplits.")
    if n_folds == 1 and nsplits != 1:
        raise ValueError("folds has one label. Give at least two, or nsplits=1 for no splitting.")
    if sample.units.clusters is not None:
        n_split = (pd.Series(folds).groupby(sample.units.clusters).nunique() > 1).sum()
        if n_split:
            raise ValueError(
                f"folds splits {n_split:,} clusters between folds. Give each cluster one fold, "
                "or leave out folds."
            )


def _warn_if_sorted_by_arm(folds: IntArray, sample: Sample) -> None:
    """A fold rich in one arm is scored by a model that saw too little of it."""
    counts = pd.crosstab(folds, _assigned_arms(sample)).to_numpy()
    # Clusters make folds uneven by chance, and an arm in a single fold is refused later.
    if sample.units.clusters is not None or np.count_nonzero(counts, axis=0).min() < 2:
        return
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(sample)
    statistic = np.sum((counts - expected) ** 2 / expected)
    if statistic and chdtrc(np.prod(np.subtract(counts.shape, 1)), statistic) < _BEYOND_CHANCE:
        shares = counts[:, -1] / counts.sum(axis=1)
        warn(
            f"The last arm's share of a fold runs from {shares.min():.0%} to {shares.max():.0%}, "
            "which distorts the held-out propensities. If the rows are sorted, shuffle the "
            "folds, or leave out folds."
        )
