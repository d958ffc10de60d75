"""What cross-fitting leaves behind for scores and diagnostics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from npcausal._typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One nuisance's held-out values on every row, from one split of the sample."""

    kind: Literal["propensity", "regression", "response", "other"]
    labels: tuple[str, ...]  # one per column
    values: FloatArray  # rows × labels, as the scores use them; NaN in a column not needed
    learned: FloatArray  # the same before calibration, correction and bounding
    target: FloatArray | None = None  # what each column predicts; NaN where not observed
    bounded: BoolArray | None = None  # rows whose probability was raised to its bound
    # For a propensity: each row's weight toward the target population, before sampling weights.
    balancing_weights: FloatArray | None = None
    unbounded: FloatArray | None = None  # a probability after calibration, before bounding
    by_fold: FloatArray | None = None  # folds × rows × labels, if a link asked to keep them
    # Model ("all arms" or an arm's label) → member → weight.
    stack_weights: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Split:
    """One repeat: each row's fold and held-out nuisances."""

    folds: IntArray
    nuisances: Mapping[str, HeldOut]

    @property
    def values(self) -> dict[str, FloatArray]:
        """Each nuisance as the scores use it."""
        return {name: nuisance.values for name, nuisance in self.nuisances.items()}
