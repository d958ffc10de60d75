"""Choose and check the learners for a nuisance, and fit one of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

import numpy as np
from sklearn import config_context
from sklearn.utils import get_tags

from npcausal._typing import FloatArray, IntArray, Learner
from npcausal._weights import as_frequencies
from npcausal.crossfit.cloning import (
    keep_clusters_whole,
    routes_weights,
    seeded_clone,
    weight_keyword,
)
from npcausal.crossfit.options import Options
from npcausal.crossfit.views import view_for
from npcausal.data.sample import Covariates, Sample, Units
from npcausal.influence.protocol import Role
from npcausal.learners.density import AdaptiveDensity
from npcausal.learners.ensemble import default_members
from npcausal.learners.r_names import r_learner

type TargetKind = Literal["arms", "binary", "continuous"]

# These have predict, but it ignores the target.
_UNSUPERVISED = ("clusterer", "density_estimator", "outlier_detector")


@dataclass(frozen=True, eq=False)
class Member:
    """A learner, and the form of the covariates that it is given."""

    name: str
    learner: Learner
    view: Callable[[Covariates], Any]
    built_in: bool = False

    def covariates(self, sample: Sample, rows: IntArray) -> Any:
        """Some rows in this member's form. Built-in members skip the slow subsetting of frames."""
        return self.view(sample.x)[rows] if self.built_in else self.view(sample.x.take(rows))


def library_for(role: Role, kind: TargetKind, sample: Sample, options: Options) -> list[Member]:
    """Return the members to stack: the role's own learner, `sl_lib`, or the default ensemble."""
    keyword = f"{role}_learner"
    if (learner := getattr(options, keyword)) is not None:
        learners = [(type(learner).__name__, learner)]
    elif options.sl_lib is not None:
        # R's names mean their binomial versions only for probabilities that are divided by.
        classify = kind == "arms" or role == "missingness"
        keyword, learners = "sl_lib", _listed_learners(options.sl_lib, classify)
    else:
        members = default_members(classify=kind != "continuous")
        return [Member(name, learner, attrgetter("varying"), True) for name, learner in members]

    for name, learner in learners:
        check_learner(learner, name, keyword, sample, methods=("predict_proba", "predict"))
        if _estimator_type(learner) in _UNSUPERVISED:
            raise TypeError(
                f"{keyword} has {name}, which is unsupervised and would ignore the {role}. "
                "Pass a regressor or a classifier."
            )
        if _is_classifier(learner) and not _offers(learner, "predict_proba"):
            raise TypeError(
                f"{keyword} has the classifier {name}, which gives labels but no probabilities. "
                "Use one with predict_proba, or wrap it in CalibratedClassifierCV."
            )
    usable = [pair for pair in learners if kind != "continuous" or not _is_classifier(pair[1])]
    if not usable:
        raise TypeError(
            f"{keyword} has only a classifier ({learners[0][0]}), but the {role} is continuous. "
            "Pass a regressor."
        )
    return [Member(name, learner, view_for(learner, sample.x)) for name, learner in usable]


def density_member(sample: Sample, options: Options) -> Member:
    """Return the caller's density estimator, or the default."""

    learner = AdaptiveDensity() if options.density_learner is None else options.density_learner
    name = type(learner).__name__
    check_learner(learner, name, "density_learner", sample, methods=("score_samples",))
    return Member(name, learner, attrgetter("matrix"), options.density_learner is None)


def regressor_member(learner: Learner, keyword: str, sample: Sample) -> Member:
    """Check a learner of the caller's that has a keyword of its own and a continuous target."""
    name = type(learner).__name__
    check_learner(learner, name, keyword, sample, methods=("predict",))
    if _is_classifier(learner) or _estimator_type(learner) in _UNSUPERVISED:
        raise TypeError(f"{keyword} has {name}, but its target is continuous. Pass a regressor.")
    return Member(name, learner, view_for(learner, sample.x))


def check_learner(
    learner: Learner, name: str, keyword: str, sample: Sample, methods: tuple[str, ...]
) -> None:
    """Refuse anything but an estimator that has one of `methods` and can take the weights."""
    if isinstance(learner, type):
        cls = learner.__name__
        raise TypeError(f"{keyword} has the class {cls}. Pass an instance: {cls}().")
    if not hasattr(learner, "fit") or not any(_offers(learner, method) for method in methods):
        raise TypeError(
            f"{keyword} needs an estimator with fit and {' or '.join(methods)}; got "
            f"{learner!r:.60}. Lists of estimators, and R's names for them, go in sl_lib."
        )
    if is_weighted(sample.units) and not routes_weights(learner) and not weight_keyword(learner):
        raise TypeError(
            f"{keyword} has {name}, whose fit takes no sample_weight, so it cannot use weights. "
            "Choose a learner that does, or request them with scikit-learn's metadata routing."
        )


def _offers(learner: Learner, method: str) -> bool:
    if hasattr(learner, method):
        return True
    # scikit-learn's stacks hide their methods until a fit creates the default final estimator.
    given = learner.get_params() if hasattr(learner, "get_params") else {}
    return any(name.endswith("final_estimator") and given[name] is None for name in given)


def is_weighted(units: Units) -> bool:
    return bool(np.ptp(units.weights) > 0)


def fit_clone(learner: Learner, x: Any, target: Any, units: Units, seed: int) -> Learner:
    """Fit a seeded clone with the rows' weights and clusters."""
    model = seeded_clone(learner, seed)
    if units.clusters is not None:
        keep_clusters_whole(model, target, units.clusters)
    keywords, routed = {}, is_weighted(units) and routes_weights(model)
    if is_weighted(units):
        weights = as_frequencies(units.weights)
        keywords["sample_weight" if routed else str(weight_keyword(model))] = weights
    # Routing that was switched on for other work would refuse weights that nobody requested.
    with config_context(enable_metadata_routing=routed):
        model.fit(x, target, **keywords)
    return model


def fit_mean(
    learner: Learner, x: Any, target: FloatArray, units: Units, seed: int
) -> Callable[[Any], FloatArray]:
    """Fit E(target | x) with a regressor or, for zeros and ones, a classifier."""
    if not len(target):
        raise ValueError("the other folds have no rows to learn from. Use folds that spread them.")
    if np.ptp(target) == 0:
        return lambda new: np.full(new.shape[0], target[0])
    if _is_classifier(learner):
        model = fit_clone(learner, x, target.astype(int), units, seed)
        return lambda new: _class_probabilities(model, new, 2)[:, 1]
    model = fit_clone(learner, x, target, units, seed)
    return lambda new: np.ravel(model.predict(new))


def fit_probabilities(
    learner: Learner, x: Any, arms: Any, units: Units, seed: int
) -> Callable[[Any], FloatArray]:
    """Fit one probability vector per row. A regressor is fitted to each arm's indicator."""
    n_arms = arms.max() + 1
    if _is_classifier(learner):
        model = fit_clone(learner, x, arms, units, seed)
        return lambda new: _class_probabilities(model, new, n_arms)
    fitted_arms = [1] if n_arms == 2 else range(n_arms)
    means = [fit_mean(learner, x, (arms == arm).astype(float), units, seed) for arm in fitted_arms]

    def predict(new: Any) -> FloatArray:
        p = np.column_stack([mean(new) for mean in means]).clip(0, 1)
        return np.hstack([1 - p, p]) if n_arms == 2 else p / p.sum(axis=1, keepdims=True)

    return predict


def _class_probabilities(model: Learner, x: Any, n_classes: int) -> FloatArray:
    """A column per class, in the order of the classes' codes."""
    p = np.asarray(model.predict_proba(x), dtype=float)
    if p.shape != (x.shape[0], n_classes):
        raise ValueError(
            f"predict_proba must give a column for each of {n_classes} classes, but its shape "
            f"is {p.shape}."
        )
    if np.any(p < 0) or np.any(np.abs(p.sum(axis=1) - 1) > 1e-3):
        raise ValueError("predict_proba must give probabilities that sum to one in each row.")
    return p[:, np.argsort(model.classes_)] if hasattr(model, "classes_") else p


def _estimator_type(learner: Learner) -> str | None:
    try:
        return get_tags(learner).estimator_type
    except AttributeError:  # a duck-typed learner has no tags, nor has a pipeline around one
        return None


def _is_classifier(learner: Learner) -> bool:
    return _estimator_type(learner) == "classifier" or hasattr(learner, "predict_proba")


def _listed_learners(sl_lib: Any, classify: bool) -> list[tuple[str, Learner]]:
    if isinstance(sl_lib, str) or hasattr(sl_lib, "fit") or not isinstance(sl_lib, Iterable):
        sl_lib = [sl_lib]
    items = list(sl_lib.items() if isinstance(sl_lib, Mapping) else sl_lib)
    if not items:
        raise ValueError("sl_lib is empty. List at least one learner, or leave it out.")
    named: dict[str, Learner] = {}
    for position, item in enumerate(items, start=1):
        if isinstance(item, str):
            name, item = str(item), r_learner(item, classify)
        elif isinstance(item, tuple) and len(item) == 2:
            name, item = item
        else:
            name = type(item).__name__
        named[f"{name} ({position})" if name in named else name] = item
    return list(named.items())
