"""The additive member: a smooth curve for each column, and surfaces for a few pairs."""

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.learners.base import BasisClassifier, BasisModel, BasisRegressor
from npcausal.learners.penalised import fit_ridge
from npcausal.learners.screening import leading_columns
from npcausal.learners.smooth_features import Waves, takes_many_values

_MOST_CURVES, _CURVE_WAVES = 10, 8
_MOST_PAIRS, _PAIR_WAVES = 6, 3
# Three standard deviations above the mean of a pair's chi-squared statistic under no interaction.
_PAIR_THRESHOLD = _PAIR_WAVES**2 + 3 * np.sqrt(2) * _PAIR_WAVES
# Curves differ between groups only while that takes at most this many features.
_MOST_GROUP_FEATURES = 120


class _AdditiveBasis(BasisModel):
    _most_columns = 30

    def _learn_basis(self, x: FloatArray, targets: FloatArray, weights: FloatArray) -> IntArray:
        curved = np.flatnonzero(takes_many_values(x))
        self.curved_ = curved[leading_columns(x[:, curved], targets, weights, _MOST_CURVES)]
        self.waves_ = Waves(x[:, self.curved_], weights, _CURVE_WAVES)
        n_curves = len(self.curved_)
        affordable = self.n_forced * n_curves * (1 + _PAIR_WAVES) <= _MOST_GROUP_FEATURES
        self.forced_mean_ = np.average(x[:, : self.n_forced * affordable], axis=0, weights=weights)
        by_group = len(self.forced_mean_) * n_curves
        blocks = np.r_[
            np.repeat([0, 1, 2], [x.shape[1] - self.n_forced, by_group, by_group * _PAIR_WAVES]),
            3 + np.tile(np.arange(n_curves), _CURVE_WAVES),
        ]
        self.pairs_: list[tuple[int, int]] = []
        design = self._design(x)
        pilot = design @ fit_ridge(design, self._with_unpenalised(blocks), targets, weights)
        self.pairs_ = self._interacting_pairs(x, targets - pilot, weights)
        return np.r_[blocks, 3 + n_curves + np.repeat(np.arange(len(self.pairs_)), _PAIR_WAVES**2)]

    def _interacting_pairs(
        self, x: FloatArray, residuals: FloatArray, weights: FloatArray
    ) -> list[tuple[int, int]]:
        """Test every product of two columns' first waves against the residuals."""
        n_curves = len(self.curved_)
        waves = self.waves_(x[:, self.curved_])[:_PAIR_WAVES].reshape(-1, len(x))
        waves -= (waves @ weights / weights.sum())[:, None]
        squares, statistic = waves**2, np.zeros((len(waves), len(waves)))
        for r in residuals.T:
            variance = squares * (weights * r**2) @ squares.T + 1e-12
            statistic += (waves * (weights * r) @ waves.T) ** 2 / variance / residuals.shape[1]
        by_pair = np.triu(statistic.reshape((_PAIR_WAVES, n_curves) * 2).sum(axis=(0, 2)), k=1)
        best = np.argsort(-by_pair, axis=None, kind="stable")[:_MOST_PAIRS]
        return [divmod(i, n_curves) for i in best.tolist() if by_pair.flat[i] > _PAIR_THRESHOLD]

    def _basis(self, x: FloatArray) -> FloatArray:
        waves = self.waves_(x[:, self.curved_])
        # Damping makes one ridge penalty weigh more on the rougher waves.
        damped = waves * np.arange(1, _CURVE_WAVES + 1)[:, None, None] ** -1.5
        groups = (x[:, : len(self.forced_mean_)] - self.forced_mean_).T
        low = waves[:_PAIR_WAVES]
        parts = [
            x.T[self.n_forced :],
            groups[:, None] * x.T[self.curved_],
            groups[:, None, None] * damped[:_PAIR_WAVES],
            damped,
            *(low[:, None, i] * low[None, :, j] for i, j in self.pairs_),
        ]
        return np.vstack([part.reshape(-1, len(x)) for part in parts]).T


class AdditiveRegressor(BasisRegressor, _AdditiveBasis):
    """A penalised additive model with pairwise interactions, for one target or several.

    The 30 most relevant columns enter linearly, ten of them also as cosine series, and up to six
    pairs as products of series. Each curve and pair has its own penalty, which maximises the
    marginal likelihood.

    Parameters
    ----------
    n_forced : int, default 0
        The number of leading columns that are 0/1 indicators of groups, such as treatment arms.
        They enter unpenalised, and the other columns' effects may differ between the groups.
    max_rows : int, optional
        The most rows of each group to fit on. By default 50,000, or a sixteenth of all rows.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> y = np.sin(2 * x[:, 0]) + x[:, 1]
    >>> AdditiveRegressor().fit(x, y).score(x, y) > 0.95
    True
    """


class AdditiveClassifier(BasisClassifier, _AdditiveBasis):
    """The logistic version of `AdditiveRegressor`, for two or more classes.

    Parameters
    ----------
    n_forced : int, default 0
        As for `AdditiveRegressor`.
    max_rows : int, optional
        The most rows of each class to fit on, with the same default.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> y = np.sin(2 * x[:, 0]) + x[:, 1] > 0.5
    >>> AdditiveClassifier().fit(x, y).score(x, y) > 0.85
    True
    """
