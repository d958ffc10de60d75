"""A cohort in which the drug eases pain, and pain prompts the next dose."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from studies import logistic

ARGUMENTS = "y", "drug", ["pain", "sex"], "visit", "id"


def cohort(n=600, *, times=2, dropout=False, decide=None, seed=0):
    """Long data. `decide` takes the pain and the last dose to the chance of the next.

    A dose adds 1 + pain/2 to the outcome and takes 1 from the next pain, which costs 1 at the end.
    """
    rng = np.random.default_rng(seed)
    decide = decide or (lambda pain, drug: expit(0.8 * pain + 0.6 * drug))
    pain, drug, y, present, visits = np.zeros(n), np.zeros(n), np.zeros(n), np.ones(n, bool), []
    sex = rng.choice(["F", "M"], n)
    for visit in range(1, times + 1):
        pain = 0.5 * pain - drug + rng.normal(size=n)
        drug = 1 * (rng.random(n) < decide(pain, drug))
        y += drug * (1 + pain / 2)
        columns = {"id": range(n), "visit": visit, "sex": sex, "pain": pain, "drug": drug}
        visits.append(pd.DataFrame(columns)[present])
        present &= rng.random(n) < expit(2 - 0.6 * pain + 0.5 * drug) + (not dropout)
    y = np.where(present, y - pain + 0.5 * rng.normal(size=n), np.nan)
    data = pd.concat(visits, ignore_index=True)
    return data.assign(y=y[data["id"]])


def mean_under(decide, times=2):
    return cohort(200_000, times=times, decide=decide, seed=1)["y"].mean()


def quickly(function, data=None, **keywords):
    """Fit with linear and logistic regressions."""
    options = {"outcome_learner": LinearRegression(), "nsplits": 2, "calibrate": False}
    if "ps" not in keywords:
        options["treatment_learner"] = logistic()
    return function(*ARGUMENTS, data=cohort() if data is None else data, **options | keywords)
