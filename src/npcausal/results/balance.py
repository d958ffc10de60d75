"""How far apart the arms' covariate means are, before and after weighting."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from npcausal._subsample import blocks_of
from npcausal._typing import FloatArray, IntArray
from npcausal.data.sample import Covariates

_CELLS_PER_BLOCK = 2**17


@dataclass(frozen=True, eq=False)
class Balance:
    """Standardised mean differences by covariate."""

    names: tuple[str, ...] = ()
    before: tuple[float, ...] = ()
    after: tuple[float, ...] = ()

    def table(self) -> pd.DataFrame:
        """The differences in the covariates' own order."""
        index = pd.Index(self.names, name="covariate")
        return pd.DataFrame({"before": self.before, "after": self.after}, index=index, dtype=float)


def measure_balance(
    x: Covariates, arms: IntArray, n_arms: int, before: FloatArray, after: FloatArray
) -> Balance:
    """Later arm minus reference or, with more arms, the widest gap, under two sets of weights.

    Both are divided by the same deviation, pooled over arms under the `before` weights, so
    that a difference can shrink only because the means moved.
    """
    if not len(x.informative):
        return Balance()
    # Moving each column into [-2, 2] keeps squares finite and free of cancellation.
    origin = x.matrix[0]
    unit = np.maximum(x.matrix.max(axis=0), -x.matrix.min(axis=0))
    unit[unit == 0] = 1
    shares = np.array([w / np.bincount(arms, weights=w)[arms] for w in (before, after)])
    means = np.zeros((2, n_arms, len(origin)))
    squares = np.zeros((n_arms, len(origin)))
    for rows in blocks_of(len(arms), max(_CELLS_PER_BLOCK // len(origin), 1)):
        block = np.subtract(x.matrix[rows], origin, dtype=float)
        block /= unit
        by_arm = shares[:, None, rows] * (arms[rows] == np.arange(n_arms)[:, None])
        means += by_arm @ block
        squares += by_arm[0] @ np.square(block, out=block)

    deviation = np.sqrt(np.maximum(squares - means[0] ** 2, 0).mean(axis=0))
    gaps = means[:, 1] - means[:, 0] if n_arms == 2 else np.ptp(means, axis=1)
    # A covariate that is constant within arms but differs between them is infinitely far apart.
    with np.errstate(divide="ignore", invalid="ignore"):
        differences = (gaps / deviation)[:, x.informative].tolist()
    return Balance(tuple(x.names[at] for at in x.informative), *map(tuple, differences))


def worst_first(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """A balance table ordered by the absolute differences in one column."""
    return table.iloc[np.argsort(-table[column].abs().to_numpy(), kind="stable")]
