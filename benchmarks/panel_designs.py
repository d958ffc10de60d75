"""Studies with treatments over time, which can also be run under an incremental intervention."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

_TRUTH_SUBJECTS = 400_000


@dataclass(frozen=True)
class PanelDesign:
    """The functions see lists, up to the present, of covariates `x` and earlier treatments `a`."""

    times: int
    covariates: Callable  # (fresh normal noise, x, a) → this time's covariates
    logit: Callable  # (x, a) → log odds of treatment
    mean: Callable  # (x, a) → the outcome's mean, after the last time
    width: int = 3
    noise: float = 1.0
    staying: Callable | None = None  # (x, a) → log odds of staying on, after the treatment
    shown: Callable = lambda x: x  # what the analyst sees of the covariates
    largest_increment: float = 5.0

    @property
    def increments(self):
        return self.largest_increment ** np.linspace(-1, 1, 11)

    def run(self, n, rng, delta=1.0):
        x, a = [], []
        for _ in range(self.times):
            x.append(self.covariates(rng.normal(size=(self.width, n)), x, a))
            a.append(1.0 * (rng.random(n) < expit(self.logit(x, a) + np.log(delta))))
        return x, a

    def draw(self, n, rng):
        """Long data, with the columns id, time, a, y and x0, x1, …"""
        x, a = self.run(n, rng)
        y = self.mean(x, a) + self.noise * rng.normal(size=n)
        present, waves = np.ones(n, dtype=bool), []
        for t in range(self.times):
            wave = pd.DataFrame(np.transpose(self.shown(x[t]))).add_prefix("x")
            waves.append(wave.assign(id=np.arange(n), time=t + 1, a=a[t])[present])
            if self.staying:
                present &= rng.random(n) < expit(self.staying(x[: t + 1], a[: t + 1]))
        long = pd.concat(waves, ignore_index=True)
        return long.assign(y=np.where(present, y, np.nan)[long["id"]])

    @cache  # noqa: B019
    def truth(self):
        """The mean outcome when each intervention is carried out, with mirrored random numbers."""
        return np.array(
            [
                np.mean(
                    [
                        self.mean(*self.run(_TRUTH_SUBJECTS, _Mirror(sign), delta)).mean()
                        for sign in (1, -1)
                    ]
                )
                for delta in self.increments
            ]
        )


class _Mirror:
    """A fixed stream of random numbers, or its reflection."""

    def __init__(self, sign):
        self.sign, self.rng = sign, np.random.default_rng(0)

    def normal(self, size):
        return self.sign * self.rng.normal(size=size)

    def random(self, size):
        return 0.5 + self.sign * (self.rng.random(size) - 0.5)


def last(values):
    return values[-1] if values else 0.0


def with_feedback(noise, x, a):
    """Treatment moves the covariates that confound the next treatment."""
    return 0.5 * last(x) + 0.85 * noise + 0.4 * last(a)


def kang_schafer(x):
    return [
        np.exp(x[0] / 2),
        x[1] / (1 + np.exp(x[0])) + 10,
        (x[0] * x[2] / 25 + 0.6) ** 3,
        (x[1] + x[3] + 20) ** 2,
    ]


TUNING = {
    "tune_linear": PanelDesign(
        3,
        with_feedback,
        lambda x, a: 0.7 * x[-1][0] - 0.5 * x[-1][1] + 0.5 * last(a) - 0.3,
        lambda x, a: 3 * sum(a) + x[-1][0] + 0.5 * x[0][1],
        noise=0.5,
    ),
    "tune_rough": PanelDesign(
        2,
        with_feedback,
        lambda x, a: np.sin(2 * x[-1][0]) + 0.7 * x[-1][1] * np.tanh(x[-1][2]),
        lambda x, a: sum(a) + sum(np.sin(2 * z[0]) + 0.7 * z[1] * np.tanh(z[2]) for z in x),
        noise=0.5,
    ),
}

REPORTING = {
    # The simulation of Kennedy (2019), with the covariates transformed as in Kang and Schafer.
    "kang_schafer": PanelDesign(
        1,
        lambda noise, x, a: noise,
        lambda x, a: np.dot([-1, 0.5, -0.25, -0.1], x[0]),
        lambda x, a: 200 + a[0] * (10 + 13.7 * np.dot([2, 1, 1, 1], x[0])),
        width=4,
        shown=kang_schafer,
        largest_increment=10.0,
    ),
    "feedback": PanelDesign(
        4,
        with_feedback,
        lambda x, a: 0.6 * x[-1][0] + 0.4 * np.abs(x[-1][1]) + 0.6 * last(a) - 0.9,
        lambda x, a: sum(a) / 2 + a[-1] * x[-1][0] + np.abs(x[-1][1]) + 0.5 * x[1][0],
    ),
    "dropout": PanelDesign(
        2,
        with_feedback,
        lambda x, a: np.cos(1.5 * x[-1][0]) - 0.5 * x[-1][1] + 0.5 * last(a) - 0.4,
        lambda x, a: a[0] + a[1] * (1 + x[1][1]) + np.cos(1.5 * x[1][0]) + x[0][0] + x[1][2],
        staying=lambda x, a: 1.8 + 0.6 * x[-1][0] + 0.4 * x[-1][2] - 0.5 * a[-1],
    ),
    # Nobody below a threshold starts treatment, and whoever has started stays on it.
    "no_positivity": PanelDesign(
        2,
        with_feedback,
        lambda x, a: np.where(last(a), 50, np.where(x[-1][0] < -0.5, -50, x[-1][1] - 0.3)),
        lambda x, a: sum(a) + x[0][0] + x[1][0] + x[1][1],
    ),
    "no_effect": PanelDesign(
        2,
        lambda noise, x, a: 0.5 * last(x) + 0.85 * noise,
        lambda x, a: 0.6 * x[-1][0] + 0.5 * x[-1][1] ** 2 + 0.5 * last(a) - 0.7,
        lambda x, a: sum(z[0] + 0.5 * z[1] ** 2 for z in x),
    ),
}

DESIGNS = TUNING | REPORTING
