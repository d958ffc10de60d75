"""The bounds under hidden confounding, from the worst cases that the assumption allows."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np

from npcausal.influence import ate, ate_bounds

GAMMA = 0.7
ESTIMAND = SimpleNamespace(
    score=ate.score,
    finish=lambda means, s: ate_bounds.rows(
        ate.finish(means, s), ate_bounds.reaches(s.a, s.arms, s.units), GAMMA
    ),
)


def definition(law):
    def mean(a, shift):
        """E{Y(a)}, if those in other arms would have done better than arm a by `shift`."""
        own, share = law.outcome(law.a == a), law.given_x(law.a == a)
        return law.mean(share * own + (1 - share) * (own + shift))

    arms, sides = np.unique(law.a), {"lb": -GAMMA, "ub": GAMMA}
    return {f"E{{Y({a})}} {side}": mean(a, by) for a in arms for side, by in sides.items()} | {
        f"E{{Y({b})-Y({a})}} {side}": mean(b, by) - mean(a, -by)
        for a, b in combinations(arms, 2)
        for side, by in sides.items()
    }
