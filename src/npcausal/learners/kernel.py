"""The dense smooth member: a Gaussian-kernel ridge with a length scale for each column."""

import numpy as np

from npcausal._subsample import some_rows
from npcausal._typing import FloatArray, IntArray
from npcausal.learners.base import BasisClassifier, BasisModel, BasisRegressor
from npcausal.learners.penalised import fit_ridge
from npcausal.learners.screening import marginal_relevance
from npcausal.learners.smooth_features import Nystroem, spread_rows

# The squared inverse length scales add up to this, in units of standard deviations.
_ROUGHNESS = 0.7
_PILOT_ROWS = 2000
_TAIL_START = 3


def _short_tailed(x: FloatArray) -> FloatArray:
    """Compress far values logarithmically, so that a few outliers do not set the trend."""
    body = np.clip(x, -_TAIL_START, _TAIL_START)
    return body + np.arcsinh(2 * (x - body)) / 2


class _KernelBasis(BasisModel):
    _most_columns = 20

    def _learn_basis(self, x: FloatArray, targets: FloatArray, weights: FloatArray) -> IntArray:
        pilot_rows = some_rows(len(x), max(_PILOT_ROWS, len(x) // 10))
        n_centres = int(min(weights.sum() / 3 + 2, 50 + weights.sum() ** 0.5, 200))
        x, targets, weights = x[pilot_rows], targets[pilot_rows], weights[pilot_rows]

        # Forced columns are indicators of groups, whose surfaces should be alike but not equal.
        relevance = np.sqrt(marginal_relevance(x[:, self.n_forced :], targets, weights) + 1e-12)
        relevance = np.r_[np.full(self.n_forced, 2 * relevance.mean()), relevance]

        rows = spread_rows(_short_tailed(x), weights, n_centres)
        blocks = np.repeat([0, 1], [len(rows), x.shape[1] - self.n_forced])
        self.features_ = Nystroem(rows, np.sqrt(_ROUGHNESS * relevance / relevance.sum()))
        # A pilot fit shows which columns bend the surface, and those get shorter length scales.
        pilot = fit_ridge(self._design(x), self._with_unpenalised(blocks), targets, weights)
        coefficients = pilot[1 + self.n_forced :][: len(rows)]
        bending = self.features_.gradient_variance(rows, coefficients) ** 0.7 + 1e-100
        self.features_ = Nystroem(rows, np.sqrt(_ROUGHNESS * bending / bending.sum()))
        return blocks

    def _basis(self, x: FloatArray) -> FloatArray:
        x = _short_tailed(x)
        return np.hstack([self.features_(x), x[:, self.n_forced :]])


class KernelRegressor(BasisRegressor, _KernelBasis):
    """Gaussian-kernel ridge regression around a linear trend, for one target or several.

    It uses the 20 most relevant columns and up to 200 Nyström features. A pilot fit sets each
    column's length scale, and the penalties maximise the marginal likelihood.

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
    >>> y = np.sin(x[:, 0] + x[:, 1])
    >>> KernelRegressor().fit(x, y).score(x, y) > 0.95
    True
    """


class KernelClassifier(BasisClassifier, _KernelBasis):
    """The logistic version of `KernelRegressor`, for two or more classes.

    Parameters
    ----------
    n_forced : int, default 0
        As for `KernelRegressor`.
    max_rows : int, optional
        The most rows of each class to fit on, with the same default.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> y = np.sin(x[:, 0] + x[:, 1]) > 0.5
    >>> KernelClassifier().fit(x, y).score(x, y) > 0.85
    True
    """
