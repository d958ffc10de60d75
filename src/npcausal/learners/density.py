"""The default density estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from npcausal._typing import FloatArray
from npcausal.densities.joint import fit_joint


class AdaptiveDensity(DensityMixin, BaseEstimator):
    """A density estimator for one or a few continuous variables, with nothing to tune.

    Each column's density is an average over piecewise log-linear fits, which follows edges,
    skew, heavy tails and separate modes. Several columns are then treated as independent, on
    their own or on slanted axes, joined by a Gaussian mixture of their normal scores, or fitted
    by a Gaussian mixture directly, whichever has the best penalised likelihood.

    The density integrates to one, is positive everywhere, and follows any shift or rescaling
    of a column exactly. Rows are taken to be independent, and tied values to be rounded.

    Parameters
    ----------
    random_state : int, RandomState or None, default 0
        Seeds the mixtures' starting points and the spreading of tied values.

    Attributes
    ----------
    distribution_ : object
        The fitted distribution.
    n_features_in_ : int
        The number of columns.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal.learners import AdaptiveDensity
    >>> waits = np.random.default_rng(0).exponential(size=(5000, 1))
    >>> model = AdaptiveDensity().fit(waits)
    >>> np.exp(model.score_samples([[-0.1], [0.1], [1.0]])).round(1)
    array([0. , 0.9, 0.4])
    """

    def __init__(self, random_state: Any = 0) -> None:
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the density of the rows of `X`. Only the ratios of the weights matter."""
        points = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        weights = _check_sample_weight(sample_weight, points, ensure_non_negative=True)
        counted = weights > 0
        if counted.sum() < 2:
            raise ValueError(
                f"`sample_weight` is above zero for {counted.sum()} rows; a density needs 2."
            )
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        self.distribution_ = fit_joint(points[counted], weights[counted], rng)
        return self

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """The log density at each row of `X`."""
        check_is_fitted(self)
        return self.distribution_.log_density(validate_data(self, X, dtype=np.float64, reset=False))

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The mean log density of the rows of `X`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> FloatArray:
        """Draw rows from the fitted density."""
        check_is_fitted(self)
        cube = check_random_state(random_state).uniform(size=(n_samples, self.n_features_in_))
        return self.distribution_.transport(cube)
