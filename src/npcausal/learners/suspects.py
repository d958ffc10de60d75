"""Spline terms that may predict the outcome, chosen leniently for a basis that must miss little."""

import numpy as np
import pandas as pd

from npcausal._subsample import some_rows
from npcausal._typing import FloatArray, IntArray
from npcausal._weights import as_frequencies
from npcausal.learners.base import standardisation
from npcausal.learners.directions import DirectionWaves
from npcausal.learners.screening import leading_columns
from npcausal.learners.series import SeriesBasis
from npcausal.learners.spline_search import Effort, SplineSearch
from npcausal.learners.terms import Term, TermValues

_MOST_ROWS, _MOST_ROWS_IF_LONG, _MOST_COLUMNS = 10_000, 25_000, 40
_ARMS = 3  # the most that get directions of their own
_EFFORT = Effort(rounds=12, parents=24, shortlist=28, rows_per_bin=30, strictness=0.75)
_MOST_TERMS, _ROWS_PER_TERM = 100, 15


class WithSuspects:
    """A series basis, followed by the spline terms that a search of all rows finds.

    Waves blur a jump or a box, and these terms do not. On long data, `DirectionWaves` follow.
    """

    def __init__(
        self,
        series: SeriesBasis,
        x: FloatArray,
        outcome: FloatArray,
        groups: IntArray,
        weights: FloatArray,
        is_long: bool = False,
    ) -> None:
        self.series = series
        self.mean, self.scale = standardisation(x, weights)
        self.directions = None
        if is_long:
            targets = np.column_stack(
                [outcome, pd.factorize(groups)[0][:, None] == np.arange(_ARMS)]
            )
            targets = targets[:, : 1 + min(int(groups.max()), _ARMS)]
            self.directions = DirectionWaves((x - self.mean) / self.scale, targets)
        rows = some_rows(len(x), _MOST_ROWS_IF_LONG if is_long else _MOST_ROWS)
        x, weights = (x[rows] - self.mean) / self.scale, as_frequencies(weights[rows])
        # In order of appearance, so that the groups' labels cannot matter.
        codes, present = pd.factorize(groups[rows])
        indicators = np.eye(len(present))[codes, 1:]
        # The groups are held fixed. Otherwise terms would be chosen for fitting the noise in the
        # groups and the outcome at once, which is confounding of the search's own making.
        self.terms = _suspects(x, outcome[rows, None], indicators, weights)
        self.centre, self.spread = standardisation(self._values(x).T.astype(float), weights)
        self.prior = np.r_[
            series.prior, np.ones(len(self.terms) + getattr(self.directions, "size", 0))
        ]

    def __call__(self, x: FloatArray) -> FloatArray:
        """Return features × rows, in single precision."""
        standard = (x - self.mean) / self.scale
        values = (self._values(standard) - self.centre[:, None]) / self.spread[:, None]
        waves = [self.directions(standard)] if self.directions else []
        return np.vstack([self.series(x), values, *waves], dtype="f")

    def _values(self, x: FloatArray) -> FloatArray:
        return TermValues(x.T.astype("f"))(self.terms)


def _suspects(
    x: FloatArray, targets: FloatArray, forced: FloatArray, weights: FloatArray
) -> list[Term]:
    """Search with the forced columns in the model, and return the terms without them."""
    mean, scale = standardisation(targets, weights)
    targets, n_forced = (targets - mean) / scale, forced.shape[1]
    columns = leading_columns(x, targets, weights, _MOST_COLUMNS).tolist()
    effort = _EFFORT._replace(most_terms=int(min(_MOST_TERMS, weights.sum() / _ROWS_PER_TERM)))
    design = np.hstack([forced, x[:, columns]])
    search = SplineSearch(design, targets, weights, n_forced, x.shape[1], False, effort)
    terms = (
        tuple(f._replace(column=columns[f.column - n_forced]) for f in term if f.column >= n_forced)
        for term in search.run()
    )
    return [term for term in dict.fromkeys(terms) if term]
