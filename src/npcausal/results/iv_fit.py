"""The result of an instrumental-variable analysis."""

from __future__ import annotations

from npcausal.inference.weak_instrument import ConfidenceSet, ratio_confidence_set
from npcausal.results.fit import Fit


class IVFit(Fit):
    """The effect among compliers, with the instrument's strength and sharpness."""

    @property
    def robust_ci(self) -> ConfidenceSet:
        strength = self["Strength"]
        return ratio_confidence_set(self["LATE"] * strength, strength, self.ci_level)
