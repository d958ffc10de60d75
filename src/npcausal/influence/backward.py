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
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from npcausal._typing import FloatArray

if TYPE_CHECKING:
    from npcausal.data.panel import Panel


@dataclass(frozen=True, eq=False)
class Step:
    """One time's nuisances. For subjects who have left they are 0, 1 and 0."""

    pi: FloatArray  # subjects × 1: P(A_t = 1 | H_t)
    omega: FloatArray  # subjects × 1: P(still followed afterwards | H_t, A_t)
    m: FloatArray  # subjects × arms × targets; the last time has one target, the outcome
    # For `score` alone: noisy but nearly unbiased estimates of π − π̂ and ω − ω̂, or zero.
    pi_error: FloatArray | float = 0.0
    omega_error: FloatArray | float = 0.0


class BackwardEstimand(Protocol):
    """The members of an estimand with treatments over time."""

    @property
    def regression_labels(self) -> tuple[str, ...]: ...
    def earlier_target(
        self, panel: Panel, t: int, step: Step, target: FloatArray
    ) -> FloatArray: ...
    def score(self, panel: Panel, steps: Sequence[Step]) -> Mapping[str, FloatArray]: ...
