"""Deal with arms that almost nobody takes at some time, as when a trial changes its arms."""

from dataclasses import dataclass, replace

import numpy as np

from npcausal._typing import BoolArray, IntArray
from npcausal.crossfit.stages import Stage
from npcausal.data.sample import Sample

# A training fold needs this many subjects of each kind for a model to tell the kinds apart.
_FEWEST_OF_A_KIND = 3


def common_kinds(kinds: IntArray, n_kinds: int, folds: IntArray, n_folds: int) -> BoolArray:
    """Which kinds every training fold has enough of."""
    counts = np.zeros((n_folds, n_kinds))
    np.add.at(counts, (folds, kinds), 1)
    in_training = counts.sum(axis=0) - counts if n_folds > 1 else counts
    return in_training.min(axis=0) >= _FEWEST_OF_A_KIND


@dataclass(frozen=True, eq=False)
class ArmGroups:
    """The arms that a model tells apart. A rare arm joins the largest."""

    of_arm: IntArray  # each arm's position in `labels`
    labels: tuple[str, ...]

    @classmethod
    def of(cls, arms: IntArray, labels: tuple[str, ...], common: BoolArray) -> ArmGroups:
        if common.sum() < 2:
            return cls(np.zeros(len(labels), np.intp), ("all",))
        largest = np.argmax(np.bincount(arms, minlength=len(labels)) * common)
        position = np.cumsum(common) - 1
        kept = tuple(label for label, keep in zip(labels, common, strict=True) if keep)
        return cls(np.where(common, position, position[largest]), kept)

    def split(self, propensity: Stage, sample: Sample) -> Stage:
        """From the groups' probabilities to the arms', which keep their shares within a group."""
        sizes = np.bincount(sample.a, sample.weights, len(sample.arms))
        shares = sizes / np.bincount(self.of_arm, sizes)[self.of_arm]
        held_out = propensity.held_out
        values, learned, by_fold = (
            p[..., self.of_arm] * shares
            for p in (held_out.values, held_out.learned, propensity.by_fold)
        )
        target = np.eye(len(sample.arms))[sample.a]
        by_arm = replace(
            held_out,
            labels=sample.arms,
            values=values,
            learned=learned,
            target=target,
            unbounded=values,
        )
        return Stage(by_arm, by_fold)
