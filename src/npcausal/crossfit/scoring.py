"""Score the held-out rows of one split, with the second-order correction."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.correction import second_order_terms
from npcausal.crossfit.folds import rows_by_fold
from npcausal.crossfit.models import RegressionModel
from npcausal.crossfit.record import Split
from npcausal.data.sample import Covariates, Sample
from npcausal.learners.suspects import WithSuspects

# Scores are linear, or piecewise linear, in a regression, so any small step finds their slopes.
_STEP = 1e-3

type Score = Callable[..., Mapping[str, FloatArray]]
type Scorer = Callable[[Mapping[str, FloatArray]], dict[str, FloatArray]]


@dataclass(frozen=True, eq=False)
class Correction:
    """What it takes to correct one regression."""

    models: Sequence[RegressionModel]
    basis: WithSuspects
    sample: Sample  # with the regression's own covariates
    n_jobs: int = 1

    @property
    def columns(self) -> list[int]:
        return [column for model in self.models for column in model.columns]

    def terms(
        self, residuals: FloatArray, slopes: Mapping[tuple[str, int], FloatArray]
    ) -> dict[tuple[str, int], FloatArray]:
        if not slopes:
            return {}
        return second_order_terms(residuals, slopes, self.basis, self.sample, self.n_jobs)


class _WhenRead:
    """Some rows' covariates, copied only if a score reads them. Few do."""

    def __init__(self, x: Covariates, rows: IntArray) -> None:
        self._take = cache(partial(x.take, rows))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._take(), name)


def by_fold(score: Score, sample: Sample, folds: IntArray) -> Scorer:
    """Return a function from nuisance values to scores, which calls `score` once for each fold."""
    tests = [(rows, sample.take(rows, _WhenRead(sample.x, rows))) for rows in rows_by_fold(folds)]

    def scores_at(nuisances: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
        scores: dict[str, FloatArray] = defaultdict(lambda: np.empty(len(sample)))
        for rows, test in tests:
            for name, values in score(
                test, **{k: v.take(rows, axis=0) for k, v in nuisances.items()}
            ).items():
                scores[name][rows] = values
        return dict(scores)

    return scores_at


def mean_scores(score: Score, sample: Sample, split: Split) -> dict[str, float]:
    """The mean of each score, with no correction."""
    scores = by_fold(score, sample, split.folds)(split.values)
    return {name: float(np.average(each, weights=sample.weights)) for name, each in scores.items()}


def score_split(
    score: Score,
    sample: Sample,
    split: Split,
    corrections: Mapping[str, Correction],
) -> dict[str, FloatArray]:
    """Score each fold's rows. `corrections` names the regressions to correct."""
    scores_at, held_out = by_fold(score, sample, split.folds), split.values
    plain = scores_at(held_out)
    result = dict(plain)
    for nuisance, correction in corrections.items():
        target, n_targets = split.nuisances[nuisance].target, correction.models[0].targets.shape[1]
        assert target is not None
        step = _STEP * (np.nanmax(target) - np.nanmin(target))
        slopes = _slopes(scores_at, held_out, plain, nuisance, correction, step)
        residuals = (target - held_out[nuisance])[:, correction.columns]
        terms = correction.terms(residuals.reshape(len(sample), -1, n_targets), slopes)
        del slopes, residuals  # each is as large as the scores
        for name, position in list(terms):
            result[name] = result[name] + terms.pop((name, position))
    return result


def _slopes(
    scores_at: Scorer,
    held_out: Mapping[str, FloatArray],
    plain: Mapping[str, FloatArray],
    nuisance: str,
    correction: Correction,
    step: float,
) -> dict[tuple[str, int], FloatArray]:
    """Each score's slope in each of a regression's columns that it reads."""
    columns, model, mu = correction.columns, correction.models[0], held_out[nuisance]
    target_of, slopes = model.target_of_score, {}
    # If no score reads two targets, one step moves all of an arm's targets together.
    together = 1 if target_of is None else model.targets.shape[1]
    for first in range(0, len(columns), together):
        shift = step * np.isin(np.arange(mu.shape[1]), columns[first : first + together])
        for name, change in scores_at({**held_out, nuisance: mu + shift}).items():
            change -= plain[name]
            if change.any():
                change /= step
                slopes[name, first if target_of is None else first + target_of[name]] = change
    return slopes
