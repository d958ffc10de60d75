"""A structural nested mean model with blips A_t b_t(H_t)'β, by doubly robust g-estimation.

With S_t = Σ_{s≥t} A_s b_s, Z_t = b_t (A_t − π_t), and a tilde that subtracts the mean given H_t:

    J = Σ_t E Z_t S̃_t',    β = J⁻¹ Σ_t E Z_t Ỹ_t,    φ = J⁻¹ Σ_t Z_t (Ỹ_t − S̃_t'β)

Means given H_t are Σ_a π_t(a) m_t(a), where m_t(a) regresses (Y, S_{t+1}) on H_t in arm a. If the
blips are right, m_t(a)'(1, −β) − a b_t'β is the same in both arms, so π_t may be wrong where m_t
is right. After dropout, (Y, S_{t+1}) is completed by weighting its residual from m_t.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.panel import Panel
from npcausal.influence.backward import Linearised, Step, at_arm


@dataclass(frozen=True, eq=False)
class Blips:
    names: tuple[str, ...]
    # Subjects × times × terms. They are regressed together with the outcome, so they are
    # orthogonal and of its size; `to_terms` takes their coefficients to those of `names`.
    b: FloatArray
    to_terms: FloatArray

    @property
    def regression_labels(self) -> tuple[str, ...]:
        return "y", *(f"blip{j + 1}" for j in range(len(self.names)))

    def earlier_target(self, panel: Panel, t: int, step: Step, target: FloatArray) -> FloatArray:
        """(Y, S_t), from (Y, S_{t+1})."""
        own = at_arm(step.m, panel.a[:, t])
        completed = self._padded(own + _stay_weight(panel, t, step) * (np.nan_to_num(target) - own))
        completed[..., 1:] += panel.a[:, [t]] * self.b[:, t]
        return completed

    def score(self, panel: Panel, steps: Sequence[Step]) -> dict[str, FloatArray]:
        """β + φ."""
        beta, loadings, residuals = self.solve(panel, steps)
        scores = self.to_terms @ beta + np.einsum("itp,it->ip", loadings, residuals)
        return dict(zip(self.names, scores.T, strict=True))

    def plugin(self, panel: Panel, steps: Sequence[Step]) -> dict[str, FloatArray]:
        """The same equations under the fitted nuisances, where E(Z_t Ỹ_t | H_t) is known."""
        moments = np.zeros((len(self.names), 1 + len(self.names)))
        for t, step in enumerate(steps):
            contrast = self._padded(step.m[:, 1] - step.m[:, 0])
            contrast[:, 1:] += self.b[:, t]
            variance = step.pi * (1 - step.pi) * panel.subjects.weights[:, None]
            moments += (self.b[:, t] * variance).T @ contrast
        beta = self.to_terms @ np.linalg.lstsq(moments[:, 1:], moments[:, 0])[0]
        return {
            name: np.full(len(panel), each) for name, each in zip(self.names, beta, strict=True)
        }

    def linearised(self, panel: Panel, steps: Sequence[Step]) -> Iterator[Linearised]:
        """The regression that matters at each time is that of Y − S_{t+1}'β."""
        beta, loadings, _ = self.solve(panel, steps)
        targets, reach = self._targets(panel, steps), np.zeros_like(loadings[:, 0])
        for t, step in enumerate(steps):
            a, stay_weight = panel.a[:, t], _stay_weight(panel, t, step)
            residuals = (targets[t + 1] - self._padded(at_arm(step.m, a))) @ np.r_[1, -beta]
            reach = reach + loadings[:, t]  # the scores' slope in this time's completed target
            slopes = {
                (name, arm, 0): reach[:, j] * (a == arm) * (1 - stay_weight[:, 0])
                - loadings[:, t, j] * step.arm_chances[:, arm]
                for j, name in enumerate(self.names)
                for arm in (0, 1)
            }
            yield Linearised(t, residuals[:, None], slopes)
            reach = reach * stay_weight

    def instruments(self, panel: Panel, steps: Sequence[Step]) -> FloatArray:
        """Z_t, as subjects × times × terms."""
        return self.b * (panel.a - np.hstack([step.pi for step in steps]))[:, :, None]

    def solve(
        self, panel: Panel, steps: Sequence[Step]
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """β for `b`; then J⁻¹Z_t for `names` and Ỹ_t − S̃_t'β, by subject and time."""
        centred = np.stack(self._targets(panel, steps)[:-1], axis=1)
        for t, step in enumerate(steps):
            centred[:, t] -= self._padded(np.einsum("ia,iak->ik", step.arm_chances, step.m))
            centred[:, t, 1:] -= step.pi * self.b[:, t]
        z, weights = self.instruments(panel, steps), panel.subjects.weights
        moments = np.tensordot(
            z * (weights / weights.sum())[:, None, None], centred, ([0, 1], [0, 1])
        )
        inverse = np.linalg.pinv(moments[:, 1:])
        beta = inverse @ moments[:, 0]
        return beta, z @ (self.to_terms @ inverse).T, centred @ np.r_[1, -beta]

    def _targets(self, panel: Panel, steps: Sequence[Step]) -> list[FloatArray]:
        """(Y, S_1), (Y, S_2), …, and (Y, 0)."""
        targets = [np.nan_to_num(panel.subjects.y)[:, None]]
        for t in reversed(range(len(steps))):
            targets.append(self.earlier_target(panel, t, steps[t], targets[-1]))
        return [self._padded(target) for target in reversed(targets)]

    def _padded(self, values: FloatArray) -> FloatArray:
        """A copy with zeros for S, where the last time has only the outcome."""
        padded = np.zeros((*values.shape[:-1], 1 + len(self.names)))
        padded[..., : values.shape[-1]] = values
        return padded


def _stay_weight(panel: Panel, t: int, step: Step) -> FloatArray:
    return panel.present(t + 1)[:, None] / step.omega
