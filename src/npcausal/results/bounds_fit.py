"""The result of bounding effects with an instrument."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from npcausal.crossfit.record import Split
from npcausal.data.sample import Sample
from npcausal.inference import rounding
from npcausal.inference.bounds import Bounds
from npcausal.inference.estimate import Estimate
from npcausal.inference.weak_instrument import ConfidenceSet
from npcausal.results import canvas
from npcausal.results.canvas import Axes
from npcausal.results.fit import Fit
from npcausal.results.iv_fit import robust_set, weak_instrument_notes
from npcausal.results.report import Grid, Report


class IVBoundsFit(Fit):
    """Bounds on the ATE and on the effect among predicted compliers, beside the LATE.

    ``fit["ATE"]`` and ``fit["beta(h_q)"]`` are `Bounds`. Their ends, such as ``fit["ATE lb"]``,
    are each an `Estimate`, as are ``"LATE"``, ``"Strength"`` and ``"Subgroup share"``; these name
    the columns of `ifvals`.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ivbds
    >>> rng = np.random.default_rng(0)
    >>> x, z = rng.normal(size=1000), rng.integers(2, size=1000)
    >>> a = z * (x + rng.normal(size=1000) > 0)
    >>> fit = ivbds(rng.random(1000) < 0.3 + 0.4 * a, a, z, x)
    >>> bool(x[fit.subgroup == 1].mean() > 0.5)
    True
    """

    def __init__(
        self,
        estimates: Mapping[str, Estimate],
        sample: Sample,
        splits: Sequence[Split],
        ci_level: float,
        notes: Sequence[str],
        largest_effect: float,
    ) -> None:
        title = "Bounds on average effects from an instrument"
        super().__init__(title, estimates, sample, splits, ci_level, "ATE lb", notes)
        limits, rows = (-largest_effect, largest_effect), self._rows
        self._bounds = {
            name: Bounds(rows[f"{name} lb"], rows[f"{name} ub"], name, limits)
            for name in ("ATE", "beta(h_q)")
        } | {"LATE": Bounds(rows["LATE"], rows["LATE"], "LATE")}

    def __getitem__(self, name: str) -> Any:
        if name in ("ATE", "beta(h_q)"):
            return self._bounds[name]
        return super().__getitem__(name)

    @property
    def effect(self) -> Bounds:  # type: ignore[override]
        """The bounds on the ATE."""
        return self._bounds["ATE"]

    @property
    def res(self) -> pd.DataFrame:
        """The bounds `lb` and `ub`, and the Imbens–Manski interval `ci_ll` to `ci_ul`."""
        return pd.DataFrame(
            [(row.lb, row.ub, *row.ci(self.ci_level)) for row in self._bounds.values()],
            index=pd.Index(list(self._bounds), name="parameter"),
            columns=["lb", "ub", "ci_ll", "ci_ul"],
        )

    @property
    def subgroup(self) -> pd.Series:
        """1 for a predicted complier and 0 otherwise; a fraction at ties and over repeats."""
        share = self["Subgroup share"]
        h = (share.influence + share.by_repeat[:, None]).mean(axis=0)
        return self._evidence.frame({"h": h.round(12).clip(0, 1)})["h"]

    @property
    def robust_ci(self) -> ConfidenceSet:
        """The Anderson–Rubin set for the LATE, which is valid however weak the instrument."""
        return robust_set(self)

    def plot(self, ax: Axes | None = None, *, rows: str | Sequence[str] | None = None) -> Axes:
        """Draw each pair of bounds as a bar, inside its confidence interval.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        rows : list of str, optional
            Rows of `res`; all by default.

        Returns
        -------
        matplotlib Axes
        """
        names = [rows] if isinstance(rows, str) else list(self._bounds if rows is None else rows)
        if not names or not set(names) <= set(self._bounds):
            raise ValueError(f"`rows` must be among {list(self._bounds)}; got {rows!r:.60}.")
        ax = canvas.axes_for_rows(ax, names, height=0.42, width=6.0)
        ax.axvline(0, **canvas.GUIDE)
        for row, (lb, ub, low, high) in enumerate(self.res.loc[names].to_numpy()):
            ax.plot([low, high], [row, row], color="C0", linewidth=1.5, marker="|")
            ax.plot([lb, ub], [row, row], color="C0", linewidth=8, solid_capstyle="butt")
            if lb == ub:
                ax.plot(lb, row, "o", color="C0", markeredgecolor="white", markersize=9)
        ax.set_xlabel(f"Bounds (bar) and {rounding.percent(self.ci_level)} confidence interval")
        ax.set_title(self.title, loc="left")
        return ax

    def _report(self) -> Report:
        table, bounds = self.res, self._bounds.values()
        formats = rounding.aligned([rounding.format_for(row.lb, row.lower.se) for row in bounds])
        cells = [
            [name, *(rounding.number(value, spec) for value in values)]
            for (name, *values), spec in zip(table.itertuples(), formats, strict=True)
        ]
        notes = [*weak_instrument_notes(self["LATE"], self.robust_ci), *self.notes]
        grid = Grid(["", *table.columns], cells)
        return Report(self.title, self._subtitle(), [grid], notes)
