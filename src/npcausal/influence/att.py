"""The effect on the treated: E(Y | A=1) − E{μ_0(X) | A=1}.

With ``arm=0`` the arms swap roles, which gives the effect on the controls.
"""

from collections.abc import Mapping

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence.missing import completed_outcome, outcome_nuisances, residual_weights
from npcausal.influence.protocol import Propensity, Request, Targeting


def learn(s: Sample, arm: int = 1) -> dict[str, Request]:
    return {
        "pi": Propensity(s.a, s.arms, population=arm),
        **outcome_nuisances(s, s.a, s.arms, needed=(1 - arm,)),
    }


def score(
    s: Sample, pi: FloatArray, mu: FloatArray, omega: FloatArray | None = None, arm: int = 1
) -> dict[str, FloatArray]:
    y = completed_outcome(s, s.a, mu, omega)
    other, in_arm = 1 - arm, s.a == arm
    return {
        "share": in_arm.astype(float),
        "factual": in_arm * y,
        "counterfactual": in_arm * mu[:, other] + _odds(s, pi, arm) * (y - mu[:, other]),
    }


def plugin(
    s: Sample, pi: FloatArray, mu: FloatArray, omega: FloatArray | None = None, arm: int = 1
) -> dict[str, FloatArray]:
    in_arm = (s.a == arm).astype(float)
    factual = s.y if omega is None else mu[:, arm]
    return {"share": in_arm, "factual": in_arm * factual, "counterfactual": in_arm * mu[:, 1 - arm]}


def targeting(
    s: Sample, pi: FloatArray, mu: FloatArray, omega: FloatArray | None = None, arm: int = 1
) -> dict[str, Targeting]:
    # The arm's own regression enters only to stand in for missing outcomes.
    population = np.outer(s.a == arm, (np.arange(2) != arm) | (omega is not None)).astype(float)
    toward_arm = population[:, arm] + _odds(s, pi, arm)
    clever = toward_arm[:, None] * residual_weights(s, s.a, 2, omega)
    return {"mu": Targeting(population, clever, ("factual", "counterfactual"))}


def _odds(s: Sample, pi: FloatArray, arm: int) -> FloatArray:
    """The odds of being in `arm` for the rows that are not, and zero for its own."""
    return np.divide(pi[:, arm], pi[:, 1 - arm], np.zeros(len(s)), where=s.a != arm)


def means_in_arm(means: Mapping[str, Estimate], s: Sample, arm: int) -> tuple[Estimate, Estimate]:
    """The arm's mean outcome, and its mean had it been the other arm."""
    share = means["share"].averaged_over(s.a == arm)
    return means["factual"] / share, means["counterfactual"].averaged_over(s.a != arm) / share


def finish(means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
    treated, untreated = means_in_arm(means, s, 1)
    return {"E(Y|A=1)": treated, "E{Y(0)|A=1}": untreated, "E{Y-Y(0)|A=1}": treated - untreated}
