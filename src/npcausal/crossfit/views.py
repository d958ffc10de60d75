"""The form in which a caller's learner gets the covariates."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags

from npcausal._typing import Learner
from npcausal.data.sample import Covariates

# These hand the covariates to their members untouched.
_WRAPPERS = (
    CalibratedClassifierCV,
    FeatureUnion,
    StackingClassifier,
    StackingRegressor,
    TransformedTargetRegressor,
    VotingClassifier,
    VotingRegressor,
)


def view_for(learner: Learner, x: Covariates) -> Callable[[Covariates], Any]:
    """Decide once what `learner` is fitted on; the result applies to any subset of `x`."""
    if x.frame is not None and _wants_frame(learner, x.frame):
        return attrgetter("frame")
    keep_gaps = bool(x.gap_flags) and _accepts_gaps(learner)
    numbers = Covariates.with_gaps if keep_gaps else attrgetter("matrix")
    if any(type(part).__module__.startswith("lightgbm.") for part in _first_parts(learner)):
        return partial(_plainly_named, numbers)
    return numbers


def _plainly_named(numbers: Callable[[Covariates], Any], x: Covariates) -> pd.DataFrame:
    """LightGBM rejects punctuation in names, and before 4.7 it warns if there are none."""
    matrix = numbers(x)
    return pd.DataFrame(matrix, columns=[f"x{at}" for at in range(matrix.shape[1])], copy=False)


def _wants_frame(learner: Learner, frame: pd.DataFrame) -> bool:
    if any(_names_columns(part, frame) for part in _all_parts(learner)):
        return True
    # An imputer alone cannot digest text or dates: it gets the encoded numbers, with their gaps.
    numeric = all(dtype.kind in "biuf" for dtype in frame.dtypes)
    return any(
        numeric if _is_imputer(part) else _reads_raw_columns(part) for part in _first_parts(learner)
    )


def _names_columns(part: Learner, frame: pd.DataFrame) -> bool:
    """Whether the part refers to the caller's columns, as `categorical_features=` does."""
    if isinstance(part, ColumnTransformer):
        return True
    if _asks_for_categories(part):
        return all(dtype == "category" or dtype.kind in "biuf" for dtype in frame.dtypes)
    for parameter, value in _parameters(part).items():
        if isinstance(value, list | tuple | Mapping | pd.Index | np.ndarray) and len(value):
            if parameter in ("categorical_features", "cat_features"):
                return True
            if all(isinstance(item, str) and item in frame.columns for item in value):
                return True
    return False


def _asks_for_categories(part: Learner) -> bool:
    """Whether the caller chose "from_dtype", which is only the default in boosting."""
    chosen = _parameters(part).get("categorical_features")
    is_boosting = isinstance(part, HistGradientBoostingClassifier | HistGradientBoostingRegressor)
    return isinstance(chosen, str) and chosen == "from_dtype" and not is_boosting


def _reads_raw_columns(part: Learner) -> bool:
    if isinstance(part, FunctionTransformer):
        return not isinstance(part.func, np.ufunc)
    if isinstance(part, OneHotEncoder | OrdinalEncoder | TargetEncoder):
        return True
    # Other scikit-learn transformers want numbers; one from elsewhere is there to make them.
    is_transformer = hasattr(part, "transform") and not hasattr(part, "predict")
    return is_transformer and not type(part).__module__.startswith("sklearn.")


def _is_imputer(part: Learner) -> bool:
    return type(part).__module__.startswith("sklearn.impute.")


def _accepts_gaps(learner: Learner) -> bool:
    if isinstance(learner, Pipeline):
        for step in _members(learner):
            if not _accepts_gaps(step):
                return False
            if any(_is_imputer(part) for part in _all_parts(step)):
                break
        return True
    if isinstance(learner, ColumnTransformer):
        return any(_is_imputer(part) for part in _all_parts(learner))
    if isinstance(learner, _WRAPPERS) or _is_search(learner):
        members = _members(learner)
        return bool(members) and all(_accepts_gaps(member) for member in members)
    try:
        return get_tags(learner).input_tags.allow_nan
    except AttributeError:  # a duck-typed learner has no tags
        return False


def _is_search(learner: Learner) -> bool:
    return hasattr(learner, "param_grid") or hasattr(learner, "param_distributions")


def _parameters(learner: Learner) -> Mapping[str, Any]:
    return learner.get_params(deep=False) if hasattr(learner, "get_params") else {}


def _members(learner: Learner) -> list[Learner]:
    """The estimators directly inside a learner that may see the covariates, in order."""
    parameters = dict(_parameters(learner))
    if isinstance(learner, TransformedTargetRegressor):
        del parameters["transformer"]  # it sees the outcome
    if not parameters.get("passthrough"):
        parameters.pop("final_estimator", None)  # it sees predictions
    return list(_estimators_in(parameters))


def _estimators_in(value: Any) -> Iterator[Learner]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _estimators_in(item)
    elif hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type):
        yield value


def _all_parts(learner: Learner) -> Iterator[Learner]:
    yield learner
    for member in _members(learner):
        yield from _all_parts(member)


def _first_parts(learner: Learner) -> Iterator[Learner]:
    """The parts that see the covariates before anything but an imputer has changed them."""
    yield learner
    if _is_imputer(learner):
        return
    for member in _members(learner):
        yield from _first_parts(member)
        if isinstance(learner, Pipeline) and not _is_imputer(member):
            break
