"""The local average treatment effect, with the instrument's strength and sharpness.

Write Δ(T) for the score of the instrument's effect on T, λ_z = E(A | X, Z=z) and
γ = λ_1 − λ_0. Then strength s = EΔ(A) and LATE = EΔ(Y)/s. Sharpness is (ξ − s²)/(s − s²),
where ξ = E(γh) and h marks the share s of rows with the largest γ.
"""

from collections.abc import Mapping

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence.arm_means import at_own_arm, augmented_means, unweighted
from npcausal.influence.missing import completed_outcome, outcome_nuisances, residual_weights
from npcausal.influence.protocol import Propensity, Regression, Request, Targeting, Uncorrected


def learn(s: Sample) -> dict[str, Request]:
    levels = s.instrument_levels
    # Whether an outcome is missing may depend on the treatment taken as well as the instrument.
    cells = tuple(f"z={z},a={a}" for z in levels for a in s.arms)
    groups = (s.z, levels) if s.observed.all() else (2 * s.z + s.a, cells)
    return {
        "pi": Propensity(s.z, levels, role="instrument"),
        "lam": Regression(s.a.astype(float), s.z, levels, role="treatment"),
        "ranking": Uncorrected("lam"),
        **outcome_nuisances(s, *groups),
    }


def score(
    s: Sample,
    pi: FloatArray,
    lam: FloatArray,
    ranking: FloatArray,
    mu: FloatArray,
    omega: FloatArray | None = None,
    project01: bool = True,
) -> dict[str, FloatArray]:
    direction, lam, gamma = compliance(s, lam, ranking, project01)
    uptake = delta(s, pi, s.a.astype(float), lam)
    complier = direction * uptake
    h, q = top_share(gamma, float(np.average(complier, weights=s.weights)), s.weights)
    return {
        "outcome": delta(s, pi, *outcome_by_instrument(s, lam, mu, omega)),
        "uptake": uptake,
        "complier": complier,
        "xi": h * (complier - q) + q * complier,
    }


plugin = unweighted(score)


def targeting(
    s: Sample, pi: FloatArray, lam: FloatArray, omega: FloatArray | None = None, **_: object
) -> dict[str, Targeting]:
    inverse = 1 / at_own_arm(pi, s.z)[:, None]
    everyone, clever = np.ones_like(lam), np.eye(2)[s.z] * inverse
    uptake = Targeting(everyone, clever, ("uptake", "complier"))
    if omega is None:
        return {"lam": uptake, "mu": Targeting(everyone, clever, ("outcome",))}
    cells = np.stack([1 - lam, lam], axis=2).reshape(len(s), 4)
    clever = residual_weights(s, 2 * s.z + s.a, 4, omega) * inverse
    return {"lam": uptake, "mu": Targeting(cells, clever, ())}


def finish(means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
    uptake, share = within_levels(means["uptake"], s), means["complier"]
    return {
        "LATE": means["outcome"] / uptake,
        "Strength": uptake,
        "Sharpness": ((means["xi"] - share**2) / (share - share**2)).on_scale("logit"),
    }


def within_levels(mean: Estimate, s: Sample) -> Estimate:
    """With clusters, each level of the instrument limits the degrees of freedom."""
    return (mean.averaged_over(s.z == 0) + mean.averaged_over(s.z == 1)) / 2


def delta(s: Sample, pi: FloatArray, target: FloatArray, regression: FloatArray) -> FloatArray:
    """Δ(T), given T and its regression at each level of the instrument."""
    return np.diff(augmented_means(target, s.z, pi, regression))[:, 0]


def outcome_by_instrument(
    s: Sample, lam: FloatArray, mu: FloatArray, omega: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """The outcome, completed if any is missing, and E(Y | X, Z=z)."""
    if omega is None:
        return s.y, mu
    y = completed_outcome(s, 2 * s.z + s.a, mu, omega)
    return y, (1 - lam) * mu[:, 0::2] + lam * mu[:, 1::2]


def compliance(
    s: Sample, lam: FloatArray, ranking: FloatArray, project01: bool
) -> tuple[int, FloatArray, FloatArray]:
    """The instrument's direction, ±1; λ as the scores use it; and each row's chance to comply."""
    # An instrument whose later level discourages treatment is the same instrument reversed.
    direction = 1 if s.weights @ (ranking[:, 1] - ranking[:, 0]) >= 0 else -1
    if project01:
        lam, ranking = monotone(lam, direction), monotone(ranking, direction)
    return direction, lam, direction * np.diff(ranking)[:, 0]


def monotone(lam: FloatArray, direction: int) -> FloatArray:
    """Project onto 0 ≤ λ_0 ≤ λ_1 ≤ 1, or onto the reverse order if `direction` is −1."""
    out_of_order = direction * np.diff(lam) < 0
    return np.where(out_of_order, lam.mean(axis=1, keepdims=True), lam).clip(0, 1)


def top_share(gamma: FloatArray, share: float, weights: FloatArray) -> tuple[FloatArray, float]:
    """Return h and its threshold q. Ties at q get the fraction that makes E h equal `share`."""
    share = min(max(share, 0.0), 1.0)
    q = np.quantile(gamma, 1 - share, weights=weights, method="inverted_cdf")
    above, tied = gamma > q, gamma == q
    fraction = (share * weights.sum() - weights @ above) / (weights @ tied)
    return above + fraction * tied, float(q)
