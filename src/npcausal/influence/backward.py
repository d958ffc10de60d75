"""What an estimand with treatments over time may ask of the engine.

Its regressions run backwards: each time's target is made from the next time's fitted values.
Such an estimand has three members:

``regression_labels``
    A name for each of the targets that are regressed together.
``earlier_target(panel, t, step, target)``
    From the nuisances at time t and the target that they were fitted to, the target for the
    time before. Every array has a leading axis for the folds, which never mix.
``score(panel, steps)``
    From each time's held-out nuisances, uncentred scores by name.

It may have two more, with the arguments of `score`:

``plugin``
    The same names, without the correction terms.
``linearised``
    For a doubly robust score, a `Linearised` for each time, from which the engine estimates the
    second-order remainder. Without it, `score` is given estimates of the probabilities' errors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.data.panel import Panel


@dataclass(frozen=True, eq=False)
class Step:
    """One time's nuisances. For subjects who have left they are 0, 1 and 0."""

    pi: FloatArray  # subjects × arms after the first: P(A_t = a | H_t)
    omega: FloatArray  # subjects × 1: P(still followed afterwards | H_t, A_t)
    m: FloatArray  # subjects × arms × targets; the last time has one target, the outcome
    # For `score` alone: noisy but nearly unbiased estimates of π − π̂ and ω − ω̂, or zero.
    pi_error: FloatArray | float = 0.0
    omega_error: FloatArray | float = 0.0
    least_pi: FloatArray | float = 0.0  # subjects × 1: the least to divide by, for their own arm
    common: BoolArray | bool = True  # by arm: whether enough subjects take it to be modelled

    @property
    def arm_chances(self) -> FloatArray:
        """Subjects × arms: `pi`, after the first arm's probability."""
        return np.concatenate([1 - self.pi.sum(axis=-1, keepdims=True), self.pi], axis=-1)


def at_arm(values: FloatArray, arms: IntArray) -> FloatArray:
    """From subjects × arms × targets, after any leading axis, to each subject's own arm."""
    return values[..., np.arange(len(arms)), arms, :]


class Linearised(NamedTuple):
    """How the scores depend on the regressions of time `t`."""

    t: int
    residuals: FloatArray  # subjects × targets, from the subject's own arm
    slopes: Mapping[tuple[str, int, int], FloatArray]  # by score, arm and target


class BackwardEstimand(Protocol):
    """The members of an estimand with treatments over time."""

    @property
    def regression_labels(self) -> tuple[str, ...]: ...
    def earlier_target(
        self, panel: Panel, t: int, step: Step, target: FloatArray
    ) -> FloatArray: ...
    def score(self, panel: Panel, steps: Sequence[Step]) -> Mapping[str, FloatArray]: ...
