"""The dense linear member, which keeps the weak confounders that selection would drop."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from npcausal._typing import FloatArray, IntArray
from npcausal.learners.base import BasisClassifier, BasisModel, BasisRegressor

# Beyond this many columns, and a quarter of the rows, only leading principal components are kept.
_MOST_COLUMNS = 200
# Products with the forced columns are left out when there would be more than this.
_MOST_PRODUCTS = 400


class _LinearBasis(BasisModel):
    def _learn_basis(self, x: FloatArray, targets: FloatArray, weights: FloatArray) -> IntArray:
        free = x[:, self.n_forced :]
        width = free.shape[1]
        self.components_ = None
        if width > max(_MOST_COLUMNS, len(x) // 4):
            rank = min(_MOST_COLUMNS // 2, len(x))
            self.components_ = randomized_svd(free.astype("f"), rank, n_iter=1, random_state=0)[2].T
            width = rank
        self.n_interacting_ = self.n_forced if self.n_forced * width <= _MOST_PRODUCTS else 0
        self.forced_mean_ = np.average(x[:, : self.n_interacting_], axis=0, weights=weights)
        return np.repeat([0, 1], [width, width * self.n_interacting_])

    def _basis(self, x: FloatArray) -> FloatArray:
        free = x[:, self.n_forced :]
        if self.components_ is not None:
            free = free @ self.components_
        forced = x[:, : self.n_interacting_] - self.forced_mean_
        return np.hstack([free, *(free * column[:, None] for column in forced.T)])


class RidgeGLMRegressor(BasisRegressor, _LinearBasis):
    """Ridge regression that sets its own penalty, for one target or several.

    Columns are standardised, and the penalty maximises the marginal likelihood. With more than
    200 columns and fewer than four rows per column, 100 principal components stand in for them.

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
    >>> y = x[:, 0] - x[:, 1]
    >>> RidgeGLMRegressor().fit(x, y).score(x, y) > 0.95
    True
    """


class RidgeGLMClassifier(BasisClassifier, _LinearBasis):
    """The logistic version of `RidgeGLMRegressor`, for two or more classes.

    Parameters
    ----------
    n_forced : int, default 0
        As for `RidgeGLMRegressor`.
    max_rows : int, optional
        The most rows of each class to fit on, with the same default.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> y = x[:, 0] - x[:, 1] > 0.5
    >>> RidgeGLMClassifier().fit(x, y).score(x, y) > 0.85
    True
    """
