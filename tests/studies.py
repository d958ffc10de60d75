"""A small simulated study, and learners that fit it quickly."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

X = ["x1", "x2", "x3"]
TEXTBOOK = {"calibrate": False, "clip": 0}


def logistic():
    """Unpenalised logistic regression, solved to rounding error."""
    return LogisticRegression(alpha=1e-12, solver="newton-cholesky", tol=1e-12)


def parametric(instrument=False, missing=False):
    learners = {"outcome_learner": LinearRegression(), "treatment_learner": logistic()}
    if instrument:
        learners["instrument_learner"] = logistic()
    if missing:
        learners["missingness_learner"] = logistic()
    return learners


def study(n=300, *, seed=0, n_arms=2, instrument=False, missing=False):
    """Each step up in `a` adds 2 to `y`. With an instrument, a hidden cause confounds them."""
    rng = np.random.default_rng(seed)
    x, hidden = rng.normal(size=(n, 3)), rng.normal(size=n)
    frame = pd.DataFrame(x, columns=X)
    if instrument:
        frame["z"] = rng.binomial(1, expit(0.4 * x[:, 1]))
        frame["a"] = (1.4 * frame["z"] + 0.3 * x[:, 0] + hidden > 0.7).astype(int)
    else:
        chances = softmax(np.outer(0.5 * x[:, 0] - 0.3, np.arange(n_arms)), axis=1)
        frame["a"] = rng.multinomial(1, chances).argmax(axis=1)
    frame["y"] = 2 * frame["a"] + x @ [1, 0.5, 0] + 0.7 * (hidden + rng.normal(size=n))
    if missing:
        frame["y"] = frame["y"].where(rng.random(n) < expit(1.5 + 0.4 * x[:, 0]))
    frame["w"] = rng.uniform(0.5, 2, n)
    frame["site"] = rng.integers(30, size=n)
    frame["fold"] = np.arange(n) % 3
    return frame


def dose_learners(instrument=False, missing=False):
    return parametric(missing=missing) | {"treatment_learner": LinearRegression()}


def dose_study(n=300, *, seed=0, missing=False):
    """The same study with a continuous `a`. The curve is 2a."""
    frame = study(n, seed=seed, missing=missing)
    dose = 0.4 * frame["x1"] + np.random.default_rng([seed, 1]).normal(size=n)
    return frame.assign(y=frame["y"] + 2 * (dose - frame["a"]), a=dose)
