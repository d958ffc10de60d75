"""Copy a caller's learner so that it is seeded, single-threaded and aware of the design."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from npcausal._typing import IntArray, Learner


def seeded_clone(learner: Learner, seed: int) -> Learner:
    """Clone, fill in every unset `random_state`, and take away the learner's own threads."""
    copy = clone(learner, safe=False)
    for part in _parts(copy):
        if not hasattr(part, "get_params"):
            if getattr(part, "random_state", 0) is None:
                part.random_state = seed
            continue
        params = part.get_params(deep=False)
        if params.get("random_state", 0) is None:
            part.set_params(random_state=seed)
        # None means one thread to scikit-learn, but every core to LightGBM and XGBoost.
        one_thread = (1, None) if type(part).__module__.startswith("sklearn.") else (1,)
        if params.get("n_jobs", 1) not in one_thread:
            part.set_params(n_jobs=1)
    return copy


def _parts(value: Any) -> Iterator[Any]:
    """Yield every estimator and splitter inside `value`, those in a search's grid included."""
    if isinstance(value, type):
        return
    if hasattr(value, "get_params"):
        yield value
        value = value.get_params(deep=False)
    elif hasattr(value, "get_n_splits"):
        yield value
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)


def weight_keyword(learner: Learner) -> str | None:
    """Return the keyword of `fit` that carries weights to the final model, if there is one."""
    if isinstance(learner, Pipeline):
        name, final = learner.steps[-1]
        keyword = weight_keyword(final)
        if keyword is None or get_config()["enable_metadata_routing"]:
            return keyword
        return f"{name}__{keyword}"
    if has_fit_parameter(learner, "sample_weight"):
        return "sample_weight"
    # Searches and other wrappers hand their keywords on.
    inner = getattr(learner, "estimator", getattr(learner, "regressor", None))
    return None if inner is None else weight_keyword(inner)


def uses_groups(splitter: Any) -> bool:
    """Whether a scikit-learn splitter keeps groups whole."""
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))


def keep_clusters_whole(learner: Learner, target: Any, clusters: IntArray) -> None:
    """Make a cloned learner's own cross-validation split by cluster."""
    while isinstance(learner, Pipeline):
        learner = learner.steps[-1][1]
    n_clusters = len(np.unique(clusters))
    if not hasattr(learner, "cv") or isinstance(learner.cv, str) or n_clusters < 2:
        return
    splitter = check_cv(learner.cv)
    if not uses_groups(splitter):
        splitter = GroupKFold(min(splitter.get_n_splits(clusters), n_clusters))
    learner.set_params(cv=list(splitter.split(clusters, target, clusters)))
