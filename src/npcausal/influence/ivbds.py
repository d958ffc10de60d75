"""Bounds on average effects from a binary instrument, for an outcome between two limits.

Measure Y from its lower limit and let ρ be its range. Y(a) is seen in those who take a at the
level of Z that encourages a, and in the others it may be anything from 0 to ρ. With G_z the score
of a mean under Z=z, and T = Y·1(A=Z):

    lower = Δ(T) − ρ·G_0(A),    upper = Δ(T) + ρ·{1 − G_1(A)}.

Their means bound the ATE. Their means among the predicted compliers h bound β(h), where h is
learned from the training folds and treated as fixed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence import ivlate
from npcausal.influence.arm_means import augmented_means, unweighted
from npcausal.influence.protocol import Regression, Request


@dataclass(frozen=True)
class InstrumentBounds:
    """The estimand, for an outcome that lies between `low` and `high`."""

    low: float
    high: float

    def learn(self, s: Sample) -> dict[str, Request]:
        requests = ivlate.learn(s)
        if s.observed.all():  # otherwise μ is fitted by instrument and arm, and implies this one
            requests["nu"] = Regression((s.y - self.low) * (s.a == s.z), s.z, s.instrument_levels)
        return requests

    def score(
        self,
        s: Sample,
        pi: FloatArray,
        lam: FloatArray,
        ranking: FloatArray,
        mu: FloatArray,
        nu: FloatArray | None = None,
        omega: FloatArray | None = None,
        project01: bool = True,
    ) -> dict[str, FloatArray]:
        direction, lam, gamma = ivlate.compliance(s, lam, ranking, project01)
        y, mu_by_instrument = ivlate.outcome_by_instrument(s, lam, mu, omega)
        if nu is None:
            nu = np.column_stack([1 - lam[:, 0], lam[:, 1]]) * (mu[:, [0, 3]] - self.low)

        outcome = ivlate.delta(s, pi, y, mu_by_instrument)
        seen = ivlate.delta(s, pi, (y - self.low) * (s.a == s.z), nu)
        if direction < 0:  # the levels swap, and T becomes Y·1(A≠Z) = Y − T
            seen = seen - outcome
        taken = augmented_means(s.a.astype(float), s.z, pi, lam)
        discouraged, encouraged = taken.T[::direction]
        lower = seen - (self.high - self.low) * discouraged
        upper = seen + (self.high - self.low) * (1 - encouraged)
        # The subgroup's size comes from the ranking too, so no row's treatment decides its place.
        h, _ = ivlate.top_share(gamma, float(np.average(gamma, weights=s.weights)), s.weights)
        return {
            "lower": lower,
            "upper": upper,
            "h": h,
            "h lower": h * lower,
            "h upper": h * upper,
            "outcome": outcome,
            "uptake": np.diff(taken)[:, 0],
        }

    plugin = unweighted(score)

    def finish(self, means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
        mean = {name: ivlate.within_levels(each, s) for name, each in means.items()}
        return {
            "ATE lb": mean["lower"],
            "ATE ub": mean["upper"],
            "beta(h_q) lb": mean["h lower"] / mean["h"],
            "beta(h_q) ub": mean["h upper"] / mean["h"],
            "LATE": mean["outcome"] / mean["uptake"],
            "Strength": mean["uptake"],
            "Subgroup share": means["h"],
        }
