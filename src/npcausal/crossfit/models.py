"""The models behind each request: what is fitted in a fold, and what it predicts there."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone

from npcausal._typing import BoolArray, FloatArray, IntArray, Learner
from npcausal.crossfit.library import Member, fit_clone, fit_mean, fit_probabilities
from npcausal.data.sample import Sample
from npcausal.influence.protocol import Role, WithinFold

ALL_ARMS = "all arms"


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """One model of a nuisance, fitted once for each fold and member."""

    nuisance: str
    role: Role
    label: str  # an arm's label, or ALL_ARMS
    columns: list[int]  # of the nuisance
    members: list[Member]

    @abstractmethod
    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        """Fit `member` on the training rows and return test rows × `columns`."""

    def errors(self, predicted: FloatArray) -> FloatArray:
        """Return the errors of a member's predictions, and zero where there is no target."""
        raise TypeError(f"{type(self).__name__} has no target to stack members on.")


@dataclass(frozen=True, eq=False)
class PropensityModel(Model):
    arms: IntArray

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        order = _largest_first(self.arms) if member.built_in else np.array(self.columns)
        codes = np.argsort(order)
        x, units = member.view(sample.x.take(train)), sample.units.take(train)
        fitted = fit_probabilities(member.learner, x, codes[self.arms[train]], units, seed)
        return fitted(member.view(sample.x.take(test)))[:, codes]

    def errors(self, predicted: FloatArray) -> FloatArray:
        return predicted - (self.arms[:, None] == self.columns)


@dataclass(frozen=True, eq=False)
class ArmModel(Model):
    """A regression on the rows of one arm."""

    target: FloatArray
    usable: BoolArray

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        train = train[self.usable[train]]
        x, units = member.view(sample.x.take(train)), sample.units.take(train)
        fitted = fit_mean(member.learner, x, self.target[train], units, seed)
        return fitted(member.view(sample.x.take(test)))[:, None]

    def errors(self, predicted: FloatArray) -> FloatArray:
        return np.where(self.usable[:, None], predicted - self.target[:, None], 0)


@dataclass(frozen=True, eq=False)
class JointModel(Model):
    """One regression for several arms, which enter as forced indicators free to interact."""

    target: FloatArray
    usable: BoolArray
    arms: IntArray

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        train = train[self.usable[train]]
        indicated = _largest_first(self.arms[self.usable])[1:]

        def with_arms(arms: IntArray, x: FloatArray) -> FloatArray:
            return np.hstack([arms[:, None] == indicated, x])

        learner = clone(member.learner).set_params(n_forced=len(indicated))
        x = with_arms(self.arms[train], member.view(sample.x.take(train)))
        fitted = fit_mean(learner, x, self.target[train], sample.units.take(train), seed)
        new = member.view(sample.x.take(test))
        return np.column_stack(
            [fitted(with_arms(np.full(len(test), arm), new)) for arm in self.columns]
        )

    def errors(self, predicted: FloatArray) -> FloatArray:
        observed = self.usable[:, None] & (self.arms[:, None] == self.columns)
        return np.where(observed, predicted - self.target[:, None], 0)


@dataclass(frozen=True, eq=False)
class FoldComputation(Model):
    """A `WithinFold` request, which reaches its learner through a `FoldFitter`."""

    request: WithinFold

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        return self.request.compute(sample.take(train), sample.take(test), FoldFitter(member, seed))


@dataclass(frozen=True, eq=False)
class FoldFitter:
    """Fits a seeded copy of the request's learner on rows of one training fold."""

    member: Member
    seed: int

    def density(self, train: Sample) -> Learner:
        x = self.member.view(train.x)
        return fit_clone(self.member.learner, x, None, train.units, self.seed)


def _largest_first(arms: IntArray) -> IntArray:
    """Order arms by size and then first appearance, so that their labels cannot matter."""
    codes, present = pd.factorize(arms)
    return present[np.argsort(-np.bincount(codes), kind="stable")]
