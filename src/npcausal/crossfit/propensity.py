"""Calibrate and bound held-out probabilities, and turn them into balancing weights."""

import numpy as np
from scipy.optimize import minimize

from npcausal._subsample import LONG, enough_rows, thinned
from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.influence.arm_means import at_own_arm
from npcausal.influence.protocol import Propensity

# The steepest that calibration may make the log-odds.
_MOST_SLOPE = 3


def calibrated(p: FloatArray, arms: IntArray, weights: FloatArray) -> FloatArray:
    """Refit the arms on the held-out log-probabilities, with one slope and an intercept each."""
    k, shares = p.shape[1], np.bincount(arms, weights) / weights.sum()
    every_log = np.add(p.T, shares[:, None] / np.sqrt(len(p)) / 4, order="C")
    np.log(every_log, out=every_log)
    every_log -= every_log.mean(axis=1, keepdims=True)
    logs = every_log
    if len(p) > LONG:
        rows, rates = thinned(arms, enough_rows(len(p)))
        logs, arms = every_log[:, rows], arms[rows]
        weights = weights[rows] / rates[arms] * (len(rows) / len(p))
    n, indicators = len(arms), arms == np.arange(k)[:, None]

    def probabilities(theta: FloatArray, logs: FloatArray = logs) -> FloatArray:
        scores = theta[0] * logs
        scores += theta[1:, None]
        scores -= scores.max(axis=0)
        odds = np.exp(scores, out=scores)
        return np.divide(odds, odds.sum(axis=0), out=odds)

    def loss(theta: FloatArray) -> tuple[float, FloatArray]:
        q = probabilities(theta)
        slope = (q - indicators) * weights / n
        value = -weights @ np.log(q[arms, np.arange(n)] + 1e-300) / n
        return value, np.r_[np.sum(slope * logs), slope.sum(axis=1)]

    bounds = [(0, _MOST_SLOPE)] + [(None, None)] * k
    start = np.r_[1, np.log(shares)]
    theta = minimize(loss, start, jac=True, bounds=bounds, tol=1e-12).x
    return np.ascontiguousarray(probabilities(theta, every_log).T)


def divided_arms(request: Propensity) -> BoolArray:
    """Which arms' probabilities the estimand divides by."""
    arms = np.arange(len(request.labels))
    if request.divided is not None:
        return np.isin(arms, request.divided)
    if request.population == "overlap":
        return np.zeros(len(arms), dtype=bool)
    return np.array([arm != request.population for arm in arms.tolist()])


def lower_bounds(request: Propensity, weights: FloatArray, clip: float | None) -> FloatArray:
    """The least probability for each arm: a fraction of its share that shrinks with its size."""
    divided = divided_arms(request)
    if clip is not None:
        if clip * divided.sum() >= 1:
            raise ValueError(f"clip={clip} cannot hold for {divided.sum()} arms at once. Lower it.")
        return clip * divided
    counts, weights = np.bincount(request.arms, request.among), request.weights(weights)
    if isinstance(request.population, int):
        counts = np.minimum(counts, counts[request.population])
    fraction = np.minimum(2 / np.sqrt(counts), 0.5)
    return fraction * np.bincount(request.arms, weights) / weights.sum() * divided


def bounded(p: FloatArray, bounds: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Raise probabilities to their bounds at the expense of the row's others. Flag those rows."""
    raised = np.asarray(np.any(p < bounds, axis=1))
    excess = np.maximum(p[raised] - bounds, 0)
    result = p.copy()
    result[raised] = bounds + excess * (1 - bounds.sum()) / excess.sum(axis=1, keepdims=True)
    return result, raised


def population_density(request: Propensity, p: FloatArray) -> FloatArray:
    """Each row's weight in the target population, given its covariates."""
    if request.population == "all":
        return np.ones(len(p))
    return p.prod(axis=1) if request.population == "overlap" else p[:, request.population]


def balancing_weights(request: Propensity, p: FloatArray) -> FloatArray:
    """The weights that make each arm resemble the target population."""
    own = at_own_arm(p, request.arms)
    if request.population == "overlap":
        return 1 - own
    inverted = divided_arms(request)[request.arms]
    if request.among is not None:
        inverted &= request.among
    if n_zero := np.count_nonzero(inverted & (own == 0)):
        raise ValueError(
            f"{request.role}_learner gave {n_zero:,} rows no chance of the arm that they are in, "
            "and the estimate divides by that chance. Leave out clip=0, or use a smoother learner."
        )
    return np.divide(population_density(request, p), own, np.ones(len(p)), where=inverted)
