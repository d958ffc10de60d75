"""The models behind a regression request, and the values that need no model."""

import numpy as np

from npcausal._typing import FloatArray
from npcausal.crossfit.library import TargetKind, library_for
from npcausal.crossfit.models import ALL_ARMS, RegressionModel
from npcausal.crossfit.options import Options
from npcausal.data.outcome import is_binary
from npcausal.data.sample import Sample
from npcausal.influence.protocol import Regression, Response


def as_regression(request: Regression | Response) -> Regression:
    """A response probability is a regression of the indicator of being observed."""
    if isinstance(request, Regression):
        return request
    return Regression(request.observed.astype(float), request.arms, request.labels, "missingness")


def regression_models(
    name: str, request: Regression, sample: Sample, options: Options
) -> list[RegressionModel]:
    """One model for all arms with the built-in ensemble, and one per arm with other learners."""
    targets, arms, labels = request.targets, request.arms, request.labels
    binary = targets.shape[1] == 1 and is_binary(targets)
    kind: TargetKind = "binary" if binary else "continuous"
    members = library_for(request.role, kind, sample, options)
    varying = []
    for arm, label in enumerate(labels):
        seen = targets[(arms == arm) & ~np.isnan(targets[:, 0])]
        is_needed = request.needed is None or arm in request.needed
        if is_needed and not len(seen) and (count := np.count_nonzero(arms == arm)):
            raise ValueError(
                f"y is missing in all {count:,} rows of the group {label!r}, so nothing can be "
                'learned about it. Use missing="drop" to analyse the rows that have an outcome.'
            )
        # A target that never varies in an arm needs no model, as under one-sided noncompliance.
        if np.any(seen != seen[:1]) and len(sample.x.informative):
            varying.append(arm)

    def model(label: str, modelled: list[int]) -> RegressionModel:
        width = targets.shape[1]
        columns = [arm * width + target for arm in modelled for target in range(width)]
        described = name, request.role, label, columns, list(members)
        return RegressionModel(*described, targets, arms, modelled, request.target_of_score)

    needed = [arm for arm in varying if request.needed is None or arm in request.needed]
    if needed and members[0].built_in:
        return [model(ALL_ARMS, varying)]
    return [model(labels[arm], [arm]) for arm in needed]


def targets_by_arm(request: Regression) -> FloatArray:
    """Rows × (arms × targets): each target in its own arm's columns, and NaN elsewhere."""
    in_arm = request.arms[:, None] == np.arange(len(request.labels))
    return np.where(in_arm[:, :, None], request.targets[:, None], np.nan).reshape(len(in_arm), -1)


def arm_means(by_arm: FloatArray, weights: FloatArray) -> FloatArray:
    """The mean of each column of `targets_by_arm`, or zero for an empty one."""
    seen = ~np.isnan(by_arm)
    return weights @ np.where(seen, by_arm, 0) / np.maximum(weights @ seen, 1e-300)
