"""Wald intervals and tests on the natural, log and logit scales."""

import math
from typing import Literal

import numpy as np

type Scale = Literal["natural", "log", "logit"]


def interval(est: float, margin: float, scale: Scale) -> tuple[float, float]:
    """`est` ± `margin`, carried to the scale by the delta method and back.

    An estimate outside the scale's range has no such interval and gets the whole range.
    """
    if scale == "natural" or math.isnan(est + margin):
        return est - margin, est + margin
    with np.errstate(over="ignore"):
        if scale == "log":
            if est <= 0:
                return 0.0, math.inf
            factor = float(np.exp(margin / est))
            return est / factor, est * factor
        if not 0 < est < 1:
            return 0.0, 1.0
        factor = float(np.exp(margin / (est * (1 - est))))
        return est / (est + (1 - est) * factor), est / (est + (1 - est) / factor)


def wald_statistic(est: float, se: float, scale: Scale) -> float:
    """Standard errors from the null: zero, or one for a ratio. A proportion has no null."""
    if scale == "logit" or (scale == "log" and est <= 0):
        return math.nan
    distance, error = (math.log(est), se / est) if scale == "log" else (est, se)
    if error == 0:
        return math.inf if distance else 0.0
    return distance / error
