"""Learners for computations that run inside one fold, such as integrals and recursions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray, IntArray, Learner
from npcausal.crossfit.library import Member, density_member, fit_clone, library_for
from npcausal.crossfit.models import ALL_ARMS, Model, RegressionModel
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
    members = {
        role: [density_member(sample, options)]
        if role == "density"
        else library_for(role, "binary", sample, options)
        for role in (request.role, *request.other_roles)
    }[request.role]
    # The computation runs once a fold, under a name that can stand in an error message.
    member = members[0] if len(members) == 1 else Member("The ensemble", None, members[0].view)
    columns = list(range(len(request.labels)))
    return FoldComputation(name, request.role, ALL_ARMS, columns, [member], request, options)


@dataclass(frozen=True, eq=False)
class FoldComputation(Model):
    request: WithinFold
    options: Options

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        fitter = FoldFitter(self.options, seed)
        return self.request.compute(sample.take(train), sample.take(test), fitter)


@dataclass(frozen=True, eq=False)
class FoldFitter:
    """Fits seeded copies of the caller's learners on rows of one training fold."""

    options: Options
    seed: int

    def density(self, train: Sample) -> Learner:
        member = density_member(train, self.options)
        return fit_clone(member.learner, member.view(train.x), None, train.units, self.seed)

    def regress(
        self, role: Role, target: FloatArray, train: Sample, arms: IntArray | None = None
    ) -> Callable[[Covariates], FloatArray]:
        codes = np.zeros(len(train), dtype=np.intp) if arms is None else arms
        request = Regression(target, codes, tuple(map(str, range(codes.max() + 1))), role)
        means = arm_means(targets_by_arm(request), train.weights)
        everyone = np.arange(len(train))
        fitted = [
            (model.columns, share, member.view, model.fit(member, train, everyone, self.seed))
            for model in regression_models(role, request, train, self.options)
            for member, share in self._shares(model, train)
        ]
        means[[column for columns, *_ in fitted for column in columns]] = 0
        shape = (() if arms is None else (len(request.labels),)) + target.shape[1:]

        def predict(x: Covariates) -> FloatArray:
            values = np.tile(means, (len(x.matrix), 1))
            for columns, share, view, mean in fitted:
                values[:, columns] += share * mean(view(x))
            return values.reshape(len(values), *shape)

        return predict

    def _shares(self, model: RegressionModel, train: Sample) -> list[tuple[Member, float]]:
        """Weigh the members on units held out of the training fold."""
        clusters = train.units.clusters
        units = np.arange(len(train)) if clusters is None else pd.factorize(clusters)[0]
        order = np.random.default_rng(self.seed).permutation(units.max() + 1)
        held_out = order[units] % _HOLD_OUT_EVERY == 0
        shares: FloatArray = np.ones(len(model.members))
        if len(shares) > 1 and model.usable[held_out].any() and model.usable[~held_out].any():
            inner, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
            predicted, errors = np.zeros((len(train), len(model.columns))), []
            for member in model.members:
                predicted[test] = model.predict(member, train, inner, test, self.seed)
                errors.append(model.errors(predicted)[test])
            shares = stack_weights(np.array(errors), train.weights[test])
        shares[shares < min(_LEAST_WEIGHT, shares.max())] = 0
        return [(m, s) for m, s in zip(model.members, shares / shares.sum(), strict=True) if s]
