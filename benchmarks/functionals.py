"""Coverage, error and time of the functionals outside causal inference, and of `ate_bounds`.

A bounded effect is hardest to cover at either of its bounds, so each is scored as the truth.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.information_designs import Design


def continuous_pair(correlation: float, shape: Callable) -> Design:
    """Both regressions share `shape`, and the residuals' spread depends on x."""

    def draw(rng: np.random.Generator, n: int) -> dict[str, Any]:
        x, (first, second) = rng.normal(size=(n, 5)), rng.normal(size=(2, n))
        spread = np.sqrt(0.5 + expit(2 * x[:, 2]))  # its square has mean one
        noise = correlation * first + np.sqrt(1 - correlation**2) * second
        a = shape(x) + 0.5 * x[:, 3] + spread * first
        return {"y": 1.5 * shape(x) - x[:, 4] + spread * noise, "a": a, "x": x}

    return Design(draw, correlation)


def binary_treatment() -> Design:
    """With a constant effect of one, the covariance is E{π(1 − π)}."""

    def draw(rng: np.random.Generator, n: int) -> dict[str, Any]:
        x = rng.uniform(-1, 1, (n, 5))
        a = rng.random(n) < 0.5 + 0.4 * np.sin(np.pi * x[:, 0]) * np.sign(x[:, 1])
        y = a + 2 * x[:, 0] * x[:, 1] + np.abs(x[:, 2]) + 0.5 * rng.normal(size=n)
        return {"y": y, "a": a, "x": x}

    return Design(draw, 0.25 - 0.4**2 / 2)


def smooth(x: np.ndarray) -> np.ndarray:
    return np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + np.abs(x[:, 1])


def steps(x: np.ndarray) -> np.ndarray:
    return (x[:, 0] > 0.3) + 1.0 * (x[:, 1] > 0) * (x[:, 2] < 0.5) + np.tanh(x[:, 0] + x[:, 3])


COVARIANCE = {
    "smooth-0": continuous_pair(0, smooth),
    "smooth-0.8": continuous_pair(0.8, smooth),
    # Not seen in tuning.
    "steps-0.4": continuous_pair(0.4, steps),
    "binary": binary_treatment(),
}
