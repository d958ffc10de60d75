"""The results of estimating counterfactual densities."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from npcausal._checks import check_count, finite_vector
from npcausal._typing import FloatArray
from npcausal._weights import effective_size
from npcausal.crossfit.engine import CrossFit
from npcausal.data.arms import find_arm
from npcausal.data.sample import Sample
from npcausal.densities.contrast import ArmSeries, l2_distance
from npcausal.densities.series import quantiles
from npcausal.densities.series_density import SeriesDensity
from npcausal.inference import rounding
from npcausal.inference.quadratic import Moments
from npcausal.influence.cdensity import SeriesCoefficients
from npcausal.results import density_plots
from npcausal.results.canvas import Axes
from npcausal.results.estimate_table import EstimateTable
from npcausal.results.fit import Fit
from npcausal.results.report import Grid, Report

_GRID_QUANTILES, _GRID_POINTS = np.array([0.01, 0.99]), 200


class DensityFit(Fit):
    """Counterfactual densities, and the squared L2 distance between each pair of them.

    Attributes
    ----------
    coefficients : EstimateTable
        Each arm's series coefficients: ``b1, b2, …`` for its density and ``c1, c2, …`` for the
        test of equality.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import cdensity
    >>> rng = np.random.default_rng(0)
    >>> a = rng.integers(2, size=1000)
    >>> fit = cdensity(a + rng.normal(size=1000), a)
    >>> list(fit.density(1, [0.0, 1.0]).columns)
    ['y', 'est', 'se', 'ci_ll', 'ci_ul', 'band_ll', 'band_ul']
    """

    def __init__(
        self,
        estimand: SeriesCoefficients,
        fitted: CrossFit,
        sample: Sample,
        ci_level: float,
        k: int | None,
        notes: Sequence[str],
    ) -> None:
        series = {}
        for arm, reference in zip(sample.arms, estimand.references, strict=True):
            rows = [fitted.estimates[name] for name in estimand.row_names(arm)]
            series[arm] = ArmSeries(reference, rows[: estimand.terms], rows[estimand.terms :])
        pairs = list(combinations(sample.arms, 2))
        names = ["L2 distance" + f" {b} vs {a}" * (len(pairs) > 1) for a, b in pairs]
        distances = {
            name: l2_distance(series[a], series[b])
            for name, (a, b) in zip(names, pairs, strict=True)
        }
        headline, title = names[len(sample.arms) - 2], "Counterfactual densities"
        super().__init__(title, distances, sample, fitted.splits, ci_level, headline, notes)
        self.coefficients = EstimateTable("Series coefficients", fitted.estimates, ci_level)

        self._fixed_k, self._densities, self._spans = k, {}, {}
        assert self._evidence.weighting is not None
        for code, (arm, each) in enumerate(series.items()):
            seen = (sample.a == code) & sample.observed
            effective_rows = effective_size(self._evidence.weighting.weights[seen])
            moments = Moments.of(each.own)
            self._densities[arm] = SeriesDensity(each.reference, moments, effective_rows)
            self._spans[arm] = quantiles(sample.y[seen], sample.weights[seen], _GRID_QUANTILES)

    @property
    def ifvals(self) -> pd.DataFrame:
        """Centred influence values of the distances and the coefficients, averaged over repeats."""
        rows = (table[name] for table in (self, self.coefficients) for name in table)
        return self._evidence.frame({row.label: row.influence.mean(axis=0) for row in rows})

    @property
    def risk(self) -> pd.DataFrame:
        """By arm and dimension `k`: the cross-validated `risk` and its `excess` over the least.

        Each has its standard error, and `chosen` marks the least. The risk is that of the density
        on the series' own scale from 0 to 1, so it has no units and is −1 with no terms.
        """
        return pd.concat({arm: d.risks() for arm, d in self._densities.items()}, names=["arm"])

    @property
    def k(self) -> dict[str, int]:
        """The number of terms in each arm's estimate."""
        return {arm: self._dimensions(arm, None)[0] for arm in self._densities}

    def density(
        self, arm: object, grid: ArrayLike | None = None, *, k: int | None = None
    ) -> pd.DataFrame:
        """The density of the outcome had everyone been in `arm`, on the outcome's own scale.

        Parameters
        ----------
        arm : label
            One of the treatment's labels.
        grid : array, optional
            The outcomes at which to evaluate it. The default is 200 points between the 1st and
            99th percentiles of the arm's outcomes; beyond them the limits are extrapolations.
        k : int, optional
            A fixed number of terms, in place of the fit's. The limits then cover the density's
            projection on that many terms, and not the density itself.

        Returns
        -------
        DataFrame
            `y`; `est`, which is never negative and integrates to one; pointwise limits `ci_ll`
            and `ci_ul`; and a uniform band `band_ll` to `band_ul`. The limits and their `se` use
            more terms than `est`, so they are not centred on it. Outside the support, `est` is
            zero and the other columns are NaN.
        """
        label = self._arm(arm)
        low, high = self._spans[label]
        y = np.linspace(low, high, _GRID_POINTS) if grid is None else _points(grid)
        return self._densities[label].table(y, *self._dimensions(label, k), self.ci_level)

    def plot(  # type: ignore[override]
        self, ax: Axes | None = None, *, grid: ArrayLike | None = None, k: int | None = None
    ) -> Axes:
        """Draw each arm's density with its uniform band.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        grid, k : optional
            As for `density`.

        Returns
        -------
        matplotlib Axes
        """
        tables = {arm: self.density(arm, grid, k=k) for arm in self._densities}
        return density_plots.plot_densities(tables, self.ci_level, ax)

    def plot_risk(self, ax: Axes | None = None) -> Axes:
        """Draw each dimension's excess risk, with one standard error on either side.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib Axes
        """
        tables = {arm: density.risks() for arm, density in self._densities.items()}
        return density_plots.plot_risks(tables, ax)

    def _arm(self, arm: object) -> str:
        arms = list(self._densities)
        if (position := find_arm(arm, arms)) is None:
            raise ValueError(f"There is no arm {arm!r:.60}. The arms are {arms}.")
        return arms[position]

    def _dimensions(self, arm: str, k: int | None) -> tuple[int, int]:
        """The number of terms in the estimate, and in its limits."""
        density, k = self._densities[arm], self._fixed_k if k is None else k
        if k is None:
            chosen = int(density.risks()["chosen"].idxmax())
            return chosen, density.undersmoothed(chosen)
        check_count("k", k, 1, density.kmax)
        return int(k), int(k)

    def _dimension_notes(self) -> list[str]:
        if self._fixed_k is not None:
            return [f"With k={self._fixed_k}, limits cover projections on that many terms."]
        kmax = next(iter(self._densities.values())).kmax
        chosen = ", ".join(f"{k} for arm {arm!r}" for arm, k in self.k.items())
        notes = [f"Cross-validation chose among 0 to {kmax} terms: {chosen}."]
        if max(self.k.values()) > 0.75 * kmax:
            notes.append("That is near the limit, so the bands may miss fine detail. Raise kmax.")
        return notes

    def _printed_notes(self) -> list[str]:
        meaning = "The distance is the integrated squared difference; pval tests equal densities."
        if any(self[name].est < 0 for name in self):
            meaning += " Its estimate is unbiased, so it can fall below zero."
        return [meaning, *self._dimension_notes(), *super()._printed_notes()]


class DensityRiskFit(DensityFit):
    """A `DensityFit` whose table and plot are those of the cross-validated risk.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import cv_cdensity
    >>> rng = np.random.default_rng(0)
    >>> cv_cdensity(rng.normal(size=500), rng.integers(2, size=500), kmax=5).res.shape
    (12, 5)
    """

    @property
    def res(self) -> pd.DataFrame:
        """The table `risk`."""
        return self.risk

    def plot(self, ax: Axes | None = None) -> Axes:  # type: ignore[override]
        """The same as `plot_risk`."""
        return self.plot_risk(ax)

    def _report(self) -> Report:
        table = self.risk
        cells = [
            [arm, str(k), *(rounding.number(value, ".4f") for value in values), "*" * chosen]
            for (arm, k), *values, chosen in table.itertuples()
        ]
        grid = Grid(["arm", "k", *table.columns], cells)
        notes = [*self._dimension_notes(), *self.notes]
        return Report("Risk of counterfactual density estimates", self._design, [grid], notes)


def _points(grid: ArrayLike) -> FloatArray:
    if not len(y := finite_vector(grid)):
        raise ValueError(f"`grid` must be a list of finite outcome values; got {grid!r:.60}.")
    return y
