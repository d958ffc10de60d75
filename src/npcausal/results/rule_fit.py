"""The result of learning whom to treat."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from npcausal._typing import BoolArray, Columns, FloatArray
from npcausal.results.canvas import Axes
from npcausal.results.fit import Fit


class RuleFit(Fit):
    """A `Fit` of a learned rule's value and gains, which recommends an arm for new rows.

    Attributes
    ----------
    share_treated : float
        The share of the sample that the held-out rules treat.
    """

    def __init__(
        self,
        *fit: Any,
        learned: Callable[[Columns], pd.Series],
        treats: Callable[[FloatArray], BoolArray],
        arms: pd.Series,
        share_treated: float,
    ) -> None:
        super().__init__(*fit)
        self._learned, self._treats, self._arms = learned, treats, arms
        self.share_treated = share_treated

    def predict(self, v: Columns) -> pd.Series:
        """The recommended arm, in the labels that `a` had. A tie goes to the reference arm.

        Parameters
        ----------
        v : frame, mapping, array or single value
            A row for each point. Columns are found by name, or else taken in order.

        Returns
        -------
        Series
            On the index of `v`.
        """
        effect = self.predict_effect(v)
        chosen = self._treats(effect.to_numpy()).astype(np.intp)
        return self._arms.iloc[chosen].set_axis(effect.index)

    def plot(self, ax: Axes | None = None, *, rows: str | Sequence[str] | None = None) -> Axes:
        """Draw the two gains with their intervals, or the given `rows`, and return the axes."""
        return super().plot(ax, rows=list(self)[1:] if rows is None else rows)

    def predict_effect(self, v: Columns) -> pd.Series:
        """The learned effect behind `predict`: the mean of the folds' fits, with no interval."""
        return self._learned(v)
