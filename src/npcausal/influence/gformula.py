"""The longitudinal g-formula for known regimes g_t(a | H_t), sequentially doubly robust.

Backwards from U = Y after the last time:

    m_t(a) = E(U_{t+1} | H_t, A_t = a, still followed)
    U_t = Σ_a g_t(a) m_t(a) + w_t {U_{t+1} − m_t(A_t)},    w_t = g_t(A_t) S_t / {π_t(A_t) ω_t}

where S_t marks staying on after time t and ω_t is its probability. Then ψ = E U_1, with influence
function U_1 − ψ. Since the corrected U_{t+1} is regressed, it is enough that at each time either
m_t or w_t is right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.panel import Panel
from npcausal.data.regimes import Regimes
from npcausal.influence.backward import Linearised, Step, at_arm


@dataclass(frozen=True, eq=False)
class RegimeMeans:
    regimes: Regimes

    @property
    def regression_labels(self) -> tuple[str, ...]:
        return self.regimes.names

    def earlier_target(self, panel: Panel, t: int, step: Step, target: FloatArray) -> FloatArray:
        """U_t, from U_{t+1}."""
        residual = np.nan_to_num(target) - at_arm(step.m, panel.a[:, t])
        return self._under_regime(t, step) + self._weight(panel, t, step) * residual

    def score(self, panel: Panel, steps: Sequence[Step]) -> dict[str, FloatArray]:
        return dict(zip(self.regimes.names, self._scores(panel, steps)[0].T, strict=True))

    def plugin(self, panel: Panel, steps: Sequence[Step]) -> dict[str, FloatArray]:
        return dict(zip(self.regimes.names, self._under_regime(0, steps[0]).T, strict=True))

    def linearised(self, panel: Panel, steps: Sequence[Step]) -> Iterator[Linearised]:
        """U_1 has the slope w_1⋯w_{t−1} {g_t(a) − 1(A_t = a) w_t} in m_t(a)."""
        u, weights = self._scores(panel, steps), self.cumulative_weights(panel, steps)
        for t, step in enumerate(steps):
            a, later = panel.a[:, t], u[t + 1]
            if t + 1 < len(steps):
                # Those who have left a regime would only add the noise of their later weights.
                later = np.where(weights[t + 1] > 0, later, self._under_regime(t + 1, steps[t + 1]))
            residuals = later - at_arm(step.m, a)
            slopes = {
                (name, arm, min(r, residuals.shape[1] - 1)): (
                    weights[t][:, r] * self.regimes.chances[t][:, arm, r]
                    - weights[t + 1][:, r] * (a == arm)
                )
                for r, name in enumerate(self.regimes.names)
                for arm in range(step.m.shape[1])
            }
            yield Linearised(t, residuals, slopes)

    def cumulative_weights(self, panel: Panel, steps: Sequence[Step]) -> list[FloatArray]:
        """1, w_1, w_1 w_2, …, each as subjects × regimes."""
        weights: list[FloatArray] = [np.ones((len(panel), len(self.regimes.names)))]
        for t, step in enumerate(steps):
            weights.append(weights[-1] * self._weight(panel, t, step))
        return weights

    def _scores(self, panel: Panel, steps: Sequence[Step]) -> list[FloatArray]:
        """U_1, U_2, …, and Y."""
        u = [np.nan_to_num(panel.subjects.y)[:, None]]
        for t in reversed(range(len(steps))):
            u.append(self.earlier_target(panel, t, steps[t], u[-1]))
        return u[::-1]

    def _under_regime(self, t: int, step: Step) -> FloatArray:
        return np.sum(self.regimes.chances[t] * step.m, axis=-2)

    def _weight(self, panel: Panel, t: int, step: Step) -> FloatArray:
        a, stays = panel.a[:, t], panel.present(t + 1)[:, None]
        pi = np.maximum(at_arm(step.arm_chances[..., None], a), step.least_pi)
        return at_arm(self.regimes.chances[t], a) * stays / (pi * step.omega)
