"""The result of bounding average effects under hidden confounding."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from npcausal._typing import FloatArray
from npcausal.data.gamma import read_gamma
from npcausal.inference import rounding
from npcausal.inference.bounds import Bounds
from npcausal.influence import ate_bounds
from npcausal.results import canvas
from npcausal.results.canvas import Axes
from npcausal.results.effect_fit import EffectFit
from npcausal.results.estimate_table import EstimateTable
from npcausal.results.fit import Fit
from npcausal.results.report import Grid, Report

_PRINTED_GAMMAS, _PLOTTED_GAMMAS = 12, 41
_COLUMNS = ["gamma", "lb", "ub", "ci_ll", "ci_ul"]


class SensitivityFit(Fit):
    """Bounds on each contrast between arms, for each size γ of hidden confounding.

    The ends at the largest γ, such as ``fit["E{Y(1)-Y(0)} lb"]``, are each an `Estimate`. They
    name the columns of `ifvals` and the rows of `plugin`.

    Attributes
    ----------
    res : DataFrame
        `gamma`, `lb`, `ub`, `ci_ll` and `ci_ul`, with a row for each contrast and γ.
    effect : Bounds
        The last arm against the first, at the largest γ.
    breakdown : DataFrame
        By contrast, the γ at which the bounds (`estimate`) and their `interval` reach zero.
    ate : EffectFit
        The fit that assumes no hidden confounding.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate_bounds
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=500), rng.integers(2, size=500)
    >>> fit = ate_bounds(2 * a + x + rng.normal(size=500), a, x, gamma=[0, 1])
    >>> list(fit.res.columns)
    ['gamma', 'lb', 'ub', 'ci_ll', 'ci_ul']
    >>> round(fit.bounds(1.0, "E{Y(1)}").ub, 1) > 2
    True
    """

    def __init__(self, fit: EffectFit, gammas: FloatArray, ci_level: float) -> None:
        weighting = fit._evidence.weighting
        assert weighting is not None
        self.ate, self._gammas, self._evidence = fit, gammas, fit._evidence
        self._reach = ate_bounds.reaches(weighting.arms, weighting.labels, fit.effect.units)
        self._contrasts = list(self._reach)[len(weighting.labels) :]
        rows = ate_bounds.rows({name: fit[name] for name in fit}, self._reach, gammas[-1])
        title = f"{fit.title}: bounds under hidden confounding"
        # There is no sample to gather evidence from: it is the finished fit's.
        EstimateTable.__init__(self, title, rows, ci_level, fit._design, fit.notes)
        self._effect = self[f"{fit.effect.label} lb"]

    def bounds(self, gamma: float, row: str | None = None) -> Bounds:
        """The bounds at any γ.

        Parameters
        ----------
        gamma : float
            The size of hidden confounding.
        row : str, optional
            Any row of `ate`, such as ``"E{Y(0)}"``. The headline contrast by default.

        Returns
        -------
        Bounds
            With `lb`, `ub`, `ci()`, and the ends `lower` and `upper` as estimates.
        """
        (size,) = read_gamma(gamma, most=1)
        psi = self.ate.effect if row is None else self.ate[row]
        limits = -math.inf, math.inf
        if self.ate._binary_outcome:
            limits = -1.0 if psi.label in self._contrasts else 0.0, 1.0
        return Bounds(*ate_bounds.ends(psi, self._reach[psi.label], size), psi.label, limits)

    @property
    def effect(self) -> Bounds:  # type: ignore[override]
        """The bounds on the last arm against the first, at the largest γ."""
        return self.bounds(self._gammas[-1])

    @property
    def res(self) -> pd.DataFrame:
        """The bounds `lb` and `ub`, and the Imbens–Manski interval `ci_ll` to `ci_ul`."""
        return self._table(self._contrasts, self._gammas)

    @property
    def breakdown(self) -> pd.DataFrame:
        """The least γ at which the bounds (`estimate`), and their `interval`, include zero."""
        index = pd.Index(self._contrasts, name="parameter")
        return pd.DataFrame(self._breakdowns, index, ["estimate", "interval"])

    def plot(self, ax: Axes | None = None, *, rows: str | Sequence[str] | None = None) -> Axes:
        """Draw the bounds and their interval against γ, and mark where they reach zero.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        rows : str, optional
            One row of `ate`. The headline contrast by default.

        Returns
        -------
        matplotlib Axes
        """
        names = [rows] if isinstance(rows, str) else [*rows] if rows is not None else []
        if rows is not None and len(names) != 1:
            raise ValueError(f"`rows` must be one of {list(self._reach)}; got {rows!r:.60}.")
        name = (self.ate[names[0]] if names else self.ate.effect).label
        breaks = self._breakdown(name) if name in self._contrasts else ()
        right = self._gammas[-1] or 1.25 * max(*breaks, self.ate[name].se, 0.0)
        gamma, lb, ub, low, high = self._table(
            [name], np.linspace(0, right, _PLOTTED_GAMMAS)
        ).values.T

        ax, percent = canvas.axes_for(ax), rounding.percent(self.ci_level)
        entries: list[tuple[Any, str]] = [
            (ax.fill_between(gamma, *ends, color="C0", alpha=alpha, linewidth=0), label)
            for ends, alpha, label in (
                ((lb, ub), 0.45, "Bounds"),
                ((low, high), 0.18, f"{percent} interval"),
            )
        ]
        if breaks:
            ax.axhline(0, **canvas.GUIDE)
        for at, marker, what in zip(
            breaks, "oD", ("Bounds reach", "Interval reaches"), strict=False
        ):
            if 0 < at <= right:
                (point,) = ax.plot(at, 0, marker, color="C1", markeredgecolor="white", markersize=8)
                entries.append((point, f"{what} 0 at γ = {rounding.number(at)}"))
        canvas.add_legend(ax, entries)
        ax.margins(x=0)
        ax.set_xlabel("Hidden confounding γ, in the outcome's units")
        ax.set_ylabel(canvas.shortened(name), **canvas.PLAIN)
        ax.set_title("Bounds under hidden confounding", loc="left")
        return ax

    def _table(self, names: list[str], gammas: FloatArray) -> pd.DataFrame:
        every = ((gamma, self.bounds(gamma, name)) for name in names for gamma in gammas)
        values = [(gamma, each.lb, each.ub, *each.ci(self.ci_level)) for gamma, each in every]
        index = pd.Index(names, name="parameter").repeat(len(gammas))
        return pd.DataFrame(values, index, _COLUMNS)

    @cached_property
    def _breakdowns(self) -> list[tuple[float, float]]:
        return [self._breakdown(name) for name in self._contrasts]

    def _breakdown(self, name: str) -> tuple[float, float]:

        by_estimate = abs(self.ate[name].est) / self._reach[name].est

        def clearance(share: float) -> float:
            low, high = self.bounds(share * by_estimate, name).ci(self.ci_level)
            return max(low, -high)

        if clearance(0) <= 0:
            return by_estimate, 0.0
        return by_estimate, by_estimate * (1 if clearance(1) >= 0 else brentq(clearance, 0, 1))

    def _report(self) -> Report:
        count = len(self._gammas)
        shown = np.linspace(0, count - 1, min(count, _PRINTED_GAMMAS)).round().astype(int)
        spec = rounding.format_for(self.ate.effect.est, self.ate.effect.se)
        table = self._table(self._contrasts, self._gammas[shown])
        bounds = [
            [name, f"{gamma:.4g}", *(rounding.number(value, spec) for value in values)]
            for name, gamma, *values in table.itertuples()
        ]
        breaks = [
            [name, *(rounding.number(value, spec) for value in values)]
            for name, *values in self.breakdown.itertuples()
        ]
        grids = [
            Grid(["", *_COLUMNS], bounds),
            Grid(["", "estimate", "interval"], breaks, "The gamma at which zero is reached"),
        ]
        notes = list(self.notes)
        if len(shown) < count:
            notes.append(f"{len(shown)} of {count:,} values of gamma are shown; fit.res has all.")
        return Report(self.title, self._subtitle(), grids, notes)
