"""The result of fitting a working model: its coefficients, and predictions from them."""

from collections.abc import Sequence

import pandas as pd

from npcausal._typing import Columns
from npcausal.crossfit.record import Split
from npcausal.data.sample import Sample
from npcausal.data.working_model import WorkingModel
from npcausal.inference.coefficients import Coefficients
from npcausal.results.fit import Fit


class ProjectionFit(Fit):
    """A `Fit` with a row per coefficient, on the scale of the link, that predicts at new values."""

    def __init__(
        self,
        title: str,
        coefficients: Coefficients,
        model: WorkingModel,
        sample: Sample,
        splits: Sequence[Split],
        ci_level: float,
        effect: str | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        estimates = coefficients.estimates
        super().__init__(title, estimates, sample, splits, ci_level, effect, notes)
        self._coefficients, self._model = coefficients, model

    def predict(
        self, v: Columns, *, level: float | None = None, simultaneous: bool = False
    ) -> pd.DataFrame:
        """Evaluate the working model, with intervals built on the scale of its link.

        Parameters
        ----------
        v : frame, mapping, array or single value
            A row for each point. Columns are found by name, or else taken in order.
        level : float, optional
            The confidence level; `ci_level` by default.
        simultaneous : bool, default False
            Widen the intervals so that they cover all the given points together.

        Returns
        -------
        DataFrame
            `est`, `se`, `ci_ll` and `ci_ul`, on the index of `v`.
        """
        points, frame = self._model.matrix(v)
        level = self.ci_level if level is None else level
        return self._coefficients.predict(points, level, simultaneous).set_axis(frame.index)
