"""The result of a dose-response analysis."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray
from npcausal.crossfit.record import Split
from npcausal.curves.local_fit import Curve
from npcausal.curves.support import POOR_OVERLAP, Support
from npcausal.data.sample import Sample
from npcausal.inference import rounding, variance
from npcausal.inference.band import Band
from npcausal.inference.estimate import Estimate
from npcausal.results import canvas, diagnostic_plots, plots
from npcausal.results.canvas import Axes
from npcausal.results.dose_diagnostics import DoseDiagnostics, weighting_by_quarter
from npcausal.results.fit import Fit
from npcausal.results.report import Grid, Report


class CurveFit(Fit):
    """A dose-response curve. ``fit.at(dose)`` is any point of it, as an `Estimate`.

    The named rows, which are printed and make up `ifvals`, are five doses spread over the curve
    and the headline `effect`: the contrast between the fourth and the second.

    Attributes
    ----------
    res, res_uniform : DataFrame
        `a_vals`, `est`, `se`, `ci_ll` and `ci_ul`, with pointwise and with uniform limits.
    bw : float
        The chosen bandwidth: the Gaussian kernel's standard deviation, in units of the dose.
    bw_risk : DataFrame
        Each candidate `bw`, and its cross-validated `risk`.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ctseff
    >>> rng = np.random.default_rng(0)
    >>> a = rng.uniform(0, 10, size=500)
    >>> fit = ctseff(2 * a + rng.normal(size=500), a)
    >>> round((fit.at(7) - fit.at(3)).est)
    8
    """

    def __init__(
        self,
        curve: Curve,
        doses: FloatArray,
        support: Support,
        bw_risk: pd.DataFrame,
        sample: Sample,
        splits: Sequence[Split],
        ci_level: float,
        notes: Sequence[str],
    ) -> None:
        self._curve, self._doses, self._support, self._bw_risk = curve, doses, support, bw_risk
        self._names = sample.dose_name, sample.outcome_name
        self._band = Band.of(map(curve.at, doses), len(doses))
        shown = np.unique(np.quantile(doses, np.linspace(0, 1, 5), method="nearest"))
        rows = {f"E{{{self._outcome_at(dose)}}}": curve.at(dose) for dose in shown}
        low, high = shown[[1, 3] if len(shown) == 5 else [0, -1]]
        contrast = f"E{{{self._outcome_at(high)}-{self._outcome_at(low)}}}"
        rows[contrast] = curve.at(high) - curve.at(low)
        super().__init__("Dose-response curve", rows, sample, splits, ci_level, notes=notes)
        self._weighting = weighting_by_quarter(sample, self._evidence)

    def at(self, dose: float) -> Estimate:
        """E{Y(dose)}, for any dose within the observed range. Overlap is not checked again."""
        low, high = self._curve.nodes[[0, -1]]
        if not isinstance(dose, Real) or not low <= dose <= high:
            raise ValueError(
                f"`dose` must be one number within the observed doses, {low:.6g} to {high:.6g}; "
                f"got {dose!r:.60}."
            )
        return self._curve.at(float(dose)).named(f"E{{Y({float(dose):.10g})}}")

    @property
    def res(self) -> pd.DataFrame:
        """The curve with pointwise intervals, as a new frame each time."""
        return self._table(self.ci_level)

    @property
    def res_uniform(self) -> pd.DataFrame:
        """The curve with a band that covers it at all the doses together."""
        return self._table(self._uniform_level)

    @property
    def calpha(self) -> float:
        """The uniform band's half-width in standard errors, before the small-sample widening."""
        return variance.critical_value(self._uniform_level, math.inf)

    @property
    def bw(self) -> float:
        """The chosen bandwidth."""
        return self._curve.bandwidth

    @property
    def bw_risk(self) -> pd.DataFrame:
        """Each candidate's leave-one-out risk, with a penalty on leverage unless from `bw_seq`."""
        return self._bw_risk.copy()

    @property
    def diagnostics(self) -> DoseDiagnostics:
        """Held-out errors, overlap and balance by quarter of the dose, and influential rows."""
        return DoseDiagnostics(self._evidence, self.effect, self._weighting)

    def plot(self, ax: Axes | None = None, *, rows: str | Sequence[str] | None = None) -> Axes:
        """Draw the curve with its pointwise and uniform bands, above a rug of the doses.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        rows : list of str, optional
            Named rows to draw instead, each with its interval.

        Returns
        -------
        matplotlib Axes
        """
        if rows is not None:
            return super().plot(ax, rows=rows)
        ax = canvas.axes_for(ax)
        steps = np.diff(self._doses)
        gaps = np.flatnonzero(steps > 1.5 * np.median(steps)) + 1
        pointwise, uniform = (
            np.insert(table.to_numpy(), gaps, np.nan, axis=0)
            for table in (self.res, self.res_uniform)
        )
        plots.draw_curve(ax, pointwise, uniform, self.ci_level)
        rug = np.quantile(self._curve.dose, np.linspace(0, 1, 201), method="nearest")
        rug = rug[(rug >= self._doses[0]) & (rug <= self._doses[-1])]
        ax.plot(rug, np.full(len(rug), 0.015), "|", color="0.5", transform=ax.get_xaxis_transform())
        return self._titled(ax, self.title, f"Mean {self._names[1]} if everyone had the dose")

    def plot_overlap(self, ax: Axes | None = None, *, arm: object = None) -> Axes:
        """Draw, by dose, the share of the population that could hardly have had it."""
        if arm is not None:
            raise ValueError("A dose has no arms. Leave out `arm`.")
        ax = canvas.axes_for(ax)
        (line,) = ax.plot(self._support.doses, self._support.shares, color="C0")
        span = ax.axvspan(self._doses[0], self._doses[-1], color="0.92", zorder=-1)
        ax.axhline(POOR_OVERLAP, **canvas.GUIDE)
        ax.set_ylim(bottom=0)
        canvas.add_legend(ax, [(line, "π(a|X) under 2% of f(a)"), (span, "Range of the curve")])
        return self._titled(ax, "Overlap", "Share of the population out of reach")

    def plot_balance(self, ax: Axes | None = None, *, top: int = 25) -> Axes:
        """Draw the `top` covariates' widest gaps between quarters of the dose, as `Fit` does."""
        evidence = replace(self._evidence, weighting=self._weighting)
        return diagnostic_plots.plot_balance(evidence, top, ax)

    @cached_property
    def _uniform_level(self) -> float:
        return self._band.uniform_level(self.ci_level)

    def _table(self, level: float) -> pd.DataFrame:
        columns = (self._doses, self._band.est, self._band.se, *self._band.limits(level))
        names = ["a_vals", "est", "se", "ci_ll", "ci_ul"]
        return pd.DataFrame(np.column_stack(columns), columns=names)

    def _outcome_at(self, dose: float) -> str:
        spec = rounding.format_for(dose, float(np.ptp(self._doses)) / 4)
        return f"Y({rounding.number(dose, spec)})"

    def _titled(self, ax: Axes, title: str, ylabel: str) -> Axes:
        ax.set_xlabel(canvas.shortened(f"Dose: {self._names[0]}"), **canvas.PLAIN)
        ax.set_ylabel(canvas.shortened(ylabel), **canvas.PLAIN)
        ax.set_title(title, loc="left")
        return ax

    def _report(self) -> Report:
        report = super()._report()
        # A test of a mean against zero says nothing here, and the degrees of freedom vary by dose.
        (grid,) = report.grids
        rows = [*([*row[:-1], ""] for row in grid.rows[:-1]), grid.rows[-1]]
        subtitle = f"{self._design}, pointwise {rounding.percent(self.ci_level)} intervals"
        kind = "Bias-corrected local" if self._curve.degree > 1 else "Local"
        summary = (
            f"{kind} linear fit with bandwidth {self.bw:.3g}. All {len(self._doses):,} doses are "
            "in fit.res, and with a uniform band in fit.res_uniform."
        )
        return Report(self.title, subtitle, [Grid(grid.header, rows)], [summary, *report.notes])
