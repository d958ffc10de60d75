"""A uniform band over more estimates than are worth holding in memory at once."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray
from npcausal.inference import variance
from npcausal.inference.estimate import Estimate
from npcausal.inference.linear import joint_error_terms
from npcausal.inference.simultaneous import pointwise_tail

# Sums over random groups of independent units have the units' correlation, to about 1/√groups.
_GROUPS = 4096
# A smooth curve's maximum is found on this many points.
_MOST_POINTS = 200


@dataclass(frozen=True, eq=False)
class Band:
    """Estimates along a curve, with what their pointwise and sup-t intervals need."""

    est: FloatArray
    se: FloatArray
    df: FloatArray
    correlation: FloatArray

    @classmethod
    def of(cls, estimates: Iterable[Estimate], count: int) -> Band:
        """Summarise `count` estimates one at a time."""
        summaries, errors, groups = [], [], None
        for position, each in enumerate(estimates):
            summaries.append((each.est, each.se, each.df))
            if each.se > 0 and position % -(-count // _MOST_POINTS) == 0:
                (terms,), _ = joint_error_terms([each.expansion])
                if groups is None:
                    groups = np.random.default_rng(0).permutation(terms.shape[1]) % _GROUPS
                sums = [np.bincount(groups, row) for row in terms]
                error = np.concatenate([*sums, each.by_repeat - each.est], dtype=float)
                errors.append(error / variance.norm(error))
        est, se, df = np.array(summaries).T
        matrix = np.array(errors or [np.ones(1)])
        return cls(est, se, df, matrix @ matrix.T)

    def uniform_level(self, level: float) -> float:
        """The pointwise level at which all the intervals cover together with chance `level`."""
        return 1 - pointwise_tail(self.correlation, level, random_state=0)

    def limits(self, level: float) -> tuple[FloatArray, FloatArray]:
        """The lower and upper limits at a pointwise level."""
        margin = self.se * [variance.critical_value(level, df) for df in self.df]
        return self.est - margin, self.est + margin
