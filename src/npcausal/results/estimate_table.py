"""Named estimates that print and plot as a table."""

import difflib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from npcausal.inference import rounding
from npcausal.inference.estimate import Estimate
from npcausal.inference.simultaneous import simultaneous_ci
from npcausal.inference.table import wald_table
from npcausal.inference.variance import checked_level
from npcausal.results import plots
from npcausal.results.canvas import Axes
from npcausal.results.report import Grid, Printable, Report


class EstimateTable(Printable):
    """Named estimates from one sample. ``table[name]`` is a row, as an `Estimate`.

    Attributes
    ----------
    title : str
    ci_level : float
        The confidence level of `res`.
    notes : tuple of str
        The remarks printed under the table.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=500), rng.integers(2, size=500)
    >>> table = ate(rng.random(500) < 0.3 + 0.3 * a, a, x).ratios()
    >>> list(table)
    ['Risk ratio 1 vs 0', 'Odds ratio 1 vs 0']
    >>> list(table.res.columns)
    ['est', 'se', 'ci_ll', 'ci_ul', 'pval']
    """

    def __init__(
        self,
        title: str,
        estimates: Mapping[str, Estimate],
        ci_level: float,
        design: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        self.title = title
        self.ci_level = checked_level(ci_level)
        self.notes = tuple(notes)
        self._rows = {name: row.named(name) for name, row in estimates.items()}
        self._design = design

    @property
    def res(self) -> pd.DataFrame:
        """`est`, `se`, `ci_ll`, `ci_ul` and `pval` by parameter, as a new frame each time."""
        return wald_table(self._rows.values(), self.ci_level)

    @property
    def plugin(self) -> pd.Series:
        """Each row's estimate from the fitted nuisances alone, or NaN if it has none.

        Its gap from `res` is what the correction did. It has the learners' bias, so no interval.
        """
        plugins = {name: row.plugin for name, row in self._rows.items()}
        return pd.Series(plugins, name="plugin").rename_axis("parameter")

    def __getitem__(self, name: str) -> Estimate:
        if isinstance(name, str) and name in self._rows:
            return self._rows[name]
        hint = ""
        if name in ("est", "se", "ci_ll", "ci_ul", "pval"):
            hint = f" For the column, use .res[{name!r}]."
        elif close := difflib.get_close_matches(str(name), self._rows, n=1):
            hint = f" Did you mean {close[0]!r}?"
        raise KeyError(f"There is no row {name!r}.{hint} The rows are {list(self._rows)}.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def simultaneous_ci(
        self,
        rows: str | Sequence[str] | None = None,
        *,
        level: float | None = None,
        random_state: int | np.random.Generator | None = 0,
    ) -> pd.DataFrame:
        """Sup-t intervals that cover the named rows together.

        Parameters
        ----------
        rows : list of str, optional
            All rows by default.
        level : float, optional
            The joint confidence level; `ci_level` by default.
        random_state : int, Generator or None
            Seeds the numerical integration behind the critical value.

        Returns
        -------
        DataFrame
            `est`, `se`, `ci_ll` and `ci_ul` by parameter.
        """
        level = self.ci_level if level is None else level
        return simultaneous_ci(self._select(rows), level, random_state)

    def plot(self, ax: Axes | None = None, *, rows: str | Sequence[str] | None = None) -> Axes:
        """Draw estimates with their confidence intervals.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        rows : list of str, optional
            All rows by default.

        Returns
        -------
        matplotlib Axes
        """
        lines = [plots.IntervalLine.of(row, self.ci_level) for row in self._select(rows)]
        return plots.plot_intervals(lines, self.title, self.ci_level, ax)

    def _select(self, rows: str | Sequence[str] | None) -> list[Estimate]:
        names = [rows] if isinstance(rows, str) else list(self if rows is None else rows)
        if not names:
            raise ValueError(f"`rows` is empty. Choose among {list(self)}.")
        return [self[name] for name in names]

    def _printed_notes(self) -> list[str]:
        notes = list(self.notes)
        for scale, null in (("log", "; p-values test a ratio of 1"), ("logit", "")):
            names = [name for name, row in self._rows.items() if row.scale == scale]
            if names:
                which = "" if len(names) == len(self._rows) else f" for {', '.join(names)}"
                notes.append(f"Intervals{which} are built on the {scale} scale{null}.")
        return notes

    def _report(self) -> Report:
        table = wald_table(self._rows.values(), self.ci_level)
        formats = rounding.aligned([rounding.format_for(r.est, r.se) for r in self._rows.values()])
        cells = []
        for (name, est, se, low, high, pval), spec in zip(table.itertuples(), formats, strict=True):
            se_spec = ".2e" if spec.endswith("e") else spec
            numbers = zip((est, se, low, high), (spec, se_spec, spec, spec), strict=True)
            cells.append([name, *(rounding.number(*n) for n in numbers), rounding.pvalue(pval)])
        grid = Grid(["", *table.columns], cells)
        return Report(self.title, self._subtitle(), [grid], self._printed_notes())

    def _subtitle(self) -> str:
        intervals = f"{rounding.percent(self.ci_level)} intervals"
        if all(np.isfinite(dfs := [row.df for row in self._rows.values()])):
            low, high = (f"{df:,.1f}".removesuffix(".0") for df in (min(dfs), max(dfs)))
            intervals += f" (t, {low if low == high else f'{low} to {high}'} df)"
        return ", ".join(filter(None, [self._design, intervals]))
