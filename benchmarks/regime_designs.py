"""Studies with treatment-confounder feedback, and what happens in them under any regime."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import expit, logit

from benchmarks.panel_designs import DESIGNS as SHARED
from benchmarks.panel_designs import PanelDesign, last, with_feedback

_TRUTH_SUBJECTS = 1_000_000

# Each regime's chance of treatment, from the first covariate and the previous treatment.
RULES = {
    "always": lambda x0, before: np.ones(len(x0)),
    "while high": lambda x0, before: 1.0 * (x0 > 0),
    "once high": lambda x0, before: np.maximum(x0 > 0.5, before) * 1.0,
    "leaning": lambda x0, before: expit(x0),
    "never": lambda x0, before: np.zeros(len(x0)),
}


def _with_known_blips(x, a):
    """Curved in what is new at each time, which no treatment moves, so the blips are linear."""
    new = [now - with_feedback(0, x[:t], a[:t]) for t, now in enumerate(x)]
    curved = sum(np.abs(each[1]) + 0.5 * np.cos(1.5 * each[0]) for each in new)
    return curved + x[-1][0] + sum(a_t * (1 + 0.5 * x_t[0]) for x_t, a_t in zip(x, a, strict=True))


def true_blips(design):
    """Each time's intercept, with its effect through the last covariate; then the slope."""
    return np.r_[1 + 0.4 * 0.5 ** np.arange(design.times - 1)[::-1], 1, 0.5]


_BLIPS = PanelDesign(
    3,
    with_feedback,
    lambda x, a: 0.6 * x[-1][0] + 0.7 * np.abs(x[-1][1]) + 0.8 * last(a) - 1.1,
    _with_known_blips,
)
DESIGNS = {
    "feedback": SHARED["feedback"],
    "dropout": SHARED["dropout"],
    # One time, with effects that vary, and covariates that are seen through curved transforms.
    "policy": PanelDesign(
        1,
        with_feedback,
        lambda x, a: 0.8 * x[0][0] - 0.6 * x[0][1] * np.tanh(x[0][2]),
        lambda x, a: a[0] * (0.5 + 2 * x[0][0]) + x[0][1] * np.tanh(x[0][2]) + x[0][0] ** 2,
        shown=lambda x: [x[0], np.exp(x[1] / 2), x[2] ** 3],
    ),
    # Whoever starts treatment stays on it. The mean is a risk.
    "initiation": PanelDesign(
        3,
        with_feedback,
        lambda x, a: np.where(last(a), 50, 0.7 * x[-1][0] + 0.4 * np.abs(x[-1][1]) - 1.3),
        lambda x, a: expit(0.8 * x[-1][0] + 0.6 * np.abs(x[1][1]) - 0.7 * sum(a) - 0.5),
        noise=0,
    ),
    "blips": _BLIPS,
    "blips_dropout": replace(_BLIPS, times=2, staying=SHARED["dropout"].staying),
    # Logistic and linear regressions are right.
    "linear": PanelDesign(
        2,
        with_feedback,
        lambda x, a: 0.5 * x[-1][0] - 0.4 * x[-1][1] + 0.4 * last(a) - 0.2,
        lambda x, a: sum(a) + x[-1][0] + 0.5 * x[0][1],
        staying=SHARED["dropout"].staying,
    ),
}


def draw(design, n, rng):
    """Long data. In a design without noise, the outcome is an event."""
    data = design.draw(n, rng)
    return data if design.noise else data.assign(y=1.0 * (rng.random(n)[data["id"]] < data["y"]))


@cache
def means_by_sign(design, regime):
    """The mean outcome where the first covariate starts below zero, and where it starts above.

    `regime` is a name in `RULES` or a tuple of treatments.
    """

    def log_odds(x, a):
        return logit(RULES[regime](x[-1][0], last(a)) if regime in RULES else regime[len(a)])

    x, a = replace(design, logit=log_odds).run(_TRUTH_SUBJECTS, np.random.default_rng(0))
    y, high = design.mean(x, a), x[0][0] > 0
    return np.array([y[~high].mean(), y[high].mean()])
