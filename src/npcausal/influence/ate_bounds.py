"""Bounds on mean outcomes and their contrasts under hidden confounding of a given size.

If |E{Y(a) | X, A=a} − E{Y(a) | X, A≠a}| ≤ γ, then E{Y(a)} is within γ·P(A≠a) of ψ_a = E μ_a(X).
The bounds' influence functions are F_a ± γ·1(A≠a), less their means. A contrast's reach is the
sum of its two arms', which is exactly γ when there are no others.
"""

from collections.abc import Mapping
from itertools import combinations

from npcausal._typing import IntArray
from npcausal.data.sample import Units
from npcausal.inference.estimate import Estimate


def reaches(arms: IntArray, labels: tuple[str, ...], units: Units) -> dict[str, Estimate]:
    """For each of `ate`'s rows, how far its bounds lie from it per unit of γ."""
    outside = {}
    for arm, a in enumerate(labels):
        share = Estimate.from_scores(arms != arm, units)
        outside[a] = share.with_plugin(share.est)
    return {f"E{{Y({a})}}": outside[a] for a in labels} | {
        f"E{{Y({b})-Y({a})}}": outside[a] + outside[b] for a, b in combinations(labels, 2)
    }


def ends(psi: Estimate, reach: Estimate, gamma: float) -> tuple[Estimate, Estimate]:
    return psi - gamma * reach, psi + gamma * reach


def rows(
    psi: Mapping[str, Estimate], reach: Mapping[str, Estimate], gamma: float
) -> dict[str, Estimate]:
    """Every parameter's lower and upper bound."""
    return {
        f"{name} {side}": end
        for name in reach
        for side, end in zip(("lb", "ub"), ends(psi[name], reach[name], gamma), strict=True)
    }
