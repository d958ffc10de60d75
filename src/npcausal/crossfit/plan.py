"""Turn an estimand's requests into the models to fit, refusing those that cannot be fitted."""

import numpy as np

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.crossfit.library import TargetKind, density_member, library_for
from npcausal.crossfit.models import (
    ALL_ARMS,
    ArmModel,
    FoldComputation,
    JointModel,
    Model,
    PropensityModel,
)
from npcausal.crossfit.options import Options
from npcausal.data.sample import Sample
from npcausal.influence.protocol import Propensity, Regression, Request, Response, WithinFold


def plan_models(name: str, request: Request, sample: Sample, options: Options) -> list[Model]:
    """List the models behind one request. Whatever they leave out is an arm's plain mean."""
    has_covariates = len(sample.x.informative) > 0
    match request:
        case Propensity(arms, labels, role):
            if sample.known_propensity is not None:
                if getattr(options, f"{role}_learner") is not None:
                    raise ValueError(
                        f"ps gives the {role}'s probabilities, so {role}_learner would go unused. "
                        "Leave out one of the two."
                    )
                return []
            members = library_for(role, "arms", sample, options)
            model = PropensityModel(name, role, ALL_ARMS, list(range(len(labels))), members, arms)
            return [model] if has_covariates else []
        case Regression() | Response():
            models = _regression_models(name, as_regression(request), sample, options)
            return models if has_covariates else []
        case WithinFold(_, labels, role):
            members = [density_member(sample, options)]
            return [
                FoldComputation(name, role, ALL_ARMS, list(range(len(labels))), members, request)
            ]
    return []


def as_regression(request: Regression | Response) -> Regression:
    """A response probability is a regression of the indicator of being observed."""
    if isinstance(request, Regression):
        return request
    return Regression(request.observed.astype(float), request.arms, request.labels, "missingness")


def is_binary(target: FloatArray) -> bool:
    return bool(np.all((target == 0) | (target == 1) | np.isnan(target)))


def _regression_models(
    name: str, request: Regression, sample: Sample, options: Options
) -> list[Model]:
    target, arms, labels, role = request.target, request.arms, request.labels, request.role
    kind: TargetKind = "binary" if is_binary(target) else "continuous"
    members = library_for(role, kind, sample, options)
    rows = [(arms == arm) & ~np.isnan(target) for arm in range(len(labels))]
    for arm, label in enumerate(labels):
        if not rows[arm].any() and (count := np.count_nonzero(arms == arm)):
            raise ValueError(
                f"y is missing in all {count:,} rows of arm {label!r}, so nothing can be learned "
                "about it. Leave out that arm."
            )
    # A target that never varies in an arm needs no model, as under one-sided noncompliance.
    varying = [arm for arm, used in enumerate(rows) if used.any() and np.ptp(target[used]) > 0]
    needed = [arm for arm in varying if request.needed is None or arm in request.needed]
    if needed and members[0].built_in:
        usable = np.any([rows[arm] for arm in varying], axis=0)
        return [JointModel(name, role, ALL_ARMS, varying, members, target, usable, arms)]
    return [ArmModel(name, role, labels[arm], [arm], members, target, rows[arm]) for arm in needed]


def check_arm_sizes(request: Propensity, sample: Sample, folds: IntArray, own_folds: bool) -> None:
    """Refuse an arm that some training fold would hardly see."""
    argument = "z" if request.role == "instrument" else "a"
    n_folds, clusters = int(folds.max()) + 1, sample.units.clusters
    for arm, label in enumerate(request.labels):
        rows: BoolArray = (request.arms == arm) & sample.observed
        count = np.count_nonzero(rows) if clusters is None else len(np.unique(clusters[rows]))
        units = "rows" if clusters is None else "clusters"
        outcomes = "" if sample.observed.all() else " with an observed outcome"
        if count < (2 if own_folds else max(n_folds, 2)):
            raise ValueError(
                f"Arm {label!r} of {argument} has only {count} {units}{outcomes}, too few for "
                f"{n_folds} folds. Lower nsplits, merge the arm with another, or leave it out."
            )
        if n_folds > 1 and np.ptp(folds[rows]) == 0:
            raise ValueError(
                f"All {count} {units}{outcomes} of arm {label!r} of {argument} are in one of the "
                "folds, so the others cannot learn about it. Pass folds that spread every arm."
            )
