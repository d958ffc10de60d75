"""Test an estimand's influence function on a small distribution where everything is exact."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from math import ceil, prod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from npcausal._typing import FloatArray
from npcausal.estimators.custom import fit_estimand
from npcausal.inference.gateaux import check_gateaux
from npcausal.results.fit import Fit
lazy from npcausal.calculus import estimate

MOST_POINTS = 500
_LEAST_ROWS = 40  # estimators refuse fewer, so the support is repeated


def check_influence(
    estimand: Any,
    support: Mapping[str, Iterable[object]],
    definition: Callable[[pd.DataFrame, FloatArray], float | Mapping[str, float]] | None = None,
    *,
    random_state: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Check that an estimand's influence function is its Gateaux derivative.

    Every combination of the values in `support` gets a random probability. There each nuisance is
    known exactly, and the influence function at a point must equal the estimand's numerical
    derivative toward that point. A pass says nothing about convergence rates or overlap.

    Parameters
    ----------
    estimand : Expression, dict of them, or an object with ``learn``, ``score`` and ``finish``
    support : dict
        A few values for each column, in at most 500 combinations. For an object, the columns
        ``y``, ``a`` and, optionally, ``z`` play those parts, and the others are covariates. A NaN
        among the values of ``y`` is an outcome that is missing at random.
    definition : callable, optional
        ``definition(points, masses)`` returns the estimand's true value, or a dict of them by
        row, for a frame of points and their probabilities. Without it the check differentiates
        the estimator's own value, which cannot show that this is the estimand you meant.
    random_state : int, Generator or None, default 0
        Seeds the probabilities.

    Returns
    -------
    DataFrame
        By row and point: the `influence` value and the numerical `derivative`.

    Raises
    ------
    InfluenceError
        If they differ, naming the worst point.

    Examples
    --------
    >>> from npcausal.calculus import E, col
    >>> from npcausal.protocol import check_influence
    >>> explained = E(E(col("y"), given="x") ** 2)
    >>> table = check_influence(explained, {"x": [0, 1], "y": [-1, 0.5, 3]})
    >>> bool((table["influence"] - table["derivative"]).abs().max() < 1e-6)
    True
    """
    levels = {name: list(dict.fromkeys(values)) for name, values in support.items()}
    if not 2 <= (count := prod(map(len, levels.values()))) <= MOST_POINTS:
        raise ValueError(
            f"support has {count:,} combinations of values, but needs from 2 to {MOST_POINTS}. "
            "Give two or three values for each column."
        )
    points = pd.DataFrame(product(*levels.values()), columns=list(levels))
    copies = max(ceil(_LEAST_ROWS / count), 2)
    data = pd.concat([points] * copies, ignore_index=True)

    def fit(masses: FloatArray) -> Fit:
        # A tree that is grown in full predicts the weighted mean of each cell.
        exact = {"sl_lib": [DecisionTreeRegressor()], "nsplits": 1, "calibrate": False, "clip": 0}
        options: dict[str, Any] = {"data": data, "weights": masses, "allow_poor_overlap": True}
        options |= exact
        if not hasattr(estimand, "learn"):
            return estimate(estimand, discrete=True, **options)
        x, z = (
            [name for name in levels if name not in ("y", "a", "z")],
            "z" if "z" in levels else None,
        )
        return fit_estimand(estimand, "y", "a", x, z=z, missing="mar", **options)

    fitted = fit(np.tile(np.random.default_rng(random_state).uniform(0.2, 1.8, count), copies))

    def value(masses: FloatArray) -> Mapping[str, float]:
        if definition is None:
            return fit(masses).res["est"].to_dict()
        true = definition(points.copy(), masses.reshape(copies, count).sum(axis=0))
        return true if isinstance(true, Mapping) else dict.fromkeys(fitted, true)

    return check_gateaux({name: fitted[name] for name in fitted}, value, points)
