"""The conditional effect τ(V) = E{Y(1) − Y(0) | V}, projected on terms b(V).

With D = F_1 − F_0, whose mean given V is τ(V) if either nuisance is right,

    β = E(bb')⁻¹ E(bD),    φ = E(bb')⁻¹ b (D − b'β).

Each entry of bD is a score of its own, so that each gets its own second-order correction.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.inference.coefficients import Coefficients
from npcausal.inference.estimate import Estimate
from npcausal.inference.projection import project
from npcausal.inference.simultaneous import joint_pvalue
from npcausal.influence import ate
from npcausal.influence.arm_means import unweighted


def pseudo_outcome(s: Sample, **nuisances: Any) -> FloatArray:
    """D, for each row."""
    untreated, treated = ate.score(s, **nuisances).values()
    return treated - untreated


def within_arms(mean: Estimate, s: Sample) -> Estimate:
    """A mean that draws on both arms, and so on as few clusters as either has."""
    return (mean.averaged_over(s.a == 0) + mean.averaged_over(s.a == 1)) / 2


@dataclass(frozen=True, eq=False)
class EffectProjection:
    """The estimand, for the terms in `Sample.terms`."""

    names: Sequence[str]
    # Makes the terms orthonormal. The correction works in single precision, and needs that.
    whitening: FloatArray

    learn = staticmethod(ate.learn)

    def score(self, s: Sample, **nuisances: Any) -> dict[str, FloatArray]:
        d = pseudo_outcome(s, **nuisances)
        return {"D": d} | {f"b{j} D": b * d for j, b in enumerate((s.terms @ self.whitening).T)}

    def plugin(self, s: Sample, **nuisances: Any) -> Mapping[str, FloatArray]:
        return unweighted(self.score)(s, **nuisances)

    def finish(self, means: Mapping[str, Estimate], s: Sample) -> Mapping[str, Estimate]:
        return means

    def coefficients(
        self, means: Mapping[str, Estimate], s: Sample, **inference: Any
    ) -> Coefficients:
        """β. The keywords are those of `project`."""
        _, *moments = means.values()
        scores = np.stack([each.influence + each.by_repeat[:, None] for each in moments], axis=-1)
        plugins = [each.expansion.plugin for each in moments]
        if plugins[0] is not None:  # the projected plug-in, which projects on itself
            inference["plugins"] = (s.terms @ self.whitening @ np.array(plugins)).T[..., None]
        # The corrected scores no longer factor into b and D, so all of bD goes in as a moment.
        nothing, moment = np.zeros((*scores.shape[:2], 1)), scores @ np.linalg.inv(self.whitening)
        return project(
            nothing, s.terms[:, None], s.units, self.names, corrections=moment, **inference
        )

    def heterogeneity_pvalue(self, means: Mapping[str, Estimate], s: Sample) -> float:
        """Test that D is uncorrelated with every term.

        The covariances' variances are taken about a constant effect, as in a score test. A Wald
        test would trust each small group's own spread, and reject too often.
        """
        effect, *moments = means.values()
        terms = (Estimate.from_scores(b, s.units) for b in (s.terms @ self.whitening).T)
        covariances = [bd - b * effect for bd, b in zip(moments, terms, strict=True)]
        # If the terms span a constant, its covariance is only rounding error and is left out.
        constant = np.average(s.terms @ self.whitening, axis=0, weights=s.weights)
        if constant @ constant > 1 - 1e-9:
            del covariances[np.abs(constant).argmax()]
        return joint_pvalue(covariances)
