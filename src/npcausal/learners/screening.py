"""Find the columns that matter, cheaply."""

import numpy as np

from npcausal._subsample import some_rows
from npcausal._typing import FloatArray, IntArray

_SCREENING_ROWS = 20_000


def marginal_relevance(x: FloatArray, targets: FloatArray, weights: FloatArray) -> FloatArray:
    """The targets' variance that each column explains alone, through a trend and a bend."""
    rows = some_rows(len(x), _SCREENING_ROWS)
    x, targets, weights = x[rows], targets[rows], weights[rows]
    shares = weights / weights.sum()
    centred = (targets - shares @ targets) * shares[:, None]
    trend = x / np.sqrt(4 + x * x)
    trend -= shares @ trend
    trend /= np.sqrt(shares @ trend**2) + 1e-9
    bend = trend**2
    bend -= 1 + trend * (shares @ (bend * trend))
    bend /= np.sqrt(shares @ bend**2) + 1e-3
    return np.sum((trend.T @ centred) ** 2 + (bend.T @ centred) ** 2, axis=1)


def leading_columns(
    x: FloatArray, targets: FloatArray, weights: FloatArray, count: int
) -> IntArray:
    """Return, in order of position, the `count` standardised columns that matter most.

    Half are picked on their own merit, and half for what they add to the best of those.
    """
    if x.shape[1] <= count:
        return np.arange(x.shape[1])
    first = ranked(marginal_relevance(x, targets, weights))[: count // 2]
    design = np.column_stack([np.ones(len(x)), x[:, first[: int(weights.sum() / 20) + 1]]])
    weighted = design.T * weights
    gram = weighted @ design + np.eye(design.shape[1])
    added = marginal_relevance(
        x, targets - design @ np.linalg.solve(gram, weighted @ targets), weights
    )
    added[first] = np.inf
    return np.sort(ranked(added)[:count])


def ranked(relevance: FloatArray) -> IntArray:
    """Positions, largest first. Position, not rounding error, breaks ties."""
    return np.argsort(-relevance.round(10), kind="stable")
