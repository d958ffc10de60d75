"""On long data, cross-fit and stack on a subsample, and then predict every row in one pass.

Each model is fitted to enough rows of each arm and, for a binary target, of each class in it. Rare
ones are kept whole. The fitted odds are then restored to the whole sample's.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.library import Member
from npcausal.crossfit.models import Model, PropensityModel, RegressionModel, refuse_non_finite
from npcausal.crossfit.options import Options
from npcausal.crossfit.parallel import LearnerError, held_out_predictions, job_count, one_thread
from npcausal.crossfit.pooling import (
    StackWeights,
    inner_stack_weights,
    pool_stacked,
    stack_weights_of,
)
from npcausal.crossfit.record import Split
from npcausal.data.outcome import is_binary
from npcausal.data.sample import Covariates, Sample
from npcausal.influence.protocol import Request


def learns_on_subsample(models: Sequence[Model], sample: Sample, options: Options) -> bool:
    """The built-in learners do, on long data. The caller's see every row that is in memory."""
    if not models or not all(isinstance(m, PropensityModel | RegressionModel) for m in models):
        return False
    built_in = all(member.built_in for model in models for member in model.members)
    return sample.x.is_long and (
        sample.x.on_workers is not None or (built_in and options.nsplits > 1)
    )


def subsampled_splits(
    requests: Mapping[str, Request],
    models: Sequence[Model],
    sample: Sample,
    plans: Sequence[tuple[IntArray, int]],
    options: Options,
    rng: np.random.Generator,
    meanwhile: Sequence[Callable[[], object]],
) -> Iterator[Split]:
    choices = [_choose_rows(model, sample.x) for model in models]
    rows = np.unique(np.concatenate([chosen for chosen, _ in choices]))
    subsample, own_plans = sample.take(rows), [(folds[rows], seed) for folds, seed in plans]
    for (folds, _), (own, _) in zip(plans, own_plans, strict=True):
        if len(np.unique(own)) <= folds.max():
            raise ValueError(
                f"A fold has so few of the {len(sample):,} rows that the {len(rows):,} which the "
                "learners are given miss it. Use folds of about equal size."
            )
    thinned = [
        _Thinned.around(model, rows, *choice) for model, choice in zip(models, choices, strict=True)
    ]
    fixed: StackWeights = {}
    if options.nsplits == 1:
        fixed = inner_stack_weights(thinned, subsample, options, rng, plans[0][1])
    learned = held_out_predictions(thinned, subsample, own_plans, options, meanwhile)
    ends = np.cumsum([len(model.columns) for model in models])
    for repeat, predictions in enumerate(learned):
        (folds, seed), weights = (
            plans[repeat],
            {**stack_weights_of(predictions, subsample), **fixed},
        )
        stacks = [
            [model.stack(weights[model], seed + fold) for model in thinned]
            for fold in range(folds.max() + 1)
        ]
        codes = folds.astype(np.min_scalar_type(folds.max()))
        values = sample.x.in_blocks(partial(_predict, stacks), [codes], job_count(sample, options))
        stacked = dict(zip(models, np.split(values, ends[:-1], axis=1), strict=True))
        shown = {model: weights[own] for model, own in zip(models, thinned, strict=True)}
        split = Split(folds, pool_stacked(requests, stacked, shown, sample, options))
        del values, stacked
        yield split


def _choose_rows(model: Any, x: Covariates) -> tuple[IntArray, FloatArray | None]:
    """The rows to fit on and, if the target is a class, each column's odds of being among them."""
    if isinstance(model, PropensityModel):
        return x.thinned(model.arms)
    targets = model.targets
    binary = targets.shape[1] == 1 and is_binary(targets)
    groups = np.where(model.usable, 1 + 2 * model.arms + (binary & (targets[:, 0] == 1)), 0)
    rows, rates = x.thinned(groups)
    by_class = np.r_[rates[1:], np.ones(2 * max(model.modelled) + 2)]
    odds = np.array([by_class[2 * arm + 1] / by_class[2 * arm] for arm in model.modelled])
    return rows[model.usable[rows]], odds if binary else None


@dataclass(frozen=True, eq=False)
class _Stack:
    """One model's members in one fold, as a function of new rows."""

    title: str
    parts: Sequence[tuple[float, Callable[[Covariates], Any], Callable[[Any], FloatArray]]]
    odds: FloatArray | None
    sums_to_one: bool

    def __call__(self, x: Covariates) -> FloatArray:
        try:
            values = np.sum([share * mean(view(x)) for share, view, mean in self.parts], axis=0)
            refuse_non_finite(values)
        except Exception as error:
            raise LearnerError(f"{self.title} failed: {type(error).__name__}: {error}") from error
        if self.odds is None or np.all(self.odds == 1):
            return values
        p = values.clip(0, 1)
        restored = p / self.odds
        return restored / (
            restored.sum(axis=1, keepdims=True) if self.sums_to_one else restored + 1 - p
        )


@dataclass(frozen=True, eq=False)
class _Thinned(Model):
    """A model on its own rows of the subsample. It keeps its fits, by member and seed."""

    model: PropensityModel | RegressionModel
    odds: FloatArray | None

    @classmethod
    def around(
        cls, model: Any, rows: IntArray, chosen: IntArray, odds: FloatArray | None
    ) -> _Thinned:
        is_chosen = np.isin(rows, chosen, assume_unique=True)
        if isinstance(model, PropensityModel):
            among = is_chosen if model.among is None else is_chosen & model.among[rows]
            own: Any = replace(model, arms=model.arms[rows], among=among)
        else:
            targets = np.where(is_chosen[:, None], model.targets[rows], np.nan)
            own = replace(model, arms=model.arms[rows], targets=targets)
        members = [
            replace(m, learner=clone(m.learner).set_params(max_rows=len(rows))) if m.built_in else m
            for m in model.members
        ]
        return cls(model.nuisance, model.role, model.label, model.columns, members, own, odds)

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        mean = self.model.fit(member, sample, train, seed)
        self.kept[member.name, seed] = member.view, mean
        return mean(member.covariates(sample, test))

    def errors(self, predicted: FloatArray) -> FloatArray:
        return self.model.errors(predicted)

    def stack(self, weights: Mapping[str, float], seed: int) -> _Stack:
        fits = {name: self.kept.pop((name, seed), None) for name in weights}
        used = {name: fit for name, fit in fits.items() if fit and weights[name]}
        total = sum(weights[name] for name in used)
        parts = [(weights[name] / total, view, mean) for name, (view, mean) in used.items()]
        title = f"Predicting the {self.role} nuisance {self.nuisance!r}"
        return _Stack(title, parts, self.odds, isinstance(self.model, PropensityModel))


def _predict(stacks: Sequence[Sequence[_Stack]], x: Covariates, folds: IntArray) -> FloatArray:
    """Every model's columns, each row from the stacks of its own fold."""
    order, parts = np.argsort(folds, kind="stable"), []
    with one_thread():
        for fold in np.unique(folds).tolist():
            own = x.take(np.flatnonzero(folds == fold))
            parts.append(np.hstack([stack(own) for stack in stacks[fold]]))
    values = np.empty((len(folds), parts[0].shape[1]))
    values[order] = np.vstack(parts)
    return values
