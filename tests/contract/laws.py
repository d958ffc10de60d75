"""Distributions on a finite support, and each estimand's definition on them.

Nothing here uses npcausal. With the masses as sampling weights, a sample mean is an expectation.
"""

from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

OUTCOMES = (-1.0, 0.5, 3.0)
Y_RANGE = (-9.0, 11.0)


@dataclass(frozen=True)
class Law:
    """A row per point of the support. `y` is NaN where the outcome is missing."""

    x: np.ndarray
    z: np.ndarray
    a: np.ndarray
    y: np.ndarray
    mass: np.ndarray
    # The masses that a learned subgroup comes from. They stay put when the law moves.
    training_mass: np.ndarray

    @property
    def observed(self):
        return ~np.isnan(self.y)

    def mean(self, values, where=1):
        return np.average(values, weights=self.mass * where)

    def given_x(self, values, where=True):
        """E(values | X, where), at each point's own X."""
        total = np.bincount(self.x, np.where(where, self.mass * values, 0))
        return (total / np.bincount(self.x, self.mass * where))[self.x]

    def outcome(self, where):
        return self.given_x(self.y, where & self.observed)

    def towards(self, mass, step):
        return replace(self, mass=(1 - step) * self.mass + step * mass)


def random_law(seed, n_arms, instrument, missing, treated_odds=1.0, outcomes=OUTCOMES):
    """Every point has mass, and an instrument raises the chance of treatment at each X."""
    outcomes = list(outcomes) + [np.nan] * missing
    support = product(range(4), range(1 + instrument), range(n_arms), outcomes)
    x, z, a, y = map(np.array, zip(*support, strict=True))
    rng = np.random.default_rng(seed)
    mass = rng.uniform(0.5, 1.5, len(x)) * treated_odds ** (z if instrument else a == 1)
    # Confounding: X moves the arms and the outcome.
    mass *= np.exp(0.4 * (x - 1.5) * ((z if instrument else a) + np.nan_to_num(y) / 3))
    if instrument:
        mass *= np.where(a == z, 3 + 2 * x, 1)
    return Law(x, z, a, y, mass / mass.sum(), mass / mass.sum())


def ate(law):
    means = [law.mean(law.outcome(law.a == a)) for a in np.unique(law.a)]
    pairs = combinations(range(len(means)), 2)
    return {f"E{{Y({a})}}": mean for a, mean in enumerate(means)} | {
        f"E{{Y({b})-Y({a})}}": means[b] - means[a] for a, b in pairs
    }


def _means_among(law, population):
    return (law.mean(law.outcome(law.a == a), population) for a in (0, 1))


def att(law):
    y0, y1 = _means_among(law, law.a == 1)
    return {"E(Y|A=1)": y1, "E{Y(0)|A=1}": y0, "E{Y-Y(0)|A=1}": y1 - y0}


def atc(law):
    y0, y1 = _means_among(law, law.a == 0)
    return {"E(Y|A=0)": y0, "E{Y(1)|A=0}": y1, "E{Y(1)-Y|A=0}": y1 - y0}


def ato(law):
    y0, y1 = _means_among(law, law.given_x(law.a) * law.given_x(1 - law.a))
    return {"E{Y(0)|overlap}": y0, "E{Y(1)|overlap}": y1, "E{Y(1)-Y(0)|overlap}": y1 - y0}


def _outcome_by_instrument(law, z):
    at_z = law.z == z
    return sum(law.given_x(law.a == a, at_z) * law.outcome(at_z & (law.a == a)) for a in (0, 1))


def ivlate(law):
    gamma = law.given_x(law.a, law.z == 1) - law.given_x(law.a, law.z == 0)
    strength = law.mean(gamma)
    effect = law.mean(_outcome_by_instrument(law, 1) - _outcome_by_instrument(law, 0))
    # The best guess at the compliers takes the likeliest points until it has their share.
    found, left = 0.0, strength
    for point in np.argsort(-gamma):
        taken = min(law.mass[point], left)
        found, left = found + taken * gamma[point], left - taken
    sharpness = (found - strength**2) / (strength * (1 - strength))
    return {"LATE": effect / strength, "Strength": strength, "Sharpness": sharpness}


def density_squared(law):
    return {"Integrated squared density": np.sum(np.bincount(law.x, law.mass) ** 2)}


def _outcome_nuisances(law, groups):
    levels = np.unique(groups)
    true = {"mu": np.column_stack([law.outcome(groups == level) for level in levels])}
    if not law.observed.all():
        omega = sum((groups == g) * law.given_x(law.observed, groups == g) for g in levels)
        true["omega"] = omega[:, None]
    return true


def treatment_nuisances(law):
    pi = np.column_stack([law.given_x(law.a == a) for a in np.unique(law.a)])
    return {"pi": pi, **_outcome_nuisances(law, law.a)}


def instrument_nuisances(law):
    pi = np.column_stack([law.given_x(law.z == z) for z in (0, 1)])
    lam = np.column_stack([law.given_x(law.a, law.z == z) for z in (0, 1)])
    groups = law.z if law.observed.all() else 2 * law.z + law.a
    return {"pi": pi, "lam": lam, "ranking": lam, **_outcome_nuisances(law, groups)}


def density_nuisances(law):
    p = np.bincount(law.x, law.mass)
    return {"density": np.column_stack(np.broadcast_arrays(p[law.x], p @ p, 0, 0))}


def _compliance(law):
    return law.given_x(law.a, law.z == 1) - law.given_x(law.a, law.z == 0)


def ivbds(law):
    low, high = Y_RANGE
    training = replace(law, mass=law.training_mass)
    gamma = _compliance(training)
    h, left = np.zeros(len(gamma)), training.mean(gamma)
    for value in np.unique(gamma)[::-1]:
        mass = training.mass[gamma == value].sum()
        h[gamma == value], left = min(left / mass, 1), max(left - mass, 0)

    def mean_outcome(a, unseen):
        """E{Y(a) | X}, if it is `unseen` in those who refuse a when it is encouraged."""
        takes = law.given_x(law.a == a, law.z == a)
        return takes * law.outcome((law.z == a) & (law.a == a)) + (1 - takes) * unseen

    lower = mean_outcome(1, low) - mean_outcome(0, high)
    upper = mean_outcome(1, high) - mean_outcome(0, low)
    return {
        "ATE lb": law.mean(lower),
        "ATE ub": law.mean(upper),
        "beta(h_q) lb": law.mean(lower, h),
        "beta(h_q) ub": law.mean(upper, h),
        **{name: value for name, value in ivlate(law).items() if name != "Sharpness"},
        "Subgroup share": law.mean(h),
    }


def bounds_nuisances(law):
    true = instrument_nuisances(law)
    true["ranking"] = instrument_nuisances(replace(law, mass=law.training_mass))["lam"]
    if law.observed.all():
        seen = (law.y - Y_RANGE[0]) * (law.a == law.z)
        true["nu"] = np.column_stack([law.given_x(seen, law.z == z) for z in (0, 1)])
    return true


def _cosine_laws(law):
    """The law of each of two cosines of the outcome, under both of its names."""
    angle = np.pi * (law.y - Y_RANGE[0]) / np.ptp(Y_RANGE)
    terms = product("bc", (1, 2))
    return {f"{kind}{j}": replace(law, y=np.sqrt(2) * np.cos(j * angle)) for kind, j in terms}


def cosine_coefficients(law):
    return {
        f"E{{{name}(Y({a}))}}": each.mean(each.outcome(law.a == a))
        for a in (0, 1)
        for name, each in _cosine_laws(law).items()
    }


def cosine_nuisances(law):
    mu = np.stack([treatment_nuisances(each)["mu"] for each in _cosine_laws(law).values()], axis=2)
    return treatment_nuisances(law) | {"mu": mu.reshape(len(mu), -1)}
