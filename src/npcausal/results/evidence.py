"""What a fit keeps of its sample and its splits, for tables and plots made later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.crossfit.record import HeldOut, Split
from npcausal.data.sample import Sample
from npcausal.influence.arm_means import at_own_arm
from npcausal.results.balance import Balance, measure_balance


class Column(NamedTuple):
    """One column of one nuisance."""

    name: str
    nuisance: str
    position: int


@dataclass(frozen=True, eq=False)
class Weighting:
    """The fit's propensity: of the treatment, or of the instrument if there is one."""

    nuisance: str
    variable: Literal["arm", "instrument"]
    labels: tuple[str, ...]
    arms: IntArray  # each row's position in `labels`
    weights: FloatArray  # sampling weights times balancing weights, averaged over repeats
    balance: Balance

    def concentration(self, rows: BoolArray) -> tuple[float, float]:
        """Kish's effective size of some rows, and the heaviest one's share of their weight."""
        shares = self.weights[rows] / self.weights[rows].sum()
        return 1 / np.square(shares).sum(), shares.max()


@dataclass(frozen=True, eq=False)
class Evidence:
    """Held-out values on the caller's index. It shares no memory with the caller's data."""

    index: pd.Index
    weights: FloatArray
    splits: tuple[Split, ...]
    weighting: Weighting | None

    @classmethod
    def gather(cls, sample: Sample, splits: Sequence[Split]) -> Evidence:
        """Summarise the covariates now, so that the fit need neither copy nor keep them."""
        given = [sample.y, sample.known_propensity, sample.fold_labels, sample.x.matrix]
        own = tuple(
            replace(
                _detached(split, given),
                nuisances={name: _detached(held, given) for name, held in split.nuisances.items()},
            )
            for split in splits
        )
        index = sample.units.index.copy(deep=True)
        return cls(index, sample.weights.copy(), own, _weighting(sample, own))

    @property
    def nuisances(self) -> Mapping[str, HeldOut]:
        """The first repeat's records, whose kinds, labels and targets all repeats share."""
        return self.splits[0].nuisances if self.splits else {}

    def records(self, nuisance: str) -> list[HeldOut]:
        """A nuisance's record from each repeat."""
        return [split.nuisances[nuisance] for split in self.splits]

    def averaged(self, nuisance: str) -> FloatArray:
        """A nuisance's values as the scores used them, averaged over repeats."""
        records = self.records(nuisance)
        return sum((r.values for r in records[1:]), start=records[0].values) / len(records)

    def columns(self) -> list[Column]:
        """Every nuisance column that was fitted, but not one that only re-reads another."""
        learned = [r.learned for r in self.nuisances.values() if r.kind != "other"]
        return [
            Column(f"{name}_{label}" if label else name, name, position)
            for name, record in self.nuisances.items()
            if record.kind != "other" or not any(record.values is each for each in learned)
            for position, label in enumerate(record.labels)
            if not np.isnan(record.values[:, position]).all()
        ]

    def frame(self, columns: Mapping[Any, Any]) -> pd.DataFrame:
        """A copy of per-row columns, on the caller's index."""
        return pd.DataFrame(columns, index=self.index.copy(), copy=True)


def _detached(record: Any, given: Sequence[Any]) -> Any:
    """The record, with copies of any arrays that may be views of the given ones."""
    copies = {
        name: value.copy()
        for name, value in vars(record).items()
        if isinstance(value, np.ndarray)
        and any(array is not None and np.may_share_memory(value, array) for array in given)
    }
    return replace(record, **copies)


def _weighting(sample: Sample, splits: Sequence[Split]) -> Weighting | None:
    for name, record in splits[0].nuisances.items() if splits else ():
        if record.kind != "propensity" or record.target is None or np.isnan(record.target).any():
            continue
        if not record.target.any(axis=0).all():  # an empty arm cannot be compared with
            return None
        arms = record.target.argmax(axis=1)
        balancing = [_balancing_weights(split.nuisances[name], arms) for split in splits]
        weights = sample.weights * np.mean(balancing, axis=0)
        rows = sample.x.enough_of(arms)
        measure = partial(
            measure_balance,
            arms=arms[rows],
            n_arms=len(record.labels),
            before=sample.weights[rows],
            after=weights[rows],
        )
        balance = sample.x.apply(measure, rows)
        variable: Literal["arm", "instrument"] = "instrument" if len(sample.z) else "arm"
        return Weighting(name, variable, record.labels, arms, weights, balance)
    return None


def _balancing_weights(record: HeldOut, arms: IntArray) -> FloatArray:
    if record.balancing_weights is not None:
        return record.balancing_weights
    return 1 / at_own_arm(record.values, arms)
