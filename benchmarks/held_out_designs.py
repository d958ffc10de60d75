"""The six designs kept out of tuning. Choose no default by looking at them or their results."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, softmax

from benchmarks.published_designs import kang_schafer, nie_wager_units
from benchmarks.simulation import Array, Design, Units, two_arms


def nie_wager_d(u: Array, _: np.random.Generator) -> Units:
    """Nie and Wager's set-up D: the two arms' means are unrelated."""
    x = ndtri(u)
    first, second = x[:, :3].sum(axis=1).clip(min=0), x[:, 3:5].sum(axis=1).clip(min=0)
    propensity = 1 / (1 + np.exp(-x[:, 0]) + np.exp(-x[:, 1]))
    return nie_wager_units(x, propensity, (first + second) / 2, first - second)


def skewed_categorical(u: Array, _: np.random.Generator) -> Units:
    """A registry's columns: money, waiting times, counts and labels with rare levels."""
    income = 30_000 * np.exp(ndtri(u[:, 0]))
    wait = -20 * np.log1p(-u[:, 1])
    visits = np.floor(-2 * np.log1p(-u[:, 2]))
    debt = 5_000 * ((1 - u[:, 3]) ** -0.5 - 1.4).clip(min=0)
    site = (12 * u[:, 4] ** 2).astype(int)
    job = np.searchsorted([0.5, 0.8, 0.97], u[:, 5])
    smoker = u[:, 6] < 0.25
    x = pd.DataFrame(
        {
            "income": income,
            "wait": wait,
            "visits": visits,
            "debt": debt,
            "site": np.array(list("ABCDEFGHIJKL"))[site],
            "job": np.array(["office", "manual", "retired", "student"])[job],
            "smoker": np.where(smoker, "yes", "no"),
        }
    )
    site_level = np.array([0.0, 0.8, -0.6, 0.3, -1.0, 0.5, 1.1, -0.2, -0.8, 0.6, -0.4, 0.9])[site]
    wealth = np.log(income / 30_000)
    logit = -0.6 + 0.45 * wealth + 0.5 * site_level + 0.4 * np.log1p(visits) - 0.5 * (job == 2)
    baseline = (
        0.8 * wealth
        + 0.7 * site_level
        + 0.4 * np.sqrt(visits)
        - wait / (wait + 20)
        + np.array([0.0, -0.4, -0.7, 0.5])[job]
        - 0.5 * smoker * (debt > 0)
    )
    return two_arms(x, expit(logit), baseline, 0.5 + 0.6 * smoker + 0.2 * site_level)


def three_arms(u: Array, _: np.random.Generator) -> Units:
    """Three doses, whose choice and response depend on distances between covariates."""
    x = 4 * u - 2
    radius = np.hypot(x[:, 0], x[:, 1])
    gap = np.abs(x[:, 2] - x[:, 3])
    scores = [np.zeros(len(x)), 0.3 * x[:, 0] - 0.3 * gap + 0.4, 0.7 * radius + 0.3 * x[:, 4] - 1.2]
    baseline = 1.2 * radius + 0.6 * gap + 0.4 * np.exp(x[:, 4] / 2)
    means = [baseline, baseline + 0.5 + 0.3 * x[:, 0], baseline + 2 * radius / (1 + radius)]
    return Units(x, softmax(np.column_stack(scores), axis=1), np.column_stack(means))


def randomised_trial(u: Array, _: np.random.Generator) -> Units:
    """Two are treated for each control, and the outcome is far from linear."""
    x = ndtri(u)
    bump = np.exp(-((x[:, 0] - 0.5) ** 2 + (x[:, 1] + 0.5) ** 2) / 2)
    baseline = 4 * bump + 2 * x[:, 2] / (1 + x[:, 3] ** 2) + 0.15 * x[:, 4] ** 3
    return two_arms(x, np.full(len(x), 2 / 3), baseline, 0.3 + 1.5 * bump)


def _tree(u: Array, depth: int, rng: np.random.Generator) -> Array:
    """A random regression tree with standard normal leaves."""
    if depth == 0:
        return np.full(len(u), rng.standard_normal())
    goes_left = u[:, rng.integers(u.shape[1])] < rng.uniform(0.25, 0.75)
    return np.where(goes_left, _tree(u, depth - 1, rng), _tree(u, depth - 1, rng))


def random_trees(u: Array, rng: np.random.Generator) -> Units:
    """Treatment and outcome share a sum of three trees of depth three."""
    shared, own = (sum(_tree(u, 3, rng) for _ in range(3)) / np.sqrt(3) for _ in range(2))
    return two_arms(u, 0.08 + 0.84 * expit(0.8 * shared), shared + 0.5 * own, 1.0)


HELD_OUT_DESIGNS = (
    Design("nie_wager_d", nie_wager_d, 6, held_out=True),
    Design("kang_schafer_original", kang_schafer, 4, held_out=True, linear=True),
    Design("skewed_categorical", skewed_categorical, 7, held_out=True, one_sided=True),
    Design("three_arms", three_arms, 6, held_out=True, estimands=("ate",)),
    Design("randomised_trial", randomised_trial, 8, held_out=True, one_sided=True),
    Design("random_trees", random_trees, 8, held_out=True, random_surface=True),
)
