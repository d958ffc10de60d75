"""The step between predicting and scoring: stack, calibrate and bound.

Each part is fitted once, on the held-out predictions of all folds, so none needs a refit.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.folds import assign_folds
from npcausal.crossfit.models import Model
from npcausal.crossfit.options import DEFAULT_FOLDS, Options
from npcausal.crossfit.parallel import Predictions, held_out_predictions
from npcausal.crossfit.propensity import balancing_weights, bounded, calibrated, lower_bounds
from npcausal.crossfit.record import HeldOut
from npcausal.crossfit.regressions import arm_means, as_regression, targets_by_arm
from npcausal.data.sample import Sample
from npcausal.influence.arm_means import at_own_arm
from npcausal.influence.protocol import (
    Propensity,
    Regression,
    Request,
    Response,
    Uncorrected,
    WithinFold,
)
from npcausal.learners.stacking import stack_weights

type StackWeights = Mapping[Model, Mapping[str, float]]


def stack_weights_of(predictions: Predictions, sample: Sample) -> StackWeights:
    """Weigh each model's members by their error on the rows where the target is observed."""
    weights = {}
    for model, by_member in predictions.items():
        shares: FloatArray = np.ones(1)
        if len(by_member) > 1:
            errors = np.stack([model.errors(predicted) for predicted in by_member.values()])
            shares = stack_weights(errors, sample.weights)
        weights[model] = dict(zip(by_member, shares.tolist(), strict=True))
    return weights


def inner_stack_weights(
    models: Sequence[Model], sample: Sample, options: Options, rng: np.random.Generator, seed: int
) -> StackWeights:
    """Weigh the members on folds of their own, when the estimate itself has none.

    In-sample predictions would flatter the most overfitted member.
    """
    stacks = [model for model in models if len(model.members) > 1]
    if not stacks:
        return {}
    inner = replace(options, nsplits=min(DEFAULT_FOLDS, len(sample)), folds=None)
    plan = assign_folds(sample, inner, rng), seed
    (predictions,) = held_out_predictions(stacks, sample, [plan], options)
    return stack_weights_of(predictions, sample)


def pool(
    requests: Mapping[str, Request],
    predictions: Predictions,
    sample: Sample,
    options: Options,
    fixed_weights: StackWeights | None = None,
) -> dict[str, HeldOut]:
    """Turn the members' predictions into the nuisance values that the scores use."""
    weights = {**stack_weights_of(predictions, sample), **(fixed_weights or {})}
    stacked = {model: _stacked(each, weights[model]) for model, each in predictions.items()}
    return pool_stacked(requests, stacked, weights, sample, options)


def _stacked(by_member: Mapping[str, FloatArray], weights: Mapping[str, float]) -> FloatArray:
    shares = {name: w for name, w in weights.items() if name in by_member}
    if len(shares) == 1:
        return by_member[next(iter(shares))]
    total = sum(shares.values())
    return np.asarray(sum(w / total * by_member[name] for name, w in shares.items()))


def pool_stacked(
    requests: Mapping[str, Request],
    stacked: Mapping[Model, FloatArray],
    weights: StackWeights,
    sample: Sample,
    options: Options,
) -> dict[str, HeldOut]:
    """Calibrate and bound each model's stacked predictions."""
    held_out: dict[str, HeldOut] = {}
    for name, request in requests.items():
        models = [model for model in stacked if model.nuisance == name]
        stack = _Stack(models, stacked)
        match request:
            case Propensity():
                nuisance = _propensity(request, stack, sample, options)
            case Regression():
                nuisance = _regression(request, stack, sample)
                if options.calibrate:
                    _hold_near_targets(nuisance)
            case Response():
                nuisance = _response(request, stack, sample, options)
            case Uncorrected(source):
                learned = held_out[source].learned
                nuisance = HeldOut("other", held_out[source].labels, learned, learned)
            case WithinFold(labels=labels):
                values = stack.fill(np.empty((len(sample), len(labels))))
                nuisance = HeldOut("other", labels, values, values)
        shown = {
            model.label: {m.name: 0.0 for m in model.members if m.built_in} | dict(weights[model])
            for model in models
            if len(model.members) > 1
        }
        for model in models:
            shown |= _weights_within_folds(model)
        held_out[name] = replace(nuisance, stack_weights=shown)
    return held_out


def _weights_within_folds(model: Model) -> dict[str, dict[str, float]]:
    """The mean weights of the stacks fitted inside the folds since the last call, by label."""
    by_label = defaultdict(list)
    for seed in sorted(model.inner_weights):  # threads finish in any order
        for label, shares in model.inner_weights.pop(seed):
            by_label[label].append(shares)
    return {
        label: pd.DataFrame(each).fillna(0).mean().to_dict() for label, each in by_label.items()
    }


@dataclass(frozen=True)
class _Stack:
    """One nuisance's models."""

    models: list[Model]
    stacked: Mapping[Model, FloatArray]

    @property
    def columns(self) -> list[int]:
        return [column for model in self.models for column in model.columns]

    def fill(self, values: FloatArray) -> FloatArray:
        """Write the stacked predictions into the columns that have a model."""
        for model in self.models:
            values[:, model.columns] = self.stacked[model]
        return values


def _propensity(request: Propensity, stack: _Stack, sample: Sample, options: Options) -> HeldOut:
    indicators = np.eye(len(request.labels))[request.arms]
    raised, row_weights = np.zeros(len(sample), dtype=bool), request.weights(sample.weights)
    if sample.known_propensity is not None:
        values = unbounded = learned = sample.known_propensity
    else:
        shares = np.average(indicators, axis=0, weights=row_weights)
        unbounded = learned = stack.fill(np.tile(shares, (len(sample), 1)))
        if options.calibrate and stack.models:
            unbounded = calibrated(learned, request.arms, row_weights)
        values, raised = bounded(unbounded, lower_bounds(request, sample.weights, options.clip))
    weights = balancing_weights(request, values)
    if request.among is not None:
        indicators[~request.among] = np.nan
    return HeldOut(
        "propensity", request.labels, values, learned, indicators, raised, weights, unbounded
    )


def _regression(request: Regression, stack: _Stack, sample: Sample) -> HeldOut:
    target = targets_by_arm(request)
    means = arm_means(target, sample.weights).reshape(len(request.labels), -1)
    if request.needed is not None:
        means[~np.isin(np.arange(len(means)), request.needed)] = np.nan
    values = stack.fill(np.tile(means.ravel(), (len(sample), 1)))
    labels = tuple(f"{arm}_{name}" for arm in request.labels for name in request.target_labels)
    return HeldOut("regression", labels or request.labels, values, values, target)


def _hold_near_targets(regression: HeldOut) -> None:
    """Keep predictions within one range of the targets, however far a learner extrapolates."""
    assert regression.target is not None
    low, high = np.nanmin(regression.target), np.nanmax(regression.target)
    np.clip(regression.values, 2 * low - high, 2 * high - low, out=regression.values)


def _response(request: Response, stack: _Stack, sample: Sample, options: Options) -> HeldOut:
    """Within the modelled arms, being observed is a second treatment with two arms."""
    learned = at_own_arm(_regression(as_regression(request), stack, sample).values, request.arms)
    pair = np.column_stack([1 - learned, learned]).clip(0, 1)
    observed: IntArray = request.observed.astype(int)
    modelled = np.isin(request.arms, stack.columns)
    if options.calibrate and stack.models:
        pair[modelled] = calibrated(pair[modelled], observed[modelled], sample.weights[modelled])
    being_observed = Propensity(observed, ("missing", "observed"))
    bounds = lower_bounds(being_observed, sample.weights, options.clip) * [0, 1]
    values, raised = bounded(pair, bounds)
    return HeldOut(
        "response",
        ("",),
        values[:, 1:],
        learned[:, None],
        observed[:, None].astype(float),
        raised,
        unbounded=pair[:, 1:],
    )
