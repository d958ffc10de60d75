"""Turn an estimand's requests into the models to fit, refusing those that cannot be fitted."""

import numpy as np

from npcausal._typing import BoolArray, IntArray
from npcausal.crossfit.fitter import fold_computation
from npcausal.crossfit.library import library_for
from npcausal.crossfit.models import ALL_ARMS, Model, PropensityModel
from npcausal.crossfit.options import Options
from npcausal.crossfit.regressions import as_regression, regression_models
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
            return list(regression_models(name, as_regression(request), sample, options))
        case WithinFold():
            return [fold_computation(name, request, sample, options)]
    return []


def check_arm_sizes(request: Propensity, sample: Sample, folds: IntArray, own_folds: bool) -> None:
    """Refuse an arm that some training fold would hardly see."""
    argument = "z" if request.role == "instrument" else "a"
    n_folds, clusters = int(folds.max()) + 1, sample.units.clusters
    # Trials with few clusters are common, and three in an arm leave two to train on.
    least = 2 if own_folds else max(n_folds if clusters is None else min(n_folds, 3), 2)
    for arm, label in enumerate(request.labels):
        rows: BoolArray = (request.arms == arm) & sample.observed
        count = np.count_nonzero(rows) if clusters is None else len(np.unique(clusters[rows]))
        units = "rows" if clusters is None else "clusters"
        outcomes = "" if sample.observed.all() else " with an observed outcome"
        if count < least:
            raise ValueError(
                f"Arm {label!r} of {argument} has only {count} {units}{outcomes}, too few for "
                f"{n_folds} folds. Lower nsplits, merge the arm with another, or leave it out."
            )
        if n_folds > 1 and np.ptp(folds[rows]) == 0:
            raise ValueError(
                f"All {count} {units}{outcomes} of arm {label!r} of {argument} are in one of the "
                "folds, so the others cannot learn about it. Pass folds that spread every arm."
            )
