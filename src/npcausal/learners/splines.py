"""The sparse member: adaptive splines with interactions."""

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.learners.base import BasisClassifier, BasisModel, BasisRegressor, widened_range
from npcausal.learners.blocks import normal_equations, row_blocks
from npcausal.learners.penalised import inverse_root
from npcausal.learners.spline_search import SplineSearch
from npcausal.learners.terms import TermValues

_MOST_LEVERAGE = 0.5


class _SplineBasis(BasisModel):
    _most_columns = 120

    def _learn_basis(self, x: FloatArray, targets: FloatArray, weights: FloatArray) -> IntArray:
        logistic = isinstance(self, BasisClassifier)
        search = SplineSearch(x, targets, weights, self.n_forced, self.n_features_in_, logistic)
        self.terms_ = search.run()
        return np.zeros(len(self.terms_), dtype=int)

    def _basis(self, x: FloatArray) -> FloatArray:
        return TermValues(x.T)(self.terms_).T

    def _fitting_weights(self, design: FloatArray, weights: FloatArray) -> FloatArray:
        """Leave out rows that decide their own fit, since a term resting on one row is a guess."""
        blocks = row_blocks(len(design))
        squares = np.sum([weights[rows] @ design[rows] ** 2 for rows in blocks], axis=0)
        self.norms_ = np.sqrt(squares / weights.sum()) + 1e-12
        for _ in range(2):  # a pair of outliers shows itself one at a time
            gram = normal_equations(design, weights, weights)[0] / np.outer(
                self.norms_, self.norms_
            )
            gram += 0.01 * np.eye(design.shape[1])
            whitener = (inverse_root(gram)[1 + self.n_forced :] / self.norms_).T
            leverages = [np.square(design[rows] @ whitener).sum(axis=1) for rows in blocks]
            trusted = np.concatenate(leverages) < _MOST_LEVERAGE
            if trusted.all() or not trusted.any():
                break
            weights = weights * trusted
        self.axes_ = np.linalg.eigh(gram)[1]
        rotation = self.axes_ / self.norms_[:, None]
        rotated = (design[rows][weights[rows] > 0] @ rotation for rows in blocks)
        ends = [end(each, axis=0) for each in rotated if len(each) for end in (np.min, np.max)]
        self.axis_range_ = widened_range(np.array(ends), margin=1)
        return weights

    def _new_design(self, x: FloatArray) -> FloatArray:
        """Limit each principal axis: terms that cancel in training can explode outside it."""
        rotated = self._design(x) / self.norms_ @ self.axes_
        return np.clip(rotated, *self.axis_range_) @ self.axes_.T * self.norms_


class AdaptiveSplineRegressor(BasisRegressor, _SplineBasis):
    """Adaptive regression splines, for one target or several.

    Stepwise selection builds products of up to three linear, step and hinge functions of the 120
    most relevant columns, as MARS does (Friedman 1991). A ridge refit follows.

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
    >>> y = (x[:, 0] > 0) + x[:, 1] * x[:, 2]
    >>> AdaptiveSplineRegressor().fit(x, y).score(x, y) > 0.95
    True
    """


class AdaptiveSplineClassifier(BasisClassifier, _SplineBasis):
    """The logistic version of `AdaptiveSplineRegressor`, for two or more classes.

    Parameters
    ----------
    n_forced : int, default 0
        As for `AdaptiveSplineRegressor`.
    max_rows : int, optional
        The most rows of each class to fit on, with the same default.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> y = (x[:, 0] > 0) + x[:, 1] * x[:, 2] > 0.5
    >>> AdaptiveSplineClassifier().fit(x, y).score(x, y) > 0.85
    True
    """
