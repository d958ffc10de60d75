"""Turn an estimand's requests into the models to fit, refusing those that cannot be fitted."""

import numpy as np

from npcausal._typing import BoolArray, IntArray
from npcausal.crossfit.fitter import fold_computation
from npcausal.crossfit.library import library_for
from npcausal.crossfit.models import ALL_ARMS, Model, PropensityModel
from npcausal.crossfit.options import Options
from npcausal.crossfit.propensity import lower_bounds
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
            columns = list(range(len(labels)))
            model = PropensityModel(name, role, ALL_ARMS, columns, members, arms, request.among)
            return [model] if has_covariates else []
        case Regression() | Response():
            return list(regression_models(name, as_regression(request), sample, options))
        case WithinFold():
            return [fold_computation(name, request, sample, options)]
    return []


def check_propensity(
    request: Propensity, sample: Sample, folds: IntArray, options: Options, argument: str = ""
) -> None:
    """Refuse a clip that cannot hold, or an arm that some training fold would hardly see."""
    lower_bounds(request, sample.weights, options.clip)
    argument = argument or ("z" if request.role == "instrument" else "a")
    own_folds = options.folds is not None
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
