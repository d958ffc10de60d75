"""A rich fixed basis: the functions of the columns that a smoothness prior ranks highest."""

from itertools import combinations

import numpy as np

from npcausal._subsample import some_rows
from npcausal._typing import FloatArray, IntArray
from npcausal.learners.base import standardisation
from npcausal.learners.screening import marginal_relevance, ranked
from npcausal.learners.smooth_features import Waves, takes_many_values

_MOST_CURVES, _WAVES = 20, 16
# Products are formed from this many of the leading one-column functions.
_IN_PAIRS, _IN_TRIPLES = 60, 12
_PILOT_ROWS = 20_000
_FEWEST_GROUPS, _MOST_GROUPS = 50, 1500
# The share of the prior spread evenly over the columns, whatever they seem to predict.
_EVEN_SHARE = 0.15
# In standard deviations: where linear terms are cut off, and where tails begin.
_LINEAR_LIMIT, _TAIL_START = 5, 3


class SeriesBasis:
    """The constant, one-column functions, and products of two or three from different columns.

    A column's functions are its linear term, cosine waves, and a quadratic in each long tail.
    `prior` holds each feature's prior variance, in falling order from the constant's infinity.
    Columns that predict the targets get more of it, and so more and rougher features.
    Indicators of many small groups come last, beyond `size` and with infinite prior variance.
    """

    def __init__(self, x: FloatArray, targets: FloatArray, weights: FloatArray, size: int) -> None:
        mean, scale = standardisation(x, weights)
        levels = _small_groups(x)
        rows = some_rows(len(x), _PILOT_ROWS)
        x, targets, weights = (x[rows] - mean) / scale, targets[rows], weights[rows]
        others = np.setdiff1d(np.arange(x.shape[1]), levels)
        relevance = np.zeros(x.shape[1])
        relevance[others] = _relevance(x[:, others], targets, weights)
        self.columns = np.r_[_positive_ranked(relevance)[:size], levels]
        self.mean, self.scale = mean[self.columns], scale[self.columns]
        x, relevance = x[:, self.columns], relevance[self.columns]
        many_values = takes_many_values(x)
        self.curved = np.flatnonzero(many_values)[:_MOST_CURVES]
        self.waves = Waves(x[:, self.curved], weights, _WAVES)
        tail_sizes = np.sqrt(np.average(self._tails(x) ** 2, axis=1, weights=weights))
        self.tail_scale = (1 / (tail_sizes[:, None] + 0.01)).astype("f")

        # The atoms: the constant, each column, each tail, and each wave of each curved column.
        frequency = np.repeat(np.arange(1.0, _WAVES + 1), len(self.curved))
        column = np.r_[0, np.arange(len(relevance)), np.tile(self.curved, 2 + _WAVES)]
        alone = (
            relevance[column] * np.r_[0, np.full(len(relevance), 2), tail_sizes > 0, frequency**-2]
        )
        alone[0] = np.inf
        # In products, a curved column's first wave stands in for its linear term.
        joint = relevance[column] * np.r_[0, ~many_values, 0 * tail_sizes, frequency**-1.5]
        factors, prior = _leading_products(alone, joint, column, size)
        level_atoms = 1 + np.arange(len(relevance) - len(levels), len(relevance))
        self.factors = np.vstack([factors, np.pad(level_atoms[:, None], [(0, 0), (0, 2)])])
        self.prior = np.r_[prior, np.full(len(levels), np.inf)]
        unused = (len(column) - 1 - self.factors.max()) // max(len(self.curved), 1)
        self.waves.count = max(_WAVES - unused, 1)

    def __call__(self, x: FloatArray) -> FloatArray:
        """Return features × rows, in single precision."""
        x = ((x[:, self.columns] - self.mean) / self.scale).astype("f")
        atoms = np.vstack(
            [
                np.ones(len(x), "f"),
                x.T.clip(-_LINEAR_LIMIT, _LINEAR_LIMIT),
                self._tails(x) * self.tail_scale,
                self.waves(x[:, self.curved]).reshape(-1, len(x)) * np.sqrt(2, dtype="f"),
            ]
        )
        features = atoms[self.factors[:, 0]]
        for factor in self.factors.T[1:]:
            features[factor > 0] *= atoms[factor[factor > 0]]
        return features

    def _tails(self, x: FloatArray) -> FloatArray:
        curved = x.T[self.curved]
        return np.maximum(np.vstack([curved, -curved]) - _TAIL_START, 0) ** 2


def _small_groups(x: FloatArray) -> IntArray:
    """The indicators of many small groups, such as families, if there are such columns.

    Shrinking each group's effect would leave confounding that adds up over the groups.
    """
    low, high = x.min(axis=0), x.max(axis=0)
    at_low, at_high = np.sum(x == low, axis=0), np.sum(x == high, axis=0)
    rarer = np.minimum(at_low, at_high)
    small = np.flatnonzero((at_low + at_high == len(x)) & (rarer < len(x) / _FEWEST_GROUPS))
    return small if _FEWEST_GROUPS < len(small) <= min(_MOST_GROUPS, len(x) / 2) else small[:0]


def _leading_products(
    alone: FloatArray, joint: FloatArray, column: IntArray, size: int
) -> tuple[IntArray, FloatArray]:
    """Return the best features, as three atoms each (0 is the constant), and their priors."""
    factors, priors = [np.pad(np.arange(len(alone))[:, None], [(0, 0), (0, 2)])], [alone]
    for order, count in (2, _IN_PAIRS), (3, _IN_TRIPLES):
        atoms = np.array(list(combinations(_positive_ranked(joint)[:count], order)), int).reshape(
            -1, order
        )
        atoms = atoms[np.diff(np.sort(column[atoms])).all(axis=1)]
        factors.append(np.pad(atoms, [(0, 0), (0, 3 - order)]))
        priors.append(joint[atoms].prod(axis=1))
    prior = np.concatenate(priors)
    best = _positive_ranked(prior)[:size]
    return np.vstack(factors)[best], prior[best]


def _positive_ranked(values: FloatArray) -> IntArray:
    """The positions of the positive values, largest first."""
    return ranked(values)[: np.count_nonzero(values.round(10))]


def _relevance(x: FloatArray, targets: FloatArray, weights: FloatArray) -> FloatArray:
    """Shares that sum to one: part equal, and part for what a column explains beyond chance."""
    mean, scale = standardisation(targets, weights)
    chance = 2 * np.log(max(x.shape[1], 1) + 1) / len(x)
    relevance: FloatArray = np.zeros(x.shape[1])
    for target in ((targets - mean) / scale).T:
        explained = np.maximum(marginal_relevance(x, target[:, None], weights) - chance, 0)
        relevance += explained / (explained.sum() + chance)
    relevance = np.sqrt(relevance)
    relevance *= (1 - _EVEN_SHARE) / (relevance.sum() or 1)
    relevance += _EVEN_SHARE / max(len(relevance), 1)
    return relevance / (relevance.sum() or 1)
