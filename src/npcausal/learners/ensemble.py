"""The default ensemble: a convex combination of learners, weighted by held-out error."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from npcausal._typing import FloatArray, Learner
from npcausal.learners.additive import AdditiveClassifier, AdditiveRegressor
from npcausal.learners.base import standardisation
from npcausal.learners.kernel import KernelClassifier, KernelRegressor
from npcausal.learners.linear import RidgeGLMClassifier, RidgeGLMRegressor
from npcausal.learners.splines import AdaptiveSplineClassifier, AdaptiveSplineRegressor
from npcausal.learners.stacking import stack_weights

_MEMBERS = {
    "ridge": (RidgeGLMRegressor, RidgeGLMClassifier),
    "splines": (AdaptiveSplineRegressor, AdaptiveSplineClassifier),
    "additive": (AdditiveRegressor, AdditiveClassifier),
    "kernel": (KernelRegressor, KernelClassifier),
}


def default_members(classify: bool) -> list[tuple[str, Learner]]:
    """The default ensemble's named members."""
    return [(name, pair[classify]()) for name, pair in _MEMBERS.items()]


class _Ensemble(BaseEstimator, ABC):
    def __init__(
        self,
        estimators: list[tuple[str, Learner]] | None = None,
        cv: Any = 5,
        random_state: int | None = 0,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.random_state = random_state

    @abstractmethod
    def _columns(self, model: Learner, x: FloatArray) -> FloatArray:
        """A fitted member's predictions, as rows × targets or rows × classes."""

    def _stack(self, x: FloatArray, y: Any, truth: FloatArray, sample_weight: Any) -> Self:
        weights = _check_sample_weight(sample_weight, x, ensure_non_negative=True)
        members = dict(self.estimators or default_members(is_classifier(self)))

        def fitted(name: str, rows: Any) -> Learner:
            keywords = {} if sample_weight is None else {"sample_weight": weights[rows]}
            return clone(members[name]).fit(x[rows], y[rows], **keywords)

        errors = np.zeros((len(members), *truth.shape))
        for train, test in self._splitter(truth).split(x, y):
            train = np.asarray(train)[weights[train] > 0]
            if np.any(truth[train] != truth[train[:1]]):  # one class cannot be fitted
                for error, name in zip(errors, members, strict=True):
                    error[test] = self._columns(fitted(name, train), x[test]) - truth[test]
        if not is_classifier(self):
            errors /= standardisation(truth, weights)[1]
        shares = stack_weights(errors, weights)
        self.weights_ = dict(zip(members, shares.tolist(), strict=True))
        self.estimators_ = {
            name: fitted(name, slice(None)) for name, share in self.weights_.items() if share > 0
        }
        return self

    def _splitter(self, truth: FloatArray) -> Any:
        if not isinstance(self.cv, int):
            return check_cv(self.cv)
        stratify = is_classifier(self) and truth.sum(axis=0).min() >= self.cv
        splitter = StratifiedKFold if stratify else KFold
        return splitter(
            min(self.cv, max(len(truth), 2)), shuffle=True, random_state=self.random_state
        )

    def _combined(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        parts = [self.weights_[n] * self._columns(m, x) for n, m in self.estimators_.items()]
        return np.sum(parts, axis=0)


class EnsembleRegressor(RegressorMixin, _Ensemble):
    """The convex combination of regressors with the least cross-validated squared error.

    The causal estimators stack the same members on their own held-out predictions, which needs
    no inner cross-validation. This class is for use outside them.

    Parameters
    ----------
    estimators : list of (name, estimator), optional
        The members. The default is a ridge, adaptive splines, an additive model and a kernel.
    cv : int, splitter or iterable of splits, default 5
        The cross-validation that sets the weights.
    random_state : int or None, default 0
        Seeds the shuffling when `cv` is a number.

    Attributes
    ----------
    weights_ : dict
        Each member's weight. They sum to one.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(300, 3))
    >>> model = EnsembleRegressor().fit(x, (x[:, 0] > 0) * x[:, 1])
    >>> max(model.weights_, key=model.weights_.get)
    'splines'
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `y`, a vector or a column per target. Weights count as frequencies."""
        x, target = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        self.target_shape_ = target.shape[1:]
        return self._stack(x, target, target.astype(float).reshape(len(x), -1), sample_weight)

    def predict(self, X: ArrayLike) -> FloatArray:
        """Predict the conditional mean of each target."""
        return self._combined(X).reshape(-1, *self.target_shape_)

    def _columns(self, model: Learner, x: FloatArray) -> FloatArray:
        return np.reshape(model.predict(x), (len(x), -1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class EnsembleClassifier(ClassifierMixin, _Ensemble):
    """The convex combination of classifiers with the least cross-validated Brier score.

    Parameters and attributes are those of `EnsembleRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(300, 3))
    >>> arms = np.digitize(x[:, 0], [-0.5, 0.5])
    >>> EnsembleClassifier().fit(x, arms).predict([[2, 0, 0], [0, 0, 0]])
    array([2, 1])
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to two or more classes. Weights count as frequencies."""
        x, target = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(target)
        self.classes_ = np.unique(target)
        return self._stack(x, target, (target[:, None] == self.classes_) * 1.0, sample_weight)

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Predict a probability for each class in `classes_`."""
        return self._combined(X)

    def predict(self, X: ArrayLike) -> Any:
        """Predict the most probable class."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def _columns(self, model: Learner, x: FloatArray) -> FloatArray:
        return model.predict_proba(x) @ (model.classes_[:, None] == self.classes_)
