"""Definitions, on finite laws, of the functionals outside causal inference."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from scipy import stats

from npcausal.data.variables import Layout
from npcausal.densities.mixed import Block
from npcausal.influence import covariance
from npcausal.influence.information import Entropies

X, Y, Z = (Layout(argument, 0) for argument in "xyz")
ENTROPY = Entropies("Entropy", ((1, Block([Z])),))
MUTUAL_INFORMATION = Entropies(
    "Mutual information", ((1, Block([X])), (1, Block([Y])), (-1, Block([X, Y])))
)
# The finite laws keep `a` as arms, and the estimand reads it as a number.
covariance_of_arms = SimpleNamespace(
    score=lambda s, **nuisances: covariance.score(replace(s, dose=s.a * 1.0), **nuisances),
    finish=covariance.finish,
)


def conditional_covariance(law):
    given_x = law.given_x(law.a * law.y) - law.given_x(law.a) * law.given_x(law.y)
    return {"E{cov(A,Y|X)}": law.mean(given_x)}


def covariance_nuisances(law):
    return {"pi": law.given_x(law.a)[:, None], "mu": law.given_x(law.y)[:, None]}


def entropy(law):
    return {"Entropy": stats.entropy(np.bincount(law.x, law.mass))}


def mutual_information(law):
    table = np.zeros((law.x.max() + 1, len(np.unique(law.y))))
    np.add.at(table, (law.x, np.unique_inverse(law.y).inverse_indices), law.mass)
    product = np.outer(table.sum(axis=1), table.sum(axis=0))
    return {"Mutual information": stats.entropy(table.ravel(), product.ravel())}


def _log_masses(law, *variables):
    codes = np.unique(np.column_stack(variables), axis=0, return_inverse=True)[1].ravel()
    masses = np.bincount(codes, law.mass)
    return np.column_stack(np.broadcast_arrays(np.log(masses[codes]), stats.entropy(masses)))


def entropy_nuisances(law):
    return {"z": _log_masses(law, law.x)}


def information_nuisances(law):
    blocks = {"x": [law.x], "y": [law.y], "xy": [law.x, law.y]}
    return {name: _log_masses(law, *variables) for name, variables in blocks.items()}
