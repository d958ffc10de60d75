"""The design on which the second-order correction regresses residuals."""

import numpy as np

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.learners.suspects import WithSuspects

# Features that the arms do not share, over all arms.
_UNSHARED_FEATURES = 8


class ArmDesign:
    """The basis, shared by the arms, followed by each arm's own copy of its leading features."""

    def __init__(self, basis: WithSuspects, n_arms: int) -> None:
        self.n_arms, self.shared = n_arms, len(basis.prior)
        self.own = min(max(_UNSHARED_FEATURES // n_arms, 1), self.shared)
        self.prior = np.r_[basis.prior, np.tile(basis.prior[: self.own] / 4, n_arms)]
        self.size = len(self.prior)

    def at_own_arm(self, features: FloatArray, in_arm: BoolArray) -> FloatArray:
        by_arm = in_arm.T[:, None] * features[: self.own]
        return np.vstack([features, by_arm.reshape(-1, len(in_arm))])

    def spread(self, sums: FloatArray, arms: IntArray) -> FloatArray:
        """From sums over the shared basis, a column for each of `arms`, to sums over the design."""
        by_arm = sums[: self.own] * (np.arange(self.n_arms)[:, None, None] == arms)
        return np.vstack([sums, by_arm.reshape(-1, len(arms))])

    def gather(self, coefficients: FloatArray, arms: IntArray) -> FloatArray:
        """From coefficients on the design, a column for each of `arms`, to the shared basis."""
        by_arm = coefficients[self.shared :].reshape(-1, self.own, len(arms))
        shared = coefficients[: self.shared].T.copy()
        shared[:, : self.own] += by_arm[arms, :, np.arange(len(arms))]
        return shared
