"""Populations after Nie and Wager (2021), set-ups A to C, and Kang and Schafer (2007)."""

import numpy as np
from scipy.special import expit, ndtri

from benchmarks.simulation import Array, Units, two_arms


def nie_wager_units(x: Array, propensity: Array, main: Array, effect: Array | float) -> Units:
    """Nie and Wager give the mean halfway between the arms."""
    return two_arms(x, propensity, main - effect / 2, effect)


def nie_wager_a(x: Array, _: np.random.Generator) -> Units:
    """Hard nuisances and an easy effect."""
    wave = np.sin(np.pi * x[:, 0] * x[:, 1])
    main = wave + 2 * (x[:, 2] - 0.5) ** 2 + x[:, 3] + 0.5 * x[:, 4]
    return nie_wager_units(x, np.clip(wave, 0.1, 0.9), main, (x[:, 0] + x[:, 1]) / 2)


def nie_wager_b(u: Array, _: np.random.Generator) -> Units:
    """A randomised trial."""
    x = ndtri(u)
    main = np.maximum(x[:, 0] + x[:, 1], x[:, 2]).clip(min=0) + (x[:, 3] + x[:, 4]).clip(min=0)
    return nie_wager_units(x, np.full(len(x), 0.5), main, x[:, 0] + np.logaddexp(0, x[:, 1]))


def nie_wager_c(u: Array, _: np.random.Generator) -> Units:
    """An easy propensity, strong confounding and a constant effect."""
    x = ndtri(u)
    main = 2 * np.logaddexp(0, x[:, :3].sum(axis=1))
    return nie_wager_units(x, expit(-x[:, 1] - x[:, 2]), main, 1.0)


def kang_schafer(u: Array, _: np.random.Generator) -> Units:
    """Their response indicator is our treatment, which has no effect."""
    x = ndtri(u)
    return two_arms(x, expit(x @ [-1, 0.5, -0.25, -0.1]), 210 + x @ [27.4, 13.7, 13.7, 13.7], 0.0)
