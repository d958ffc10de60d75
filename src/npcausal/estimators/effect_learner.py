"""The DR-learner's last step: regress pseudo-outcomes on the effect modifiers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from npcausal._typing import Columns, FloatArray, IntArray, Learner
from npcausal.crossfit.library import Member, fit_clone, regressor_member
from npcausal.crossfit.models import ALL_ARMS, Model
from npcausal.crossfit.options import Options
from npcausal.crossfit.parallel import held_out_predictions, one_thread
from npcausal.crossfit.record import HeldOut, Split
from npcausal.crossfit.stages import Stage
from npcausal.data.features import Features
from npcausal.data.modifiers import refuse_constant
from npcausal.data.sample import Covariates, Sample, Units
from npcausal.influence.cate import pseudo_outcome
from npcausal.learners.additive import AdditiveRegressor
from npcausal.learners.ensemble import EnsembleRegressor

_INNER_FOLDS = 3
# Beyond this many rows, one split weighs the ensemble's members well enough.
_MANY_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class LearnedEffect:
    """The mean of some fitted regressions, as a function of new values of `v`."""

    features: Features
    view: Callable[[Covariates], Any]
    models: Sequence[Learner]

    def __call__(self, v: Columns) -> pd.Series:
        x, index = self.features.encode(v)
        with one_thread():
            predictions = [np.ravel(model.predict(self.view(x))) for model in self.models]
        return pd.Series(np.mean(predictions, axis=0), index, name="est")


@dataclass(frozen=True, eq=False)
class EffectSplit(Split):
    """A split whose folds each learned the conditional effect."""

    models: Sequence[Learner]
    by_fold: FloatArray  # folds × rows


@dataclass(frozen=True, eq=False)
class EffectLearner:
    """Fits the final learner, to all rows or within each training fold."""

    sample: Sample
    options: Options
    features: Features
    v: Covariates
    member: Member

    @classmethod
    def of(cls, learner: Learner, sample: Sample, options: Options) -> EffectLearner:
        """Check the learner, or ``"auto"``, and the modifiers before anything is fitted."""
        refuse_constant(sample.as_given["v"])
        features, v = Features.learn(sample.as_given["v"])
        if isinstance(learner, str) and learner == "auto":
            member = Member("The ensemble", _ensemble(sample), attrgetter("varying"), True)
        else:
            member = regressor_member(learner, "final_learner", replace(sample, x=v))
        return cls(sample, options, features, v, member)

    def on_all_rows(self, splits: Sequence[Split], seed: int) -> LearnedEffect:
        """Fit the held-out pseudo-outcomes, averaged over repeats."""
        d = np.mean([pseudo_outcome(self.sample, **split.values) for split in splits], axis=0)
        pi = np.mean([split.values["pi"] for split in splits], axis=0)
        model = self._fitted([d], [pi], np.zeros(len(d), dtype=np.intp), seed)
        return self.averaged([model.kept[0][0]])

    def in_folds(self, stages: Mapping[str, Stage], folds: IntArray, seed: int) -> EffectSplit:
        """Fit each training fold's pseudo-outcomes, as that fold's own nuisances give them.

        Held-out pseudo-outcomes would not do: their nuisances saw the rows that score the result.
        """
        own = [{k: stage.by_fold[fold] for k, stage in stages.items()} for fold in np.unique(folds)]
        targets = [pseudo_outcome(self.sample, **nuisances) for nuisances in own]
        kept = self._fitted(targets, [nuisances["pi"] for nuisances in own], folds, seed).kept
        models, predictions = zip(*(kept[fold] for fold in range(len(own))), strict=True)
        by_fold = np.array(predictions)
        tau = by_fold[folds, np.arange(len(folds)), None]
        nuisances = {name: stage.held_out for name, stage in stages.items()}
        nuisances["tau"] = HeldOut("other", ("",), tau, tau)
        return EffectSplit(folds, nuisances, models, by_fold)

    def averaged(self, models: Sequence[Learner]) -> LearnedEffect:
        return LearnedEffect(self.features, self.member.view, models)

    def _fitted(
        self, targets: Sequence[FloatArray], pi: Sequence[FloatArray], folds: IntArray, seed: int
    ) -> _FinalModel:
        model = _FinalModel("tau", "final", ALL_ARMS, [0], [self.member], folds, targets, pi)
        sample = replace(self.sample, x=self.v)
        (_,) = held_out_predictions([model], sample, [(folds, seed)], self.options)
        return model


def _ensemble(sample: Sample) -> EnsembleRegressor:
    if len(sample) <= _MANY_ROWS:
        return EnsembleRegressor(cv=_INNER_FOLDS)
    splitter = ShuffleSplit if sample.units.clusters is None else GroupShuffleSplit
    return EnsembleRegressor(cv=splitter(1, test_size=0.5))


@dataclass(frozen=True, eq=False)
class _FinalModel(Model):
    """It keeps each fold's fitted learner, with its predictions for every row."""

    folds: IntArray
    targets: Sequence[FloatArray]  # by fold
    pi: Sequence[FloatArray]

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        fold = int(self.folds[test[0]])
        x, units = member.covariates(sample, train), sample.units.take(train)
        target, learner = self.targets[fold][train], member.learner
        if np.ptp(target) == 0:
            learner = DummyRegressor()
        elif member.built_in:
            units = replace(
                units, weights=units.weights * _precision(x, self.pi[fold][train], units)
            )
        model = fit_clone(learner, x, target, units, seed)
        predicted = np.ravel(model.predict(member.view(sample.x))).astype(float)
        self.kept[fold] = model, predicted
        return predicted[test, None]


def _precision(v: FloatArray, pi: FloatArray, units: Units) -> FloatArray:
    """About 1/var(D | V). It is smoothed on `v`, since any other weight would change the target."""
    log_precision = np.log(np.maximum(pi.prod(axis=1), 1e-6))
    if np.ptp(log_precision) < 1e-6:
        return np.ones(len(v))
    smooth = fit_clone(AdditiveRegressor(), v, log_precision, units, 0).predict(v)
    return np.exp(smooth.clip(log_precision.min(), log_precision.max()))
