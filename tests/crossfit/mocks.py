"""Learners that record, fail or know nothing of scikit-learn."""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from studies import X, parametric, study

from npcausal import ate


def fit_ate(data=None, **options):
    """The effect in a simulated study, with parametric learners unless others are named."""
    learners = {} if "sl_lib" in options else parametric()
    return ate("y", "a", X, data=study() if data is None else data, **learners | options)


class Watched(RegressorMixin, BaseEstimator):
    """Least squares that first calls `on_fit(x, y, sample_weight)`. Clones share a function."""

    def __init__(self, on_fit=None):
        self.on_fit = on_fit

    def fit(self, x, y, sample_weight=None):
        self.on_fit(x, y, sample_weight)
        self.model_ = LinearRegression().fit(x, y, sample_weight)
        return self

    def predict(self, x):
        return self.model_.predict(x)


def broken():
    def fail(*_):
        raise ArithmeticError("no luck")

    return Watched(fail)


class Duck:
    """Has only `fit`, which returns nothing, and `predict`."""

    def __init__(self, model):
        self.model = model

    def fit(self, x, y):
        self.model.fit(x, y)

    def predict(self, x):
        return self.model.predict(x)


class DuckClassifier(Duck):
    def __init__(self, model, spoil=np.asarray):
        self.model, self.spoil = model, spoil

    def predict_proba(self, x):
        return self.spoil(self.model.predict_proba(x))


class OwnSplitter:
    """Follows the splitters' protocol without inheriting from them."""

    def get_n_splits(self, *_):
        return 4

    def split(self, x, y):
        return KFold(4).split(x)
