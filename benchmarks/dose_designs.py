"""Studies with a continuous dose whose curve is known."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit


class DoseStudy(NamedTuple):
    y: np.ndarray
    a: np.ndarray
    x: np.ndarray
    curve: Callable[[np.ndarray], np.ndarray]
    keywords: dict[str, Any] = {}  # noqa: RUF012


def peak(rng, n):
    """A narrow peak at zero, with an effect that depends on a confounder."""
    x = rng.normal(size=(n, 5))
    a = 0.5 * x[:, 0] + 0.3 * x[:, 1] + rng.normal(size=n)

    def curve(t):
        return 2 * np.exp(-2 * t**2)

    y = curve(a) + x[:, 0] * (1 + 0.5 * a) + np.sin(x[:, 1]) + rng.normal(size=n)
    return DoseStudy(y, a, x, curve)


def skewed(rng, n):
    """A lognormal dose whose spread depends on a confounder, and a saturating curve."""
    x = rng.normal(size=(n, 5))
    a = np.exp(0.3 * x[:, 0] + (0.4 + 0.4 * expit(2 * x[:, 1])) * rng.normal(size=n))

    def curve(t):
        return 3 * t / (1 + t)

    y = curve(a) + x[:, 0] + 0.5 * (x[:, 1] ** 2 - 1) + rng.normal(size=n)
    return DoseStudy(y, a, x, curve)


def flat(rng, n):
    """No effect, and confounding that is not linear."""
    x = rng.uniform(-1, 1, size=(n, 5))
    a = np.abs(x[:, 0]) + 0.5 * x[:, 1] + 0.6 * rng.normal(size=n)
    y = 2 * np.abs(x[:, 0]) - 1 + x[:, 1] * (1 + x[:, 2]) + rng.normal(size=n)
    return DoseStudy(y, a, x, np.zeros_like)


def binary(rng, n):
    """A beta dose on (0, 20), and a binary outcome whose risk rises and falls."""
    x = rng.normal(size=(n, 5))
    mean = expit(-0.5 + 0.25 * x[:, 0] + 0.2 * x[:, 1] - 0.2 * x[:, 2])
    a = 20 * rng.beta(6 * mean, 6 * (1 - mean))
    z, mass = np.polynomial.hermite_e.hermegauss(40)

    def risk(t, index):
        return expit(-1 + 0.35 * t - 0.0015 * t**3 + (0.9 - 0.03 * t) * index)

    y = rng.random(n) < risk(a, x[:, :3] @ [0.6, 0.64, -0.48])  # the index is standard normal
    return DoseStudy(y, a, x, lambda t: risk(t[:, None], z) @ mass / mass.sum())


def wave(rng, n):
    """A dose with skewed, heteroskedastic noise, and an outcome whose noise grows with it."""
    x = rng.uniform(-1, 1, size=(n, 5))
    noise = (rng.gamma(6, size=n) - 6) / np.sqrt(6)
    a = 0.5 * x[:, 0] + 0.4 * x[:, 1] * x[:, 2] + (1 + 0.3 * x[:, 3]) * noise

    def curve(t):
        return np.sin(2 * t)

    confounding = x[:, 0] * (1.5 + np.cos(a)) + 2 * x[:, 1] * x[:, 2] + x[:, 3]
    y = curve(a) + confounding + (0.6 + expit(a)) * rng.normal(size=n)
    return DoseStudy(y, a, x, curve)


def survey(rng, n):
    """Clusters of ten that share dose and outcome shocks, with weights and missing outcomes."""
    clusters = np.arange(n) // 10
    shocks = rng.normal(size=(2, clusters.max() + 1))[:, clusters]
    x = rng.normal(size=(n, 5))
    x[:, 0] += 0.4  # oversampled, which the weights undo
    a = 0.4 * x[:, 0] + 0.3 * x[:, 1] + 0.6 * shocks[0] + 0.8 * rng.normal(size=n)

    def curve(t):
        return np.tanh(1.5 * t)

    y = curve(a) + x[:, 0] + x[:, 1] * (1 + 0.3 * a) + 0.5 * shocks[1] + rng.normal(size=n)
    y[rng.random(n) > expit(1.5 + 0.6 * x[:, 1])] = np.nan
    keywords = {"clusters": clusters, "weights": np.exp(-0.4 * x[:, 0]), "missing": "mar"}
    return DoseStudy(y, a, x, curve, keywords)


# The estimator's constants were chosen on the first three, with other seeds.
DESIGNS = {design.__name__: design for design in (peak, skewed, flat, binary, wave, survey)}
