"""`gformula`, `msm` and `snm` at a single time. Their own tests add more times."""

from types import SimpleNamespace

import numpy as np
from contract import laws
from contract.incremental import at_one_time

from npcausal.data.regimes import Regimes
from npcausal.inference.projection import project
from npcausal.influence.gformula import RegimeMeans
from npcausal.influence.snm import Blips


def chance_of_treatment(x):
    return np.where(x > 0.5, 0.8, 0.0)


REGIMES = {"policy": lambda h: chance_of_treatment(h.iloc[:, 0]), "never": 0}
CHANCES = {0: 0, 1: 0.9, 2: 1}  # of treatment, which no line in the key fits


def regime_means(law):
    m0, m1 = (law.outcome(law.a == a) for a in (0, 1))
    policy, never = law.mean(m0 + chance_of_treatment(law.x) * (m1 - m0)), law.mean(m0)
    return {"E{Y(policy)}": policy, "E{Y(never)}": never, "E{Y(policy)-Y(never)}": policy - never}


def line_through_regimes(law):
    m0, m1 = (law.mean(law.outcome(law.a == a)) for a in (0, 1))
    slope, intercept = np.polyfit(list(CHANCES), [m0 + p * (m1 - m0) for p in CHANCES.values()], 1)
    return {"Intercept": intercept, "regime": slope}


def constant_blip(law):
    return {"Intercept": laws.ato(law)["E{Y(1)-Y(0)|overlap}"]}


def _policy_scores(sample, **nuisances):
    treated = np.outer(chance_of_treatment(sample.x.matrix[:, 0]), [1, 0])
    regimes = Regimes(("E{Y(policy)}", "E{Y(never)}"), (np.stack([1 - treated, treated], axis=1),))
    return RegimeMeans(regimes).score(*at_one_time(sample, **nuisances))


def _with_contrast(means, sample):
    return means | {"E{Y(policy)-Y(never)}": means["E{Y(policy)}"] - means["E{Y(never)}"]}


def _regime_scores(sample, **nuisances):
    treated = np.tile(list(CHANCES.values()), (len(sample), 1))
    regimes = Regimes(tuple(CHANCES), (np.stack([1 - treated, treated], axis=1),))
    return RegimeMeans(regimes).score(*at_one_time(sample, **nuisances))


def _line(means, sample):
    scores = np.stack([each.est + each.influence for each in means.values()], axis=-1)
    design = np.tile(np.vander(list(CHANCES), 2, increasing=True), (len(sample), 1, 1))
    return project(scores, design, sample.units, ["Intercept", "regime"], jackknife=False).estimates


def _blip_scores(sample, **nuisances):
    blips = Blips(("Intercept",), np.ones((len(sample), 1, 1)), np.eye(1))
    return blips.score(*at_one_time(sample, **nuisances))


GFORMULA = SimpleNamespace(score=_policy_scores, finish=_with_contrast)
MSM = SimpleNamespace(score=_regime_scores, finish=_line)
SNM = SimpleNamespace(score=_blip_scores, finish=lambda means, sample: means)
