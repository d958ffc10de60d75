"""Learn one nuisance in every fold at once, when a later nuisance is built from its values.

Each fold's fit is evaluated on all rows, and may have a target of its own. The folds share only
what they do for any nuisance: stack weights and calibration, from the held-out predictions.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.library import Member
from npcausal.crossfit.models import Model, RegressionModel, refuse_non_finite
from npcausal.crossfit.options import Options
from npcausal.crossfit.parallel import held_out_predictions
from npcausal.crossfit.plan import plan_models
from npcausal.crossfit.pooling import StackWeights, inner_stack_weights, pool, stack_weights_of
from npcausal.crossfit.record import HeldOut, Split
from npcausal.data.sample import Sample
from npcausal.influence.protocol import Regression, Request

# An outcome regression buys precision, and rows of one arm beyond these buy almost none.
_ENOUGH_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Stage:
    """A nuisance's held-out record, and each fold's fit of it as folds × rows × columns."""

    held_out: HeldOut
    by_fold: FloatArray


@dataclass(frozen=True, eq=False)
class StageLearner:
    """Learns the stages of one analysis. A member that fails in a role sits out the rest."""

    options: Options
    failed: set[tuple[str, str]] = field(default_factory=set)

    def learn(
        self,
        name: str,
        request: Request,
        sample: Sample,
        folds: IntArray,
        seed: int,
        targets: Sequence[FloatArray] = (),
        every_row: bool = True,
    ) -> Stage:
        """`targets` has each fold's target for a regression, whose own holds the held-out ones.

        Without `every_row`, only held-out rows are predicted, and they stand for every fold's fit.
        """
        planned = plan_models(name, request, sample, self.options)
        for model in planned:
            working = [m for m in model.members if (model.role, m.name) not in self.failed]
            model.members[:] = working or model.members
        models = [_EveryRow.around(model, folds, targets, every_row) for model in planned]
        listed = {(model.role, member.name) for model in models for member in model.members}
        fixed = {} if folds.any() else self._inner_weights(planned, models, sample, seed)
        (predictions,) = held_out_predictions(models, sample, [(folds, seed)], self.options)
        self.failed.update(listed - {(m.role, each.name) for m in models for each in m.members})

        requests, weights = {name: request}, {**stack_weights_of(predictions, sample), **fixed}
        held_out = pool(requests, predictions, sample, self.options, weights)[name]
        shape = folds.max() + 1, *held_out.values.shape
        if not every_row:
            return Stage(held_out, np.broadcast_to(held_out.values, shape))
        by_fold = np.empty(shape)
        plain = replace(self.options, calibrate=False)
        for fold, values in enumerate(by_fold):
            own: dict[Model, dict[str, FloatArray]] = {
                model: {member: model.kept.pop((member, fold)) for member in predictions[model]}
                for model in models
            }
            learned = pool(requests, own, sample, plain, weights)[name].learned
            values[:] = learned if isinstance(request, Regression) else _as_used(learned, held_out)
            values[folds == fold] = held_out.values[folds == fold]
        return Stage(held_out, by_fold)

    def _inner_weights(
        self, planned: Sequence[Model], models: Sequence[Model], sample: Sample, seed: int
    ) -> StackWeights:
        """The weights without splitting, keyed by the models that wrap the planned ones."""
        rng = np.random.default_rng(seed)
        weights = inner_stack_weights(planned, sample, self.options, rng, seed)
        return {
            new: weights[old] for old, new in zip(planned, models, strict=True) if old in weights
        }


# From the first stages, the folds and a seed, to the split with its further nuisances.
type SecondStage = Callable[[Mapping[str, Stage], IntArray, int], Split]


def staged_splits(
    requests: Mapping[str, Any],
    sample: Sample,
    plans: Sequence[tuple[IntArray, int]],
    options: Options,
    second_stage: SecondStage,
) -> Iterator[Split]:
    """Learn every request as a stage in each repeat, and hand them to the second stage."""
    learner = StageLearner(options)
    for plan in plans:
        stages = {name: learner.learn(name, each, sample, *plan) for name, each in requests.items()}
        yield second_stage(stages, *plan)


def _as_used(learned: FloatArray, held_out: HeldOut) -> FloatArray:
    """Put probabilities through the calibration and bounds that the held-out ones went through."""
    used = np.empty_like(learned)
    for column, (before, after) in enumerate(
        zip(held_out.learned.T, held_out.values.T, strict=True)
    ):
        order = np.argsort(before)
        unchanged = np.array_equal(before, after)
        new = learned[:, column]
        used[:, column] = new if unchanged else np.interp(new, before[order], after[order])
    return used


def _enough_rows(model: RegressionModel, train: IntArray, seed: int) -> IntArray:
    """Subsample each arm that is larger than the fit needs, which grows with the sample."""
    most, rng = max(_ENOUGH_ROWS, len(train) // 8), np.random.default_rng(seed)
    if len(train) <= most:
        return train
    train = train[model.usable[train]]
    rank = pd.Series(rng.random(len(train))).groupby(model.arms[train]).rank()
    return train[rank.to_numpy() <= most]


@dataclass(frozen=True, eq=False)
class _EveryRow(Model):
    """A model that also keeps what each fold's fit predicts for the training rows."""

    model: Model
    folds: IntArray
    targets: Sequence[FloatArray]
    every_row: bool

    @classmethod
    def around(
        cls, model: Model, folds: IntArray, targets: Sequence[FloatArray], every_row: bool
    ) -> _EveryRow:
        described = model.nuisance, model.role, model.label, model.columns, model.members
        return cls(*described, model, folds, targets, every_row)

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        fold, model = int(self.folds[test[0]]), self.model
        if len(self.targets) and isinstance(model, RegressionModel):
            model = replace(model, targets=self.targets[fold])
            train = _enough_rows(model, train, seed) if member.built_in else train
        if not self.every_row:
            return model.predict(member, sample, train, test, seed)
        predicted = model.predict(member, sample, train, np.arange(len(sample)), seed)
        if len(predicted) != len(sample):
            raise ValueError(f"there are {len(predicted):,} predictions for {len(sample):,} rows.")
        refuse_non_finite(predicted)
        self.kept[member.name, fold] = predicted
        return predicted[test]

    def errors(self, predicted: FloatArray) -> FloatArray:
        return self.model.errors(predicted)
