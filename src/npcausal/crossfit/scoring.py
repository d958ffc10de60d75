"""Score the held-out rows of one split, with the second-order correction."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from npcausal._typing import FloatArray
from npcausal.crossfit.correction import second_order_terms
from npcausal.crossfit.folds import rows_by_fold
from npcausal.crossfit.models import RegressionModel
from npcausal.crossfit.record import Split
from npcausal.data.sample import Sample
from npcausal.learners.suspects import WithSuspects

# Scores are linear, or piecewise linear, in a regression, so any small step finds their slopes.
_STEP = 1e-3


def score_split(
    score: Callable[..., Mapping[str, FloatArray]],
    sample: Sample,
    split: Split,
    corrected: Mapping[str, list[RegressionModel]],
    basis: WithSuspects | None,
) -> dict[str, FloatArray]:
    """Score each fold's rows. `corrected` names the regressions to correct, with their models."""
    folds = [(rows, sample.take(rows)) for rows in rows_by_fold(split.folds)]
    held_out = {name: nuisance.values for name, nuisance in split.nuisances.items()}

    def scores_at(nuisances: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
        scores: dict[str, FloatArray] = defaultdict(lambda: np.empty(len(sample)))
        for rows, test in folds:
            for name, values in score(test, **{k: v[rows] for k, v in nuisances.items()}).items():
                scores[name][rows] = values
        return dict(scores)

    plain = scores_at(held_out)
    result = dict(plain)
    for nuisance, models in corrected.items():
        columns = [column for model in models for column in model.columns]
        target, mu = split.nuisances[nuisance].target, held_out[nuisance]
        assert target is not None and basis is not None
        step = _STEP * (np.nanmax(target) - np.nanmin(target))
        slopes = {}
        n_targets, target_of = models[0].targets.shape[1], models[0].target_of_score
        # If no score reads two targets, one step moves all of an arm's targets together.
        together = 1 if target_of is None else n_targets
        for first in range(0, len(columns), together):
            moved = mu + step * np.isin(np.arange(mu.shape[1]), columns[first : first + together])
            for name, values in scores_at({**held_out, nuisance: moved}).items():
                if np.any(change := values - plain[name]):
                    position = first if target_of is None else first + target_of[name]
                    slopes[name, position] = change / step
        residuals = (target - mu)[:, columns].reshape(len(sample), -1, n_targets)
        terms = second_order_terms(residuals, slopes, basis, sample) if slopes else {}
        for (name, _), term in terms.items():
            result[name] = result[name] + term
    return result
