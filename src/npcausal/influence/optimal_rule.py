"""The value of a rule d(V), learned from the training folds and then treated as fixed.

    ψ = E{d·μ_1 + (1 − d)·μ_0},    φ = d·F_1 + (1 − d)·F_0 − ψ.

The rule treats where the learned conditional effect has the better sign.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from npcausal._typing import BoolArray, FloatArray
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence import ate
from npcausal.influence.arm_means import unweighted
from npcausal.influence.cate import within_arms

VALUE, OVER_ALL, OVER_NONE = "Value", "Gain over treating all", "Gain over treating none"
# As in Agresti and Coull's interval for a count near zero.
_UNSEEN_UNITS = 4


@dataclass(frozen=True)
class RuleValue:
    """The estimand. `sign` is 1 if larger outcomes are better, and −1 if smaller ones are."""

    sign: int = 1

    learn = staticmethod(ate.learn)

    def treats(self, effect: FloatArray) -> BoolArray:
        return self.sign * effect > 0

    def score(self, s: Sample, tau: FloatArray, **nuisances: Any) -> dict[str, FloatArray]:
        untreated, treated = ate.score(s, **nuisances).values()
        value = np.where(self.treats(tau[:, 0]), treated, untreated)
        return {"rule": value, "all": treated, "none": untreated}

    def plugin(self, s: Sample, **nuisances: Any) -> Mapping[str, FloatArray]:
        return unweighted(self.score)(s, **nuisances)

    def finish(self, means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
        value = within_arms(means["rule"], s)
        return {
            VALUE: value,
            OVER_ALL: self.sign * (value - means["all"]),
            OVER_NONE: self.sign * (value - means["none"]),
        }

    def learning_variance(self, s: Sample, d: FloatArray, tau_by_fold: FloatArray) -> float:
        """What the influence values miss, from the pseudo-outcomes and each fold's fit at all rows.

        Where the rule follows noise, each fold's rows steer the rules that score the others, and
        that at most doubles the variance of the rule's unstable part. Folds share training rows,
        so their spread understates that part by about √(folds − 1).

        Where the rule treats all or none, a gain's influence values vanish. A few units that it
        might treat otherwise could still be missing from the sample.
        """
        rules = self.treats(tau_by_fold)
        unstable = [Estimate.from_scores(each * d, s.units).se for each in rules - rules.mean(0)]
        steering = np.square(unstable).sum() / np.sqrt(max(len(rules) - 1, 1))
        one_unit = Estimate.from_scores(d, s.units).se ** 2 / (s.units.codes.max() + 1)
        return float(steering + _UNSEEN_UNITS * one_unit)
