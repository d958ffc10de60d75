"""Incremental propensity score interventions (Kennedy 2019): the odds of treatment times δ.

With D_t = δπ_t + 1 − π_t, and backwards from R = U = Y after the last time:

    m_t(a) = E(R_{t+1} | H_t, A_t = a, still followed)
    R_t = {δπ_t m_t(1) + (1 − π_t) m_t(0)} / D_t
    U_t = R_t + w_t (S_t/ω_t){U_{t+1} − m_t(A_t)} + δ{m_t(1) − m_t(0)}(A_t − π_t)/D_t²

where w_t = (δA_t + 1 − A_t)/D_t, S_t marks staying on after time t and ω_t is its probability.
Then ψ(δ) = E R_1, with influence function U_1 − ψ.

Given H_t, errors Δ = π − π̂ and Γ = ω − ω̂ bias U_t by (δ − 1)Δ/D_t times the mean of U_t − R_t,
and by Γ/ω_t times the mean of the middle term. The score takes away an estimate of both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.panel import Panel
from npcausal.influence.backward import Step
from npcausal.influence.increments import Increments


@dataclass(frozen=True, eq=False)
class IncrementalEffects:
    increments: Increments

    @property
    def regression_labels(self) -> tuple[str, ...]:
        return tuple(self.increments.labels[at] for at in self.increments.fitted)

    def earlier_target(self, panel: Panel, t: int, step: Step, target: FloatArray) -> FloatArray:
        delta = self.increments.values[self.increments.fitted]
        return _shifted_mean(delta, step.pi, step.m[..., 0, :], step.m[..., 1, :])

    def score(self, panel: Panel, steps: Sequence[Step]) -> dict[str, FloatArray]:
        u = np.nan_to_num(panel.subjects.y)[:, None]
        for t in reversed(range(len(steps))):
            u = self._earlier_score(panel, t, steps[t], u)
        return self._named(u)

    def plugin(self, panel: Panel, steps: Sequence[Step]) -> dict[str, FloatArray]:
        """R_1."""
        m0, m1 = (self.increments.interpolate(steps[0].m[:, arm]) for arm in (0, 1))
        return self._named(_shifted_mean(self.increments.values, steps[0].pi, m0, m1))

    def final_weights(self, panel: Panel, steps: Sequence[Step]) -> FloatArray:
        """The weight of each outcome in the score, as subjects × increments."""
        return reduce(np.multiply, (self._weight(panel, *each) for each in enumerate(steps)))

    def _named(self, by_increment: FloatArray) -> dict[str, FloatArray]:
        names = (f"E{{Y(delta={label})}}" for label in self.increments.labels)
        return dict(zip(names, by_increment.T, strict=True))

    def _earlier_score(self, panel: Panel, t: int, step: Step, later: FloatArray) -> FloatArray:
        """U_t, from U_{t+1}."""
        delta, a, pi = self.increments.values, panel.a[:, [t]], step.pi
        m0, m1 = (self.increments.interpolate(step.m[:, arm]) for arm in (0, 1))
        d = _normaliser(delta, pi)
        from_outcome = self._weight(panel, t, step) * (later - np.where(a, m1, m0))
        from_outcome *= _debiasing(step.omega_error / step.omega)
        from_propensity = delta * (m1 - m0) * (a - pi) / d**2
        update = (from_outcome + from_propensity) * _debiasing((delta - 1) * step.pi_error / d)
        return _shifted_mean(delta, pi, m0, m1) + update

    def _weight(self, panel: Panel, t: int, step: Step) -> FloatArray:
        """w_t S_t/ω_t, as subjects × increments."""
        delta, a, stays = self.increments.values, panel.a[:, [t]], panel.present(t + 1)[:, None]
        return (delta * a + 1 - a) / _normaliser(delta, step.pi) * (stays / step.omega)


def _debiasing(relative_bias: FloatArray) -> FloatArray:
    """The true factor is positive. A limit on both sides keeps the estimate's noise centred."""
    return 1 - relative_bias.clip(-1, 1)


def _normaliser(delta: FloatArray, pi: FloatArray) -> FloatArray:
    return delta * pi + 1 - pi


def _shifted_mean(delta: FloatArray, pi: FloatArray, m0: FloatArray, m1: FloatArray) -> FloatArray:
    return m0 + (m1 - m0) * delta * pi / _normaliser(delta, pi)
