"""The overlap-weighted effect: ψ_a = E{h μ_a}/E h, with h = π(1 − π).

The score of E h is (A − π)², and that of E{h μ_a} is (A − π)² μ_a + 1(A=a)(1 − π_a)(Y − μ_a).
Nothing is divided by π. The target is defined by π, so π must be estimated consistently.
"""

from collections.abc import Mapping

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence.missing import completed_outcome, outcome_nuisances
from npcausal.influence.protocol import Propensity, Request


def learn(s: Sample) -> dict[str, Request]:
    return {
        "pi": Propensity(s.a, s.arms, population="overlap"),
        **outcome_nuisances(s, s.a, s.arms),
    }


def score(
    s: Sample, pi: FloatArray, mu: FloatArray, omega: FloatArray | None = None
) -> dict[str, FloatArray]:
    y = completed_outcome(s, s.a, mu, omega)
    tilt = (s.a - pi[:, 1]) ** 2
    control, treated = (
        tilt * mu[:, a] + (s.a == a) * (1 - pi[:, a]) * (y - mu[:, a]) for a in (0, 1)
    )
    return {"tilt": tilt, "control": control, "treated": treated}


def plugin(s: Sample, pi: FloatArray, mu: FloatArray, **_: FloatArray) -> dict[str, FloatArray]:
    h = pi.prod(axis=1)
    return {"tilt": h, "control": h * mu[:, 0], "treated": h * mu[:, 1]}


def finish(means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
    a, b = s.arms
    control = means["control"].averaged_over(s.a == 0) / means["tilt"]
    treated = means["treated"].averaged_over(s.a == 1) / means["tilt"]
    return {
        f"E{{Y({a})|overlap}}": control,
        f"E{{Y({b})|overlap}}": treated,
        f"E{{Y({b})-Y({a})|overlap}}": treated - control,
    }
