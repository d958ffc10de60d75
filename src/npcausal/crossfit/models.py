"""The models behind each request: what is fitted in a fold, and what it predicts there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.crossfit.library import Member, fit_clone, fit_mean, fit_probabilities
from npcausal.data.sample import Sample
from npcausal.influence.protocol import Role

ALL_ARMS = "all arms"
type Records = dict[str, dict[Any, Any]]
type Shares = tuple[str, dict[str, float]]


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """One model of a nuisance, fitted once for each fold and member."""

    nuisance: str
    role: Role
    label: str  # an arm's label, or ALL_ARMS
    columns: list[int]  # of the nuisance
    members: list[Member]
    # What failed in the stacks that `predict` itself fits, by member.
    inner_failures: dict[str, str] = field(default_factory=dict, kw_only=True)
    # Those stacks' weights in one split, by the fold's seed: each stack's label and its shares.
    inner_weights: dict[int, list[Shares]] = field(default_factory=dict, kw_only=True)
    # Whatever else a subclass's `predict` keeps of its fits.
    kept: dict[Any, Any] = field(default_factory=dict, kw_only=True)

    @property
    def records(self) -> Records:
        """All that `predict` writes to, which has to be carried back from another process."""
        return {name: getattr(self, name) for name in ("inner_failures", "inner_weights", "kept")}

    def without_records(self) -> Self:
        blank = copy(self)
        vars(blank).update({name: {} for name in self.records})
        return blank

    def add_records(self, records: Records) -> None:
        for name, entries in records.items():
            getattr(self, name).update(entries)

    @abstractmethod
    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        """Fit `member` on the training rows and return test rows × `columns`."""

    def checked_predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        """`predict`, refusing anything but a finite number for each row and column."""
        predicted = self.predict(member, sample, train, test, seed)
        if predicted.shape != (expected := (len(test), len(self.columns))):
            raise ValueError(f"predictions have shape {predicted.shape}, not {expected}.")
        refuse_non_finite(predicted)
        return predicted

    def errors(self, predicted: FloatArray) -> FloatArray:
        """Return the errors of a member's predictions, and zero where there is no target."""
        raise TypeError(f"{type(self).__name__} has no target to stack members on.")


@dataclass(frozen=True, eq=False)
class PropensityModel(Model):
    arms: IntArray
    among: BoolArray | None = None  # as in the request

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        return self.fit(member, sample, train, seed)(member.covariates(sample, test))

    def fit(
        self, member: Member, sample: Sample, train: IntArray, seed: int
    ) -> Callable[[Any], FloatArray]:
        """Return a function from covariates, in the member's form, to rows × `columns`."""
        train = train if self.among is None else train[self.among[train]]
        order = _largest_first(self.arms) if member.built_in else np.array(self.columns)
        codes = np.argsort(order)
        x, units = member.covariates(sample, train), sample.units.take(train)
        fitted = fit_probabilities(member.learner, x, codes[self.arms[train]], units, seed)
        return lambda new: fitted(new)[:, codes]

    def errors(self, predicted: FloatArray) -> FloatArray:
        errors = predicted - (self.arms[:, None] == self.columns)
        return errors if self.among is None else errors * self.among[:, None]


@dataclass(frozen=True, eq=False)
class RegressionModel(Model):
    """A regression for one arm or, with built-in members, for several at once."""

    targets: FloatArray  # rows × targets
    arms: IntArray
    modelled: list[int]  # the arms that it is fitted on and predicts
    target_of_score: Mapping[str, int] | None = None  # as in the request

    @cached_property
    def usable(self) -> BoolArray:
        return np.isin(self.arms, self.modelled) & ~np.isnan(self.targets[:, 0])

    def predict(
        self, member: Member, sample: Sample, train: IntArray, test: IntArray, seed: int
    ) -> FloatArray:
        return self.fit(member, sample, train, seed)(member.covariates(sample, test))

    def fit(
        self, member: Member, sample: Sample, train: IntArray, seed: int
    ) -> Callable[[Any], FloatArray]:
        """Return a function from covariates, in the member's form, to rows × `columns`."""
        train = train[self.usable[train]]
        x, targets = member.covariates(sample, train), self.targets[train]
        units = sample.units.take(train)
        if not member.built_in:
            means = [fit_mean(member.learner, x, target, units, seed) for target in targets.T]
            return lambda new: np.column_stack([mean(new) for mean in means])

        # The arms enter as forced indicators, free to interact with the covariates.
        indicated = _largest_first(self.arms[self.usable])[1:]

        def with_arms(arms: IntArray, x: FloatArray) -> FloatArray:
            return np.hstack([arms[:, None] == indicated, x])

        learner = clone(member.learner).set_params(n_forced=len(indicated))
        x = with_arms(self.arms[train], x)
        if targets.shape[1] == 1:
            mean = fit_mean(learner, x, targets[:, 0], units, seed)
        else:
            mean = fit_clone(learner, x, targets, units, seed).predict
        modelled = self.modelled  # the function may travel, and the targets should not
        return lambda new: np.column_stack(
            [mean(with_arms(np.full(len(new), arm), new)) for arm in modelled]
        )

    def errors(self, predicted: FloatArray) -> FloatArray:
        own = np.searchsorted(self.modelled, self.arms[self.usable])
        by_arm = predicted.reshape(len(predicted), len(self.modelled), -1)
        errors = np.zeros(self.targets.shape)
        errors[self.usable] = by_arm[self.usable, own] - self.targets[self.usable]
        return errors


def _largest_first(arms: IntArray) -> IntArray:
    """Order arms by size and then first appearance, so that their labels cannot matter."""
    codes, present = pd.factorize(arms)
    return present[np.argsort(-np.bincount(codes), kind="stable")]


def refuse_non_finite(predicted: FloatArray) -> None:
    if n_bad := np.count_nonzero(~np.isfinite(predicted)):
        raise ValueError(f"{n_bad:,} predictions are NaN or infinite.")
