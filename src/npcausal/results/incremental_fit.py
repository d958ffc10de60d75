"""The result of an incremental propensity score analysis: a curve with a uniform band."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray
from npcausal.crossfit.engine import CrossFit
from npcausal.data.panel import Panel
from npcausal.inference import rounding
from npcausal.inference.simultaneous import constancy_pvalue
from npcausal.results import canvas, plots
from npcausal.results.canvas import Axes
from npcausal.results.panel_fit import PanelFit
from npcausal.results.report import Grid, Report

_PRINTED_INCREMENTS = 25


class IncrementalFit(PanelFit):
    """A `Fit` with a row for each increment, such as ``fit["E{Y(delta=2)}"]``.

    Attributes
    ----------
    res : DataFrame
        `increment`, `est`, `se`, and the uniform band `ci_ll` to `ci_ul`.
    res_ptwise : DataFrame
        The same with pointwise intervals.
    calpha : float
        The uniform band's half-width, in standard errors.
    pval : float
        The p-value of no effect at any increment.
    effect : Estimate
        The mean at the largest increment minus that at the smallest; of one increment, its mean.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ipsi
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=500), rng.integers(2, size=500)
    >>> fit = ipsi(2 * a + x + rng.normal(size=500), a, x, delta_seq=[0.5, 1, 2])
    >>> list(fit.res.columns)
    ['increment', 'est', 'se', 'ci_ll', 'ci_ul']
    >>> fit.calpha > 1.96 and fit.pval < 0.05
    True
    """

    def __init__(
        self,
        fitted: CrossFit,
        panel: Panel,
        increments: FloatArray,
        ess: FloatArray,
        ci_level: float,
        notes: Sequence[str],
    ) -> None:
        title = "Incremental propensity score effects"
        subjects, splits = panel.subjects, fitted.splits
        super().__init__(title, fitted.estimates, subjects, splits, ci_level, notes=notes)
        support = pd.DataFrame({"ess": ess}, pd.Index(list(self), name="parameter"))
        self._record_panel(panel, support)
        self._increments, self._arm = increments, subjects.arms[1]
        if len(increments) > 1:
            low, high = (list(self)[at] for at in (increments.argmin(), increments.argmax()))
            self._effect = (self[high] - self[low]).named(f"{high[:-1]}-{low[2:]}")

    @property
    def res(self) -> pd.DataFrame:
        """The curve with its uniform band, as a new frame each time."""
        return self._with_increments(self._band)

    @property
    def res_ptwise(self) -> pd.DataFrame:
        """The curve with an interval for each increment on its own."""
        return self._with_increments(super().res)

    @property
    def calpha(self) -> float:
        """The uniform band's half-width, in standard errors."""
        return float(self._band.attrs["critical_value"])

    @cached_property
    def pval(self) -> float:
        """The test of no effect: below 1 − `ci_level` when no horizontal line fits in the band.

        It is NaN for a single increment.
        """
        rows = self._select(None)
        return constancy_pvalue(rows) if len(rows) > 1 else np.nan

    def plot(self, ax: Axes | None = None, *, rows: str | Sequence[str] | None = None) -> Axes:
        """Draw the curve with its pointwise intervals and its uniform band.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        rows : list of str, optional
            Rows to draw instead, each with its pointwise interval.

        Returns
        -------
        matplotlib Axes
        """
        if rows is not None or len(self._increments) == 1:
            return super().plot(ax, rows=rows)
        ax, order = canvas.axes_for(ax), np.argsort(self._increments)
        pointwise, uniform = (table.to_numpy()[order] for table in (self.res_ptwise, self.res))
        plots.draw_curve(ax, pointwise, uniform, self.ci_level)
        delta = self._increments[order]
        ax.set_xscale("log")
        ax.set_xlim(delta[0], delta[-1])
        plots.label_ratios(ax, delta[0], delta[-1])
        ax.axvline(1, **canvas.GUIDE)
        arm = "treatment" if self._arm == "1" else f"'{canvas.shortened(self._arm)}'"
        ax.set_xlabel(f"Increment: factor on the odds of {arm}", **canvas.PLAIN)
        ax.set_ylabel("Mean outcome")
        ax.set_title(self.title, loc="left")
        return ax

    @cached_property
    def _band(self) -> pd.DataFrame:
        return self.simultaneous_ci()

    def _with_increments(self, table: pd.DataFrame) -> pd.DataFrame:
        columns = {name: table[name].to_numpy() for name in ("est", "se", "ci_ll", "ci_ul")}
        return pd.DataFrame({"increment": self._increments, **columns}, table.index.copy())

    def _report(self) -> Report:
        table, notes = self.res, self._printed_notes()
        if len(table) > _PRINTED_INCREMENTS:
            notes.append(f"{_PRINTED_INCREMENTS} of {len(table)} increments are shown; see .res.")
            table = table.iloc[np.linspace(0, len(table) - 1, _PRINTED_INCREMENTS).astype(int)]
        formats = rounding.aligned([rounding.format_for(r.est, r.se) for r in table.itertuples()])
        cells = [
            [name.removeprefix("E{Y(delta=")[:-2], *(rounding.number(n, spec) for n in numbers)]
            for (name, _, *numbers), spec in zip(table.itertuples(), formats, strict=True)
        ]
        if len(table) > 1:
            notes.insert(0, f"Test of no effect, p-value {rounding.pvalue(self.pval)}.")
        band = f"{rounding.percent(self.ci_level)} uniform band (±{self.calpha:.2f} se)"
        grid = Grid(list(table.columns), cells, labels=0)
        return Report(self.title, f"{self._design}, {band}", [grid], notes)
