"""Compare a fitted density with the data in small balls, which resolve what a grid cannot.

The ball around a new point that holds k training rows has E log P(ball) = ψ(k) − ψ(n + 1), for any
law and metric. So log P(ball) − log P̂(ball) has mean zero if the fit is right. Otherwise its mean
is the part of KL(p ‖ p̂) that is coarser than the balls.
"""

from itertools import chain

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.densities.fitted import Nodes
from npcausal.densities.frame import Frame
from npcausal.densities.ties import unround

# A grid resolves one dimension. Beyond five a ball is wide, and finding it is slow.
DIMENSIONS = range(2, 6)
_NODES_PER_BALL = 24


def neighbour_count(n: int) -> int:
    """Ever more, so that their noise vanishes, and an ever smaller share of the rows."""
    return max(round(n ** (1 / 3) / 2.4), 3)


def nodes_for_balls(n: int) -> int:
    return _NODES_PER_BALL * n // neighbour_count(n)


def relative_radius(n: int, dimension: int) -> float:
    """A typical ball's radius over that of the data."""
    return float((neighbour_count(n) / n) ** (1 / dimension))


def log_mass_ratios(
    train: Sample, new: FloatArray, nodes: Nodes, rng: np.random.Generator
) -> FloatArray:
    """log P(ball) − log P̂(ball) around each new point, for the density behind `nodes`."""
    n, frame = len(train), Frame.of(train.x.matrix)
    points = unround(frame.standardise(np.vstack([train.x.matrix, new])), rng)
    covariance = np.cov(points[:n].T) + 1e-10 * np.eye(points.shape[1])
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    centres, k = points[n:] @ whitening, neighbour_count(n)
    distances, nearest = KDTree(points[:n] @ whitening).query(centres, k)

    weights = train.weights[nearest] / train.weights.mean()
    mean, variance = weights.mean(axis=1), weights.var(axis=1, ddof=1) / k
    observed = digamma(k) - digamma(n + 1) + np.log(mean) + variance / mean**2 / 2

    tree = KDTree(frame.standardise(nodes.points) @ whitening, balanced_tree=False)
    inside = tree.query_ball_point(centres, distances[:, -1], return_sorted=False)
    balls = np.repeat(np.arange(len(new)), [len(each) for each in inside])
    members = np.fromiter(chain.from_iterable(inside), np.intp, len(balls))
    return observed - nodes.log_masses(balls, members, len(new))
