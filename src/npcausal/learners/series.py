"""A rich fixed basis: the products of cosine waves that a smoothness prior ranks highest."""

from itertools import combinations

import numpy as np

from npcausal._typing import FloatArray
from npcausal.learners.base import standardisation
from npcausal.learners.screening import marginal_relevance
from npcausal.learners.smooth_features import Waves, takes_many_values

_MOST_CURVES, _WAVES = 20, 16
# Products are formed from this many of the leading one-column functions.
_IN_PAIRS, _IN_TRIPLES = 60, 12
_PILOT_ROWS = 20_000
# The share of the prior spread evenly over the columns, whatever they seem to predict.
_EVEN_SHARE = 0.3
# Linear terms are cut off at this many standard deviations.
_LINEAR_LIMIT = 5


class SeriesBasis:
    """The constant, linear terms, waves, and products of two or three from different columns.

    `prior` holds each feature's prior variance, in falling order from the constant's infinity.
    Columns that predict the targets get more of it, and so more and rougher features.
    """

    def __init__(self, x: FloatArray, targets: FloatArray, weights: FloatArray, size: int) -> None:
        stride = -(-len(x) // _PILOT_ROWS)
        x, targets, weights = x[::stride], targets[::stride], weights[::stride]
        mean, scale = standardisation(x, weights)
        x = (x - mean) / scale
        relevance = _relevance(x, targets, weights)
        self.columns = np.argsort(-relevance.round(10), kind="stable")[:size]
        self.mean, self.scale = mean[self.columns], scale[self.columns]
        x, relevance = x[:, self.columns], relevance[self.columns]
        many_values = takes_many_values(x)
        self.curved = np.flatnonzero(many_values)[:_MOST_CURVES]
        self.waves = Waves(x[:, self.curved], weights, _WAVES)

        # The atoms are the constant, each column, and then each wave of each curved column.
        column = np.r_[-1, np.arange(len(relevance)), np.tile(self.curved, _WAVES)]
        frequency = np.r_[
            np.zeros(1 + len(relevance)), np.repeat(np.arange(1, _WAVES + 1), len(self.curved))
        ]
        roughness = np.maximum(frequency, 1)
        alone = relevance[column] * np.where(frequency, roughness**-2.0, 2)
        # In products, a curved column's first wave stands in for its linear term.
        joint = relevance[column] * roughness**-1.5 * ((frequency > 0) | ~many_values[column])
        alone[0], joint[0] = np.inf, 0
        leading = np.argsort(-joint.round(10), kind="stable")[: np.count_nonzero(joint)]
        factors, prior = [np.c_[np.arange(len(alone)), np.zeros((len(alone), 2), int)]], [alone]
        for order, count in (2, _IN_PAIRS), (3, _IN_TRIPLES):
            atoms = np.array(list(combinations(leading[:count], order)), int).reshape(-1, order)
            atoms = atoms[np.diff(np.sort(column[atoms])).all(axis=1)]
            factors.append(np.pad(atoms, [(0, 0), (0, 3 - order)]))
            prior.append(joint[atoms].prod(axis=1))
        best = np.argsort(-np.concatenate(prior).round(12), kind="stable")[:size]
        self.factors, self.prior = np.vstack(factors)[best], np.concatenate(prior)[best]
        self.waves.count = max(int(frequency[self.factors].max()), 1)  # no more than are used

    def __call__(self, x: FloatArray) -> FloatArray:
        """Return features × rows, in single precision."""
        x = ((x[:, self.columns] - self.mean) / self.scale).astype("f")
        waves = self.waves(x[:, self.curved]).reshape(-1, len(x))
        waves *= np.sqrt(2, dtype="f")
        atoms = np.vstack([np.ones(len(x), "f"), x.T.clip(-_LINEAR_LIMIT, _LINEAR_LIMIT), waves])
        features = atoms[self.factors[:, 0]]
        for factor in self.factors.T[1:]:
            features[factor > 0] *= atoms[factor[factor > 0]]
        return features


def _relevance(x: FloatArray, targets: FloatArray, weights: FloatArray) -> FloatArray:
    """Shares that sum to one: part equal, and part for what a column explains beyond chance."""
    relevance = np.zeros(x.shape[1])
    mean, scale = standardisation(targets, weights)
    for target in ((targets - mean) / scale).T:
        chance = 2 * np.log(x.shape[1] + 1) / len(x)
        explained = np.maximum(marginal_relevance(x, target[:, None], weights) - chance, 0)
        relevance += explained / (explained.sum() + chance)
    relevance = np.sqrt(relevance)
    relevance = (1 - _EVEN_SHARE) * relevance / (relevance.sum() or 1) + _EVEN_SHARE / len(
        relevance
    )
    return relevance / relevance.sum()
