"""Read the study's design: sampling weights, clusters and the caller's folds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray, IntArray
from npcausal.data.containers import Variable
from npcausal.data.messages import counted, in_rows
from npcausal.data.sample import Units
from npcausal.data.text import MISSING_WORDS, clean_numbers, read_numbers
from npcausal.data.values import (
    Levels,
    folded,
    natural_order,
    read_levels,
    refuse_gaps,
    refuse_lookalikes,
)


def read_units(index: pd.Index, given: Mapping[str, Variable], digests: set[str]) -> Units:
    weights, clusters = given.get("weights"), given.get("clusters")
    return Units(
        index,
        np.ones(len(index)) if weights is None else with_mean_one(read_weights(weights)),
        None if clusters is None else read_clusters(clusters),
        frozenset(digests),
    )


def read_weights(weights: Variable) -> FloatArray:
    """The weights as given, zeros included."""
    title, index = weights.title, weights.frame.index
    values = read_numbers(weights.column, title)
    refuse_gaps(np.isnan(values), index, title)
    if (values < 0).any():
        raise ValueError(
            f"{title} is negative {in_rows(values < 0, index)}. Sampling weights are positive, "
            "or zero to leave a row out: correct those values."
        )
    if not values.any():
        raise ValueError(
            f"{title} is zero in all {counted(len(values), 'row')}. Give some a positive weight."
        )
    return values


def with_mean_one(weights: FloatArray) -> FloatArray:
    relative = weights / weights.max()  # so that the sum cannot overflow
    return relative / relative.mean()


def read_clusters(clusters: Variable) -> IntArray:
    """Codes from zero, in order of first appearance."""
    levels = _groups(clusters, "cluster", "Leave `clusters` out if the rows are independent.")
    return pd.factorize(levels.codes)[0]


def read_folds(folds: Variable) -> IntArray:
    """Codes from zero, in the order of the sorted labels."""
    levels = _groups(folds, "fold", "Pass nsplits=1 for no splitting.")
    labels = levels.labels
    numbers = clean_numbers(labels)
    keys = list(map(natural_order, labels)) if numbers is None else numbers.tolist()
    return np.argsort(sorted(range(len(labels)), key=keys.__getitem__))[levels.codes]


def _groups(variable: Variable, noun: str, alternative: str) -> Levels:
    title, index = variable.title, variable.frame.index
    levels = read_levels(variable.column, title)
    gaps = levels.codes < 0
    if not isinstance(levels.values, np.ndarray):  # numbers have one spelling
        refuse_lookalikes(levels, index, title)
        # 'NA' is left alone: it is Namibia and North America.
        unknown = [label != "NA" and folded(label) in MISSING_WORDS for label in levels.labels]
        gaps |= levels.rows_with(unknown)
    refuse_gaps(gaps, index, title)
    if len(levels.values) == 1:
        raise ValueError(
            f"{title} puts all {counted(len(index), 'row')} in a single {noun}, "
            f"'{levels.labels[0]}', but at least two are needed. {alternative}"
        )
    return levels
