"""Read the arguments of a public function into a checked sample."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from npcausal.data.sample import Covariates, Sample, Units


def _look_up(value: Any, data: Any) -> Any:
    is_names = isinstance(value, list) and all(isinstance(name, str) for name in value)
    return data[value] if data is not None and (isinstance(value, str) or is_names) else value


def _arms(values: Any, reference: Any = None, treated: Any = None) -> tuple[Any, tuple[str, ...]]:
    coded = pd.Categorical(values).remove_unused_categories()
    levels = sorted(coded.categories, key=lambda level: (level != reference, level == treated))
    labels = tuple(f"{level:g}" if isinstance(level, float) else str(level) for level in levels)
    return coded.reorder_categories(levels).codes.astype(np.intp), labels


def _covariates(x: Any, n: int) -> Covariates:
    frame = pd.DataFrame(index=range(n)) if x is None else pd.DataFrame(x)
    encoded = pd.get_dummies(frame, dtype=float) if frame.shape[1] else frame
    matrix = encoded.fillna(encoded.median()).to_numpy(dtype=float).reshape(n, -1)
    informative = np.flatnonzero(np.ptp(matrix, axis=0) > 0)
    names = tuple(map(str, encoded.columns))
    return Covariates(matrix, names, informative, x if isinstance(x, pd.DataFrame) else None)


def _codes(labels: Any) -> Any:
    return None if labels is None else pd.factorize(np.asarray(labels))[0]


def _units(index: pd.Index, weights: Any, clusters: Any, values: Any) -> Units:
    given = np.ones(len(index)) if weights is None else np.asarray(weights, dtype=float)
    digest = hashlib.sha256(np.ascontiguousarray(values)).hexdigest()
    return Units(index, given / given.mean(), _codes(clusters), frozenset({digest}))


def read_sample(
    y: Any,
    a: Any,
    x: Any,
    *,
    z: Any = None,
    data: Any = None,
    weights: Any = None,
    clusters: Any = None,
    missing: str = "raise",
    ps: Any = None,
    folds: Any = None,
    reference: Any = None,
    treated: Any = None,
    two_arms: str | None = None,
) -> Sample:
    """Read an outcome, a treatment, covariates and the study's design."""
    y, a, x, z, weights, clusters, ps, folds = (
        _look_up(value, data) for value in (y, a, x, z, weights, clusters, ps, folds)
    )
    outcome = pd.Series(y).astype(float)
    codes, arms = _arms(a, reference, treated)
    instrument, levels = (np.empty(0, dtype=np.intp), ()) if z is None else _arms(z)
    if two_arms and len(arms) != 2:
        raise ValueError(f"{two_arms} needs two arms, but `a` has {len(arms)}.")
    if missing != "mar" and outcome.isna().any():
        raise ValueError('`y` has missing values. Drop those rows or pass missing="mar".')
    if ps is not None and np.ndim(ps) < 2:
        later = np.broadcast_to(np.asarray(ps, dtype=float), len(outcome))
        ps = np.column_stack([1 - later, later])
    return Sample(
        units=_units(outcome.index, weights, clusters, outcome),
        x=_covariates(x, len(outcome)),
        y=outcome.to_numpy(),
        a=codes,
        z=instrument,
        arms=arms,
        instrument_levels=levels,
        binary_outcome=bool(outcome.dropna().isin([0, 1]).all()),
        known_propensity=None if ps is None else np.asarray(ps, dtype=float),
        fold_labels=_codes(folds),
    )


def read_points(
    z: Any,
    *,
    data: Any = None,
    weights: Any = None,
    clusters: Any = None,
    missing: str = "raise",
    folds: Any = None,
) -> Sample:
    """Read the numeric variables whose density is wanted."""
    z, weights, clusters, folds = (_look_up(value, data) for value in (z, weights, clusters, folds))
    frame = pd.DataFrame(z)
    points = _covariates(z, len(frame))
    units = _units(frame.index, weights, clusters, points.matrix)
    return Sample(units, points, fold_labels=_codes(folds))
