"""Check influence values against numerical derivatives, on a distribution with finite support."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray
from npcausal.inference.estimate import Estimate
from npcausal.inference.variance import row_shares

_STEP = 1e-4  # as a share of the smallest mass
_TOLERANCE = 1e-6


class InfluenceError(AssertionError):
    """An influence function is not the derivative of its estimand."""


def check_gateaux(
    rows: Mapping[str, Estimate],
    definition: Callable[[FloatArray], Mapping[str, float]],
    points: pd.DataFrame,
) -> pd.DataFrame:
    """Compare estimates at the true nuisances with the estimand and its Gateaux derivative.

    The influence function at z is the derivative of ψ{(1 − t)P + t·δ_z} at t = 0.

    Parameters
    ----------
    rows : dict of Estimate
        From a sample with a row for each point of the support, and its mass as sampling weight.
    definition : callable
        From a vector of masses to each row's true value.
    points : DataFrame
        The sample's first rows, at which the derivative is taken.

    Returns
    -------
    DataFrame
        By row and point: the point's columns, its `influence` and the `derivative`.

    Raises
    ------
    InfluenceError
        If a value or a derivative differs by more than a part in a million.
    """
    masses = row_shares(next(iter(rows.values())).units)
    truth, step = pd.Series(definition(masses), dtype=float)[list(rows)], _STEP * masses.min()

    def moved(point: int, t: float) -> FloatArray:
        shifted = (1 - t) * masses + t * (np.arange(len(masses)) == point)
        return pd.Series(definition(shifted), dtype=float)[list(rows)].to_numpy()

    slopes = np.array([moved(at, step) - moved(at, -step) for at in range(len(points))]) / step / 2
    tables = {}
    for (name, row), derivative in zip(rows.items(), slopes.T, strict=True):
        influence, scale = row.influence[0, : len(points)], np.abs(derivative).max()
        rounding = 100 * np.finfo(float).eps * max(abs(truth[name]), scale, truth.abs().max())
        if not abs(row.est - truth[name]) <= rounding + _TOLERANCE**2 * 100 * scale:
            raise InfluenceError(
                f"With the true nuisances {name} is {row.est:.10g}, but its definition gives "
                f"{truth[name]:.10g}."
            )
        allowed = _TOLERANCE * (np.abs(derivative) + scale / 100) + rounding / step
        if not np.all((excess := np.abs(influence - derivative) - allowed) <= 0):
            worst = int(np.argmax(excess))
            raise InfluenceError(
                f"The influence function of {name} is {influence[worst]:.6g} at "
                f"{points.iloc[worst].to_dict()}, but the derivative there is "
                f"{derivative[worst]:.6g}. A correction term is missing, or has the wrong weight."
            )
        tables[name] = points.assign(influence=influence, derivative=derivative)
    return pd.concat(tables, names=["parameter", "point"])
