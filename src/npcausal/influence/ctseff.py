"""The dose-response curve θ(a) = E μ(X, a), after Kennedy, Ma, McHugh and Small (2017).

With μ(x, a) = E(Y | x, a), the dose's conditional density π(a|x), and their averages m(a) and
f(a) over the covariates, the pseudo-outcome

    ξ = {Y − μ(X, A)}·f(A)/π(A|X) + m(A)

has E(ξ | A = a) = θ(a) if either μ or π is right. θ(a) itself has no influence function, but m
has one, μ(X, t) − m(t). So the scores are that at a few doses t, the nodes, and the curve is a
local regression of ξ that carries their uncertainty.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Covariates, Sample
from npcausal.densities.conditional import fit_score_density, normal_scores
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import Fitter, Request, WithinFold

_NODE_QUANTILES = (0, 0.02, 0.07, 0.18, 0.33, 0.5, 0.67, 0.82, 0.93, 0.98, 1)
# m is averaged over some of the rows. The scores' means then remove its sampling error.
_SHAPE_ROWS, _LEVEL_ROWS, _M_DOSES = 48, 4000, 60
_F_ROWS, _F_SCORES = 1000, 81
# A dose is out of a row's reach when π(a|x)/f(a) is under this.
_OUT_OF_REACH = 0.02


def nodes(s: Sample) -> FloatArray:
    return np.unique(np.quantile(s.dose, _NODE_QUANTILES))


def learn(s: Sample) -> Mapping[str, Request]:
    at = nodes(s)
    labels = ("mu", "m", *(f"node {position}" for position in range(len(at))))
    requests: dict[str, Request] = {
        "mu": WithinFold(partial(_outcome, nodes=at), labels, "outcome"),
        "pi": WithinFold(
            _dose, ("ratio", "unreached", "score", "mean"), "treatment", other_roles=("density",)
        ),
    }
    if not s.observed.all():
        requests["omega"] = WithinFold(_response, ("",), "missingness")
    return requests


def score(s: Sample, mu: FloatArray, **_: FloatArray) -> Mapping[str, FloatArray]:
    """μ(X, t) − m(t) at each node t."""
    return {f"node {position}": column for position, column in enumerate(mu.T[2:])}


def finish(means: Mapping[str, Estimate], s: Sample) -> Mapping[str, Estimate]:
    return means


def pseudo_outcome(s: Sample, mu: FloatArray, m: FloatArray, weight: FloatArray) -> FloatArray:
    """ξ, where `weight` is f(A)/π(A|X), and is divided by ω if outcomes are missing."""
    return np.where(s.observed, s.y - mu, 0) * weight + m


def _outcome(train: Sample, test: Sample, fit: Fitter, nodes: FloatArray) -> FloatArray:
    """μ(X, A), m(A), and μ(X, t) − m(t) at each node."""
    seen = train.take(np.flatnonzero(train.observed))
    fitted = fit.regress("outcome", seen.y, _with_dose(seen))

    def mu(x: Covariates, dose: FloatArray) -> FloatArray:
        return fitted(x.with_column(train.dose_name, dose))

    own = mu(test.x, test.dose)
    if not len(train.x.informative):
        return np.column_stack([own, own, np.zeros((len(test), len(nodes)))])

    def at_nodes(s: Sample) -> FloatArray:
        return np.column_stack([mu(s.x, np.full(len(s), node)) for node in nodes])

    # m's shape between the nodes comes from a few rows, and its level at the nodes from many.
    rng = np.random.default_rng(fit.seed)
    few, many = (_some_rows(train, count, rng) for count in (_SHAPE_ROWS, _LEVEL_ROWS))
    steps = np.linspace(0, 1, _M_DOSES)
    grid = np.unique(np.r_[nodes, np.quantile(train.dose, steps), nodes[0] + np.ptp(nodes) * steps])
    table = mu(few.x.take(np.tile(np.arange(len(few)), len(grid))), np.repeat(grid, len(few)))
    shape = np.average(table.reshape(len(grid), -1), axis=1, weights=few.weights)
    level = np.average(at_nodes(many), axis=0, weights=many.weights)
    m = shape + np.interp(grid, nodes, level - np.interp(nodes, grid, shape))
    return np.column_stack([own, np.interp(test.dose, grid, m), at_nodes(test) - level])


def _dose(train: Sample, test: Sample, fit: Fitter) -> FloatArray:
    """π(A|X)/f(A), the share of people out of A's reach, and A's normal score and its mean."""
    rng = np.random.default_rng(fit.seed)
    trained, scores = (normal_scores(s.dose, train, rng) for s in (train, test))
    if not len(train.x.informative):
        return np.column_stack(np.broadcast_arrays(1.0, 0.0, scores, 0.0))
    pi = fit_score_density(trained, train, fit)
    rows = _some_rows(train, _F_ROWS, rng)
    grid = np.linspace(trained.min(), trained.max(), _F_SCORES)
    table = pi.at(grid[:, None], rows.x)
    f = np.maximum(np.average(table, axis=1, weights=rows.weights), np.finfo(float).eps)
    unreached = np.average(table < _OUT_OF_REACH * f[:, None], axis=1, weights=rows.weights)
    ratio = pi.at(scores, test.x) / np.interp(scores, grid, f)
    return np.column_stack([ratio, np.interp(scores, grid, unreached), scores, pi.location(test.x)])


def _response(train: Sample, test: Sample, fit: Fitter) -> FloatArray:
    """ω = P(observed | X, A)."""
    omega = fit.regress("missingness", train.observed.astype(float), _with_dose(train))
    return omega(_with_dose(test).x)[:, None].clip(0, 1)


def _with_dose(s: Sample) -> Sample:
    return replace(s, x=s.x.with_column(s.dose_name, s.dose))


def _some_rows(s: Sample, count: int, rng: np.random.Generator) -> Sample:
    return s.take(rng.permutation(len(s))[:count])
