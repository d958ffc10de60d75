"""What the ensemble's members share: standardise, build a basis, fit a penalised GLM on it."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from npcausal._typing import FloatArray, IntArray
from npcausal.learners.penalised import UNPENALISED, class_probabilities, fit_logistic, fit_ridge

# Rows are predicted in blocks, so that memory does not grow with rows × basis size.
_BLOCK_ROWS = 8192
# New values are held within this share of the training range beyond either end of it.
_EXTRAPOLATION = 0.25


def standardisation(values: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's weighted mean and standard deviation, or one if it is constant."""
    shares = weights / weights.sum()
    mean = values[0] + shares @ (values - values[0])
    deviations = values - mean
    largest = np.maximum(deviations.max(axis=0), -deviations.min(axis=0))
    constant = largest == 0
    deviations /= largest + constant
    return mean, largest * np.sqrt(shares @ np.square(deviations, out=deviations)) + constant


class BasisModel(BaseEstimator, ABC):
    """A penalised GLM on an intercept, the forced columns and a basis learned from the data."""

    def __init__(self, n_forced: int = 0) -> None:
        self.n_forced = n_forced

    @abstractmethod
    def _learn_basis(self, x: FloatArray, targets: FloatArray, weights: FloatArray) -> IntArray:
        """Choose the basis from standardised data, and return each column's penalty block."""

    @abstractmethod
    def _basis(self, x: FloatArray) -> FloatArray:
        """Evaluate the basis on standardised rows."""

    def _training_rows(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, **checks: Any
    ) -> tuple[FloatArray, Any, FloatArray]:
        x, target = validate_data(self, X, y, dtype=np.float64, **checks)
        weights = _check_sample_weight(sample_weight, x, ensure_non_negative=True)
        if not weights.all():
            x, target, weights = x[weights > 0], target[weights > 0], weights[weights > 0]
        self.mean_, self.scale_ = standardisation(x, weights)
        # Forced columns keep their zeros, so that a product with one involves one group only.
        self.mean_[: self.n_forced], self.scale_[: self.n_forced] = 0, 1
        x = (x - self.mean_) / self.scale_
        low, high = x.min(axis=0), x.max(axis=0)
        self.range_ = low - _EXTRAPOLATION * (high - low), high + _EXTRAPOLATION * (high - low)
        return x, target, weights

    def _design(self, x: FloatArray) -> FloatArray:
        return np.hstack([np.ones((len(x), 1)), x[:, : self.n_forced], self._basis(x)])

    def _learn_design(
        self, x: FloatArray, targets: FloatArray, weights: FloatArray
    ) -> tuple[FloatArray, IntArray]:
        blocks = self._learn_basis(x, targets, weights)
        return self._design(x), np.r_[np.full(1 + self.n_forced, UNPENALISED), blocks].astype(int)

    def _linear_predictor(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        blocks = (x[start : start + _BLOCK_ROWS] for start in range(0, len(x), _BLOCK_ROWS))
        standardised = (np.clip((b - self.mean_) / self.scale_, *self.range_) for b in blocks)
        return np.vstack([self._design(block) @ self.coef_ for block in standardised])


class BasisRegressor(RegressorMixin, BasisModel):
    """Least squares on the basis, for one target or several."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `y`, a vector or a column per target. Weights count as frequencies."""
        x, target, weights = self._training_rows(
            X, y, sample_weight, multi_output=True, y_numeric=True
        )
        self.target_shape_ = target.shape[1:]
        targets = np.asarray(target, dtype=float).reshape(len(x), -1)
        mean, scale = standardisation(targets, weights)
        targets = (targets - mean) / scale
        self.coef_ = (
            scale * fit_ridge(*self._learn_design(x, targets, weights), targets, weights)[0]
        )
        self.coef_[0] += mean
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        """Predict the conditional mean of each target."""
        return self._linear_predictor(X).reshape(-1, *self.target_shape_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class BasisClassifier(ClassifierMixin, BasisModel):
    """Multinomial logistic regression on the basis."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to two or more classes. Weights count as frequencies."""
        x, target, weights = self._training_rows(X, y, sample_weight)
        check_classification_targets(target)
        self.classes_, codes = np.unique(target, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has one class; a classifier needs at least two.")
        indicators = np.eye(len(self.classes_))[codes]
        targets = indicators[:, 1:] if len(self.classes_) == 2 else indicators
        self.coef_ = fit_logistic(*self._learn_design(x, targets, weights), indicators, weights)
        return self

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Predict a probability for each class in `classes_`."""
        return class_probabilities(self._linear_predictor(X))

    def predict(self, X: ArrayLike) -> Any:
        """Predict the most probable class."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]
