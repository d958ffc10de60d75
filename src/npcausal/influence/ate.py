"""Average treatment effects: ψ_a = E μ_a(X), with influence function F_a − ψ_a."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence.arm_means import at_own_arm, augmented_means, unweighted
from npcausal.influence.missing import completed_outcome, outcome_nuisances, residual_weights
from npcausal.influence.protocol import Propensity, Request, Targeting


def learn(s: Sample) -> dict[str, Request]:
    return {"pi": Propensity(s.a, s.arms), **outcome_nuisances(s, s.a, s.arms)}


def score(
    s: Sample, pi: FloatArray, mu: FloatArray, omega: FloatArray | None = None
) -> dict[str, FloatArray]:
    y = completed_outcome(s, s.a, mu, omega)
    return dict(zip(s.arms, augmented_means(y, s.a, pi, mu).T, strict=True))


plugin = unweighted(score)


def targeting(
    s: Sample, pi: FloatArray, mu: FloatArray, omega: FloatArray | None = None
) -> dict[str, Targeting]:
    clever = residual_weights(s, s.a, len(s.arms), omega) / at_own_arm(pi, s.a)[:, None]
    return {"mu": Targeting(np.ones_like(mu), clever, s.arms)}


def finish(means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
    psi = {a: means[a].averaged_over(s.a == arm) for arm, a in enumerate(s.arms)}
    return {f"E{{Y({a})}}": psi[a] for a in s.arms} | {
        f"E{{Y({b})-Y({a})}}": psi[b] - psi[a] for a, b in combinations(s.arms, 2)
    }
