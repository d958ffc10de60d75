"""`cate` with V = X on a line, and `optimal_rule`, in the form that the contract checks."""

from dataclasses import replace

import numpy as np
from contract import laws
from sklearn.linear_model import LinearRegression
from studies import parametric

from npcausal.influence.cate import EffectProjection

LINE = EffectProjection(("Intercept", "x1"), np.array([[1.0, -1.5], [0.0, 0.9]]))


def _effect(law):
    return law.outcome(law.a == 1) - law.outcome(law.a == 0)


def projection(law):
    centred = law.x - law.mean(law.x)
    slope = law.mean(centred * _effect(law)) / law.mean(centred**2)
    return {"Intercept": law.mean(_effect(law)) - slope * law.mean(law.x), "x1": slope}


def _with_terms(sample):
    return replace(sample, terms=np.column_stack([np.ones(len(sample)), sample.x.matrix]))


def score(sample, **nuisances):
    return LINE.score(_with_terms(sample), **nuisances)


def plugin(sample, **nuisances):
    return LINE.plugin(_with_terms(sample), **nuisances)


def finish(means, sample):
    return LINE.coefficients(means, _with_terms(sample), jackknife=False).estimates


def _learned_effect(law):
    return _effect(replace(law, mass=law.training_mass))


def rule_value(law):
    none, everyone = (law.outcome(law.a == a) for a in (0, 1))
    value = law.mean(np.where(_learned_effect(law) > 0, everyone, none))
    return {
        "Value": value,
        "Gain over treating all": value - law.mean(everyone),
        "Gain over treating none": value - law.mean(none),
    }


def rule_nuisances(law):
    return laws.treatment_nuisances(law) | {"tau": _learned_effect(law)[:, None]}


def rule_learners(instrument=False, missing=False):
    return parametric(missing=missing) | {"final_learner": LinearRegression()}
