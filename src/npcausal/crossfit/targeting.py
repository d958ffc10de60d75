"""Cross-validated targeting: move the regressions until their plug-in needs no correction.

Each column of a held-out regression is shifted on the logit scale of its target's range, by the
one number that makes the weighted residuals sum to zero over all folds (Zheng and van der Laan
2011). A second shift takes in the second-order correction. Every value stays inside the range.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from npcausal._typing import FloatArray
from npcausal.crossfit.record import HeldOut, Split
from npcausal.crossfit.scoring import Correction, Score, mean_scores, score_split
from npcausal.data.sample import Sample
from npcausal.influence.protocol import Targeting

# Predictions start at least this far inside the range, relative to the target's own mean.
_MARGIN = 1e-3


def target_split(
    score: Score,
    plugin: Score,
    parts: Mapping[str, Targeting],
    sample: Sample,
    split: Split,
    corrections: Mapping[str, Correction],
) -> tuple[Split, dict[str, FloatArray]]:
    """Return the targeted split, and scores whose means are its plug-in estimates."""
    moved = {name: _fluctuated(split.nuisances[name], part, sample) for name, part in parts.items()}
    solved = replace(split, nuisances={**split.nuisances, **moved})
    final = _with_remainders(solved, parts, sample, corrections)
    scores = score_split(score, sample, final, corrections)
    one_step, before = (mean_scores(each, sample, solved) for each in (score, plugin))
    after = mean_scores(plugin, sample, final)
    for name in (name for part in parts.values() for name in part.scores):
        # Rounding error, unless the score projects the regression after it was targeted.
        left_over = one_step[name] - before[name]
        estimate = after[name] + left_over
        scores[name] += estimate - np.average(scores[name], weights=sample.weights)
    return final, scores


def _with_remainders(
    split: Split,
    parts: Mapping[str, Targeting],
    sample: Sample,
    corrections: Mapping[str, Correction],
) -> Split:
    """A targeted split, fluctuated further by the estimate of each column's remainder."""
    nuisances = dict(split.nuisances)
    for name in parts.keys() & corrections.keys():
        regression, part = nuisances[name], parts[name]
        assert regression.target is not None
        columns = corrections[name].columns
        residuals = (regression.target - regression.values)[:, columns, None]
        slopes = (part.population - part.clever)[:, columns].T
        used = {(name, at): slope for at, slope in enumerate(slopes) if slope.any()}
        remainders = np.zeros(len(regression.labels))
        for (_, at), term in corrections[name].terms(residuals, used).items():
            remainders[columns[at]] = sample.weights @ term
        nuisances[name] = _fluctuated(regression, part, sample, remainders)
    return replace(split, nuisances=nuisances)


def _fluctuated(
    regression: HeldOut, part: Targeting, sample: Sample, remainders: FloatArray | None = None
) -> HeldOut:
    """Make Σ clever·(target − μ) zero in each column, or minus its remainder."""
    assert regression.target is not None
    low, high = np.nanmin(regression.target), np.nanmax(regression.target)
    target, mu = ((each - low) / (high - low) for each in (regression.target, regression.values))
    margin = _MARGIN * min(np.nanmean(target), 1 - np.nanmean(target))
    values = regression.values.copy()
    for column in np.flatnonzero(part.clever.any(axis=0)):
        rows = np.flatnonzero(part.clever[:, column])
        weights = part.clever[rows, column] * sample.weights[rows]
        goal = np.average(target[rows, column], weights=weights)
        if 0 < goal < 1:
            if remainders is not None:
                # On the logit scale, so that no remainder can carry the mean out of its range.
                change = remainders[column] / (high - low) / weights.sum()
                goal = expit(logit(goal) + np.clip(change / (goal * (1 - goal)), -2, 2))
            offset = logit(mu[:, column].clip(margin, 1 - margin))
            goal = expit(offset + _shift(offset[rows], weights, goal))
        values[:, column] = np.clip(low + (high - low) * goal, low, high)
    return replace(regression, values=values)


def _shift(offset: FloatArray, weights: FloatArray, goal: float) -> float:
    """The ε at which expit(offset + ε) has the weighted mean `goal`."""
    shares = weights / weights.sum()
    bracket = logit(goal) - offset.max() - 1, logit(goal) - offset.min() + 1
    return float(brentq(lambda shift: shares @ expit(offset + shift) - goal, *bracket, xtol=1e-14))
