"""Learners for computations that run inside one fold, such as integrals and recursions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from npcausal._subsample import random_places
from npcausal._typing import FloatArray, IntArray, Learner
from npcausal.crossfit.library import Member, density_member, fit_clone, library_for
from npcausal.crossfit.models import ALL_ARMS, Model, RegressionModel, Shares
from npcausal.crossfit.options import Options
from npcausal.crossfit.regressions import arm_means, regression_models, targets_by_arm
from npcausal.data.sample import Covariates, Sample
from npcausal.influence.protocol import Regression, Role, WithinFold
from npcausal.learners.stacking import stack_weights

# One unit in this many is held out to weigh a stack's members.
_HOLD_OUT_EVERY = 3
# A member with less weight than this is not worth refitting.
_LEAST_WEIGHT = 0.05


def fold_computation(name: str, request: WithinFold, sample: Sample, options: Options) -> Model:
    """Check the learners of a `WithinFold` request, and wrap it as a model."""
    members = _checked_members(request.role, sample, options)
    for role in request.other_roles:
        _checked_members(role, sample, options)
    # The computation runs once a fold, under a name that can stand in an error message.
    member = members[0] if len(members) == 1 else Member("The ensemble", None, members[0].view)
    columns = list(range(len(request.labels)))
    # The model may be sent to other processes, which have the rows from the sample.
    options = replace(options, data=None, weights=None, clusters=None, folds=None, ps=None)
    return FoldComputation(name, request.role, ALL_ARMS, columns, [member], request, options)


def _checked_members(role: Role, sample: Sample, options: Options) -> list[Member]:
    if role == "density":
        return [density_member(sample, options)]
    return library_for(role, "binary", sample, options)


@dataclass(frozen=True, eq=False)
class FoldComputation(Model):
    request: WithinFold
    options: Options

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        fitter = FoldFitter(self.options, seed, self.inner_failures)
        self.inner_weights[seed] = fitter.shares
        return self.request.compute(sample.take(train), sample.take(test), fitter)


@dataclass(frozen=True, eq=False)
class FoldFitter:
    """Fits seeded copies of the caller's learners on rows of one training fold."""

    options: Options
    seed: int
    failures: dict[str, str]  # gains each member that is dropped from a stack, and why
    shares: list[Shares] = field(default_factory=list)  # gains the weights of each stack

    def density(self, train: Sample) -> Learner:
        member = density_member(train, self.options)
        return fit_clone(member.learner, member.view(train.x), None, train.units, self.seed)

    def regress(
        self,
        role: Role,
        target: FloatArray,
        train: Sample,
        arms: IntArray | None = None,
        label: str = "",
    ) -> Callable[[Covariates], FloatArray]:
        codes = np.zeros(len(train), dtype=np.intp) if arms is None else arms
        request = Regression(target, codes, tuple(map(str, range(codes.max() + 1))), role)
        means = arm_means(targets_by_arm(request), train.weights)
        fitted = []
        for model in regression_models(role, request, train, self.options):
            stack = self._stack(model, train)
            fitted += [(model.columns, share, member.view, mean) for member, share, mean in stack]
            if len(model.members) > 1:
                shares = {member.name: 0.0 for member in model.members}
                shares |= {member.name: float(share) for member, share, _ in stack}
                self.shares.append((label or role, shares))
        means[[column for columns, *_ in fitted for column in columns]] = 0
        shape = (() if arms is None else (len(request.labels),)) + target.shape[1:]

        def predict(x: Covariates) -> FloatArray:
            values = np.tile(means, (len(x.matrix), 1))
            for columns, share, view, mean in fitted:
                values[:, columns] += share * mean(view(x))
            return values.reshape(len(values), *shape)

        return predict

    def _stack(
        self, model: RegressionModel, train: Sample
    ) -> list[tuple[Member, float, Callable[[Any], FloatArray]]]:
        """Fit the members that have a share. If one fails, weigh the others afresh."""
        fitted, everyone = [], np.arange(len(train))
        for member, share in self._shares(model, train):
            try:
                fitted.append((member, share, model.fit(member, train, everyone, self.seed)))
            except Exception as error:
                self._drop(member, model, error)
                return self._stack(model, train)
        return fitted

    def _shares(self, model: RegressionModel, train: Sample) -> list[tuple[Member, float]]:
        """Weigh the members on units held out of the training fold."""
        units = pd.factorize(train.units.codes)[0]
        held_out = random_places(units, np.random.default_rng(self.seed)) % _HOLD_OUT_EVERY == 0
        shares: FloatArray = np.ones(len(model.members))
        if len(shares) > 1 and model.usable[held_out].any() and model.usable[~held_out].any():
            inner, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
            predicted, errors = np.zeros((len(train), len(model.columns))), []
            for member in list(model.members):
                try:
                    predicted[test] = model.checked_predict(member, train, inner, test, self.seed)
                except Exception as error:
                    self._drop(member, model, error)
                else:
                    errors.append(model.errors(predicted)[test])
            shares = stack_weights(np.array(errors), train.weights[test])
        shares[shares < min(_LEAST_WEIGHT, shares.max())] = 0
        return [(m, s) for m, s in zip(model.members, shares / shares.sum(), strict=True) if s]

    def _drop(self, member: Member, model: RegressionModel, error: Exception) -> None:
        """Take a failed member out of this one stack, unless it is the last."""
        if len(model.members) == 1:
            raise error
        model.members.remove(member)
        reason = f"{type(error).__name__}: {error}"
        self.failures.setdefault(member.name, f"{member.name} failed on the {model.role}: {reason}")
