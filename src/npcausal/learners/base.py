"""What the ensemble's members share: standardise, build a basis, fit a penalised GLM on it."""

import sys
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from npcausal._subsample import blocks_of, some_of_each, some_rows
from npcausal._typing import CompactArray, FloatArray, IntArray
from npcausal.learners.blocks import row_blocks
from npcausal.learners.penalised import UNPENALISED, class_probabilities, fit_logistic, fit_ridge
from npcausal.learners.screening import leading_columns

# Rows are predicted in blocks, so that memory does not grow with rows × basis size.
_BLOCK_ROWS = 8192
# New values are held within this share of the training range beyond either end of it.
_EXTRAPOLATION = 0.5
# More rows of one group than this, and than a sixteenth of all rows, cost more than they add.
_ENOUGH_ROWS = 50_000
# Beyond the first number of rows, the basis is chosen on a quarter of them, within these limits.
_MANY, _ROWS_FOR_BASIS = 50_000, (40_000, 100_000)
# A design of 250 columns then has 1,000 rows for each, beyond which more add nothing but memory.
_MOST_DESIGN_CELLS = 64_000_000


def standardisation(values: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's weighted mean and standard deviation, or one if it is constant."""
    shares = weights / weights.sum()
    mean = values[0] + shares @ (values - values[0])
    deviations = values - mean
    largest = np.maximum(deviations.max(axis=0), -deviations.min(axis=0))
    constant = largest == 0
    deviations /= largest + constant
    return mean, largest * np.sqrt(shares @ np.square(deviations, out=deviations)) + constant


def widened_range(values: FloatArray, margin: float) -> tuple[FloatArray, FloatArray]:
    """Each column's range, extended at both ends by `margin` times its length."""
    low, high = values.min(axis=0), values.max(axis=0)
    return low - margin * (high - low), high + margin * (high - low)


class BasisModel(BaseEstimator, ABC):
    """A penalised GLM on an intercept, the forced columns and a basis learned from the data."""

    _most_columns: ClassVar[int] = sys.maxsize

    def __init__(self, n_forced: int = 0, max_rows: int | None = None) -> None:
        self.n_forced = n_forced
        self.max_rows = max_rows

    @abstractmethod
    def _learn_basis(self, x: FloatArray, targets: FloatArray, weights: FloatArray) -> IntArray:
        """Choose the basis from standardised data, and return each column's penalty block."""

    @abstractmethod
    def _basis(self, x: FloatArray) -> FloatArray:
        """Evaluate the basis on standardised rows."""

    def _validated(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, **checks: Any
    ) -> tuple[FloatArray, Any, FloatArray]:
        x, target = validate_data(self, X, y, dtype=np.float64, **checks)
        weights = _check_sample_weight(sample_weight, x, ensure_non_negative=True)
        rows = slice(None) if weights.all() else weights > 0
        return x[rows], target[rows], weights[rows]

    def _rows_to_fit(self, groups: IntArray) -> IntArray | slice:
        return some_of_each(groups, self.max_rows or max(_ENOUGH_ROWS, len(groups) // 16))

    def _learn_design(
        self, x: FloatArray, targets: FloatArray, weights: FloatArray
    ) -> tuple[FloatArray, IntArray, IntArray | slice, FloatArray]:
        """Standardise and screen. Return the design, its blocks, its rows and their weights."""
        mean, scale = standardisation(x, weights)
        # Forced columns keep their zeros, so that a product with one involves one group only.
        mean[: self.n_forced], scale[: self.n_forced] = 0, 1
        x = x - mean
        x /= scale
        free = leading_columns(x[:, self.n_forced :], targets, weights, self._most_columns)
        self.columns_ = np.r_[np.arange(self.n_forced), self.n_forced + free]
        self.mean_, self.scale_, x = mean[self.columns_], scale[self.columns_], x[:, self.columns_]
        self.range_ = widened_range(x, _EXTRAPOLATION)
        rows: IntArray | slice = slice(None)
        if len(x) > _MANY:
            rows = some_rows(len(x), int(np.clip(len(x) // 4, *_ROWS_FOR_BASIS)))
        blocks = self._with_unpenalised(self._learn_basis(x[rows], targets[rows], weights[rows]))
        rows = some_rows(len(x), max(_MOST_DESIGN_CELLS // len(blocks), _MANY))
        x = x[rows]
        design = self._compact_design(x)
        return design, blocks, rows, self._fitting_weights(design, weights[rows])

    def _compact_design(self, x: FloatArray) -> FloatArray:
        """A long design is built in blocks, and stored in single precision."""
        if len(blocks := row_blocks(len(x))) == 1:
            return self._design(x)
        design: CompactArray = np.empty((len(x), self._design(x[:1]).shape[1]), dtype=np.float32)
        for rows in blocks:
            design[rows] = self._design(x[rows])
        return design

    def _fitting_weights(self, design: FloatArray, weights: FloatArray) -> FloatArray:
        """The weights of the final fit, which a member may lower for rows it distrusts."""
        return weights

    def _design(self, x: FloatArray) -> FloatArray:
        return np.hstack([np.ones((len(x), 1)), x[:, : self.n_forced], self._basis(x)])

    def _new_design(self, x: FloatArray) -> FloatArray:
        """The design of rows to predict, which a member may hold near its training rows."""
        return self._design(x)

    def _with_unpenalised(self, blocks: IntArray) -> IntArray:
        return np.r_[np.full(1 + self.n_forced, UNPENALISED), blocks].astype(int)

    def _linear_predictor(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        blocks = (x[rows] for rows in blocks_of(len(x), _BLOCK_ROWS))
        standardised = (
            np.clip((b[:, self.columns_] - self.mean_) / self.scale_, *self.range_) for b in blocks
        )
        # The offset stays out of the design, whose constant column a member may move.
        return self.offset_ + np.vstack([self._new_design(b) @ self.coef_ for b in standardised])


class BasisRegressor(RegressorMixin, BasisModel):
    """Least squares on the basis, for one target or several."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `y`, a vector or a column per target. Weights count as frequencies."""
        x, target, weights = self._validated(X, y, sample_weight, multi_output=True, y_numeric=True)
        rows = self._rows_to_fit((x[:, : self.n_forced] != 0) @ np.arange(1, self.n_forced + 1))
        x, target, weights = x[rows], target[rows], weights[rows]
        self.target_shape_ = target.shape[1:]
        targets = np.asarray(target, dtype=float).reshape(len(x), -1)
        mean, scale = standardisation(targets, weights)
        targets = (targets - mean) / scale
        design, blocks, rows, weights = self._learn_design(x, targets, weights)
        self.coef_ = scale * fit_ridge(design, blocks, targets[rows], weights)
        self.offset_ = mean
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
        x, target, weights = self._validated(X, y, sample_weight)
        check_classification_targets(target)
        self.classes_, codes = np.unique(target, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has one class; a classifier needs at least two.")
        rows = self._rows_to_fit(codes)
        log_rates = np.log(np.bincount(codes[rows], weights[rows]) / np.bincount(codes, weights))
        x, weights, indicators = x[rows], weights[rows], np.eye(len(self.classes_))[codes[rows]]
        targets = indicators[:, 1:] if len(self.classes_) == 2 else indicators
        design, blocks, rows, weights = self._learn_design(x, targets, weights)
        self.coef_ = fit_logistic(design, blocks, indicators[rows], weights)
        # Sampling by class moves only the intercepts.
        self.offset_ = log_rates[0] - log_rates[1:]
        return self

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Predict a probability for each class in `classes_`."""
        return class_probabilities(self._linear_predictor(X))

    def predict(self, X: ArrayLike) -> Any:
        """Predict the most probable class."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]
