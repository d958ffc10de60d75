"""The results of `cate`: a projection with intervals, or a learned function without."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from npcausal._typing import Columns
from npcausal.inference import rounding
from npcausal.inference.estimate import Estimate
from npcausal.results.canvas import Axes
from npcausal.results.effect_profile import Profile, plot_effect
from npcausal.results.fit import Fit
from npcausal.results.projection_fit import ProjectionFit


class _ConditionalEffect(Fit):
    _profile: Profile

    def _tables(self, points: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
        raise NotImplementedError

    def plot(  # type: ignore[override]
        self,
        ax: Axes | None = None,
        *,
        along: str | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> Axes:
        """Draw the conditional effect along one variable, beside the average effect.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        along : str, optional
            A variable of `v`; the first by default. Numbers span their central 98%.
        at : mapping, optional
            Values of the other variables. The default is the median or the largest group.

        Returns
        -------
        matplotlib Axes
        """
        along, points = self._profile.points(along, at)
        average, tables = self.effect, self._tables(points)
        return plot_effect(ax, points, along, tables, self.ci_level, average.est, average.label)


class CateFit(_ConditionalEffect, ProjectionFit):
    """A `Fit` with a row per coefficient of the conditional effect, and `predict`.

    Attributes
    ----------
    effect : Estimate
        The average effect.
    heterogeneity_pval : float
        Tests that the effect does not vary with any term.
    """

    def __init__(
        self, *projection: Any, average: Estimate, heterogeneity_pval: float, profile: Profile
    ) -> None:
        super().__init__(*projection)
        self._effect, self._profile = average, profile
        self.heterogeneity_pval = heterogeneity_pval

    def _tables(self, points: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
        return self.predict(points), self.predict(points, simultaneous=True)

    def _printed_notes(self) -> list[str]:
        test = f"Test of a constant effect: p-value {rounding.pvalue(self.heterogeneity_pval)}."
        return [test, f"On average, {self.effect!r}.", *super()._printed_notes()]


class LearnedCateFit(_ConditionalEffect):
    """A `Fit` of the average effect, with the DR-learner's `predict`."""

    def __init__(
        self, *fit: Any, learned: Callable[[Columns], pd.Series], profile: Profile
    ) -> None:
        super().__init__(*fit)
        self._learned, self._profile = learned, profile

    def predict(self, v: Columns) -> pd.DataFrame:
        """The learned effect. A flexible learner's bias is unknown, so there is no interval.

        Parameters
        ----------
        v : frame, mapping, array or single value
            A row for each point. Columns are found by name, or else taken in order.

        Returns
        -------
        DataFrame
            `est`, on the index of `v`.
        """
        return self._learned(v).to_frame()

    def _tables(self, points: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
        return (self.predict(points),)
