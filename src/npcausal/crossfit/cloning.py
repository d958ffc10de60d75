"""Copy a caller's learner so that it is seeded, single-threaded and aware of the design."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from npcausal._typing import IntArray, Learner

_THREAD_PARAMETERS = ("n_jobs", "num_threads", "nthread", "thread_count")


def seeded_clone(learner: Learner, seed: int) -> Learner:
    """Clone, fill in every unset `random_state`, and take away the learner's own threads."""
    copy = clone(learner, safe=False)
    for part in _parts(copy, seen=set()):
        given, package = _parameters(part), type(part).__module__.partition(".")[0]
        changes: dict[str, Any] = {
            name: 1 for name in _THREAD_PARAMETERS if given.get(name, 1) != 1
        }
        if given.get("random_state", 0) is None:
            changes["random_state"] = seed
        if _shuffles_without_a_seed(part):
            changes["cv"] = check_cv(part.cv, shuffle=True, random_state=seed)
        if package == "lightgbm" and given.keys().isdisjoint({"verbose", "verbosity"}):
            changes["verbose"] = -1  # it would print dozens of lines in every fold
        _set_parameters(part, changes)
    return copy


def _shuffles_without_a_seed(part: Any) -> bool:
    """A target encoder takes its seed through its splitter, unless given retired parameters."""
    if not isinstance(part, TargetEncoder):
        return False
    given = part.get_params()
    return given.get("random_state", "deprecated") == "deprecated" and given.get("shuffle", True)


def _parameters(part: Any) -> Mapping[str, Any]:
    if hasattr(part, "get_params"):
        return part.get_params(deep=False)
    return getattr(part, "__dict__", {})


def _set_parameters(part: Any, changes: Mapping[str, Any]) -> None:
    if changes and hasattr(part, "set_params"):
        part.set_params(**changes)
    else:
        for name, value in changes.items():
            setattr(part, name, value)


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """Yield every estimator and splitter inside `value`, those in a search's grid included."""
    # A frozen estimator is its own clone, so it is still the caller's.
    if isinstance(value, type | FrozenEstimator) or id(value) in seen:
        return
    if any(hasattr(value, method) for method in ("fit", "get_params", "get_n_splits")):
        seen.add(id(value))
        yield value
        value = _parameters(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item, seen)


def routes_weights(learner: Learner) -> bool:
    """Whether the caller has used metadata routing to say where weights go in `learner`."""
    if not get_config()["enable_metadata_routing"]:
        return False
    try:
        return bool(get_routing_for_object(learner).consumes("fit", ["sample_weight"]))
    except NotImplementedError:  # a few estimators, such as AdaBoost, have no routing
        return False


def weight_keyword(learner: Learner) -> str | None:
    """Return the keyword of `fit` that carries weights to the final model without routing."""
    if isinstance(learner, Pipeline):
        name, final = learner.steps[-1]
        keyword = weight_keyword(final)
        return keyword and f"{name}__{keyword}"
    if has_fit_parameter(learner, "sample_weight"):
        return "sample_weight"
    keywords = {weight_keyword(inner) for inner in _wrapped(learner)}
    # Searches and other wrappers hand on any keyword; votes and stacks, only this one.
    if hasattr(learner, "estimators") and keywords != {"sample_weight"}:
        return None
    return keywords.pop() if keywords else None


def _wrapped(learner: Learner) -> list[Learner]:
    """The models directly inside a wrapper."""
    if isinstance(learner, Pipeline):
        return [learner.steps[-1][1]]
    given = _parameters(learner) if hasattr(learner, "get_params") else {}
    inner = [given.get("estimator", given.get("regressor"))]
    inner += [pair[-1] for pair in given.get("estimators") or () if isinstance(pair, tuple)]
    return [model for model in inner if hasattr(model, "fit")]


def uses_groups(splitter: Any) -> bool:
    """Whether a scikit-learn splitter keeps groups whole."""
    return bool(get_routing_for_object(splitter).consumes("split", ["groups"]))


def keep_clusters_whole(learner: Learner, target: Any, clusters: IntArray) -> None:
    """Make a cloned learner's own cross-validation split by cluster."""
    n_clusters = len(np.unique(clusters))
    if isinstance(learner, FrozenEstimator) or n_clusters < 2:
        return
    if not hasattr(learner, "cv"):
        # Bagging refits on other rows than these, so row numbers would mean nothing inside it.
        for inner in [] if hasattr(learner, "max_samples") else _wrapped(learner):
            keep_clusters_whole(inner, target, clusters)
    elif not isinstance(learner.cv, str):
        splitter = check_cv(learner.cv)
        if not uses_groups(splitter):
            # With whole clusters treated, unstratified folds can hold a single class.
            classes = target is not None and target.dtype.kind in "iu"
            by_cluster = StratifiedGroupKFold if classes else GroupKFold
            splitter = by_cluster(min(splitter.get_n_splits(clusters), n_clusters))
        _set_parameters(learner, {"cv": list(splitter.split(clusters, target, clusters))})
