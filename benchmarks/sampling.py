"""Clustered, unequally sampled and incomplete data from one population.

Each scheme leaves the population's truths as they are, and misleads an analysis that ignores it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, ndtri

from benchmarks.simulation import Array, Design, Draw, Estimand, Units, two_arms

# Only these covariates set the propensity. Clusters share them, so can be assigned as a whole.
CLUSTER_LEVEL_COVARIATES = 2


def _units(u: Array, _: np.random.Generator) -> Units:
    x = ndtri(u)
    propensity = expit(0.4 * x[:, 0] - 0.4 * np.tanh(x[:, 1]))
    baseline = 0.5 * x[:, 0] - 0.5 * np.sin(x[:, 1]) + x[:, 2] + 0.5 * np.abs(x[:, 3])
    return two_arms(x, propensity, baseline, 1 + 0.2 * x[:, 0] + 0.6 * x[:, 2])


POPULATION = Design("study_population", _units, 5)


def _independent_rows(n: int, rng: np.random.Generator, estimand: Estimand) -> Draw:
    u = rng.random((n, POPULATION.n_covariates))
    return POPULATION.realise(u, rng.random(n), rng, estimand)


def clustered(
    n: int,
    rng: np.random.Generator,
    estimand: Estimand,
    *,
    count: int,
    assigned_whole: bool,
    size_spread: float = 0.0,
) -> Draw:
    """Clusters share two covariates, a random intercept and a random part of the effect.

    Sizes are log-normal with sd ``size_spread`` and say nothing about outcomes. For ``ivlate`` it
    is the instrument that is assigned to whole clusters or within them.
    """
    shares = rng.lognormal(sigma=size_spread, size=count)
    sizes = np.maximum(1, np.round(n * shares / shares.sum())).astype(int)
    cluster = np.repeat(np.arange(count), sizes)
    u = rng.random((len(cluster), POPULATION.n_covariates))
    u[:, :CLUSTER_LEVEL_COVARIATES] = rng.random((count, CLUSTER_LEVEL_COVARIATES))[cluster]
    lottery = rng.random(count)[cluster] if assigned_whole else rng.random(len(cluster))
    draw = POPULATION.realise(u, lottery, rng, estimand)
    intercept, extra_effect = rng.normal(scale=0.5, size=(2, count))[:, cluster]
    y = draw.y + intercept + extra_effect * draw.a
    return replace(draw, y=y, options={"clusters": cluster})


def informatively_sampled(n: int, rng: np.random.Generator, estimand: Estimand) -> Draw:
    """The chance of being sampled, 0.1 to 0.7, rises with the outcome and an effect modifier."""
    # Ten candidates a row leave enough even at the lowest chance.
    frame = _independent_rows(10 * n, rng, estimand)
    chance = 0.1 + 0.6 * expit(0.8 * (frame.y - 1.5) + 0.5 * frame.x[:, 2])
    kept = np.flatnonzero(rng.random(len(chance)) < chance)[:n]
    z = None if frame.z is None else frame.z[kept]
    options = {"weights": 1 / chance[kept]}
    return Draw(frame.y[kept], frame.a[kept], frame.x[kept], z, frame.truth, options=options)


def missing_at_random(n: int, rng: np.random.Generator, estimand: Estimand) -> Draw:
    """About 30% of outcomes are missing, by the treatment taken and by an effect modifier."""
    draw = _independent_rows(n, rng, estimand)
    chance_seen = 0.2 + 0.8 * expit(1.0 - 0.7 * draw.a + 1.2 * draw.x[:, 2])
    y = np.where(rng.random(n) < chance_seen, draw.y, np.nan)
    return replace(draw, y=y, options={"missing": "mar"})


_CLUSTERINGS = {
    "many": {"count": 100},
    "few": {"count": 12},
    "unequal": {"count": 50, "size_spread": 1.0},
}

SCHEMES: dict[str, Callable[[int, np.random.Generator, Estimand], Draw]] = {
    f"{name}_clusters_{assignment}": partial(clustered, assigned_whole=whole, **clustering)
    for name, clustering in _CLUSTERINGS.items()
    for assignment, whole in {"whole": True, "within": False}.items()
} | {"weights": informatively_sampled, "missing": missing_at_random}
