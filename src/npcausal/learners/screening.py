"""Find the columns that matter, cheaply."""

import numpy as np

from npcausal._subsample import blocks_of, some_rows
from npcausal._typing import FloatArray, IntArray

_SCREENING_ROWS = 20_000
_CELLS_PER_BLOCK = 40_000


def marginal_relevance(x: FloatArray, targets: FloatArray, weights: FloatArray) -> FloatArray:
    """The targets' variance that each column explains alone, through a trend and a bend."""
    rows = some_rows(len(x), _SCREENING_ROWS)
    x, targets, weights = x[rows], targets[rows], weights[rows]
    shares = weights / weights.sum()
    centred = (targets - shares @ targets) * shares[:, None]
    # Wide data go a few columns at a time, which then stay in the cache.
    width = max(_CELLS_PER_BLOCK // len(x), 8)
    blocks = (x[:, columns] for columns in blocks_of(max(x.shape[1], 1), width))
    return np.concatenate([_explained(np.array(b.T, order="C"), shares, centred) for b in blocks])


def _explained(trend: FloatArray, shares: FloatArray, centred: FloatArray) -> FloatArray:
    """`trend` starts as columns × rows, and is overwritten."""
    scratch = np.square(trend)
    scratch += 4
    trend /= np.sqrt(scratch, out=scratch)
    trend -= (trend @ shares)[:, None]
    bend = np.square(trend)
    scale = np.sqrt(bend @ shares) + 1e-9
    trend *= (1 / scale)[:, None]
    bend *= (1 / scale**2)[:, None]
    skew = np.multiply(bend, trend, out=scratch) @ shares
    bend -= np.multiply(trend, skew[:, None], out=scratch)
    bend -= 1
    bend_scale = np.sqrt(np.square(bend, out=scratch) @ shares) + 1e-3
    return np.sum((trend @ centred) ** 2 + (bend @ centred / bend_scale[:, None]) ** 2, axis=1)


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
