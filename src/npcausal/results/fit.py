"""What every estimator returns."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from npcausal.crossfit.record import Split
from npcausal.data.messages import counted
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.results import diagnostic_plots
from npcausal.results.canvas import Axes
from npcausal.results.diagnostics import Diagnostics
from npcausal.results.estimate_table import EstimateTable
from npcausal.results.evidence import Evidence


class Fit(EstimateTable):
    """A table of estimates, with the held-out values behind it.

    ``fit[name]`` is a row, as an `Estimate`. Frames are built anew on each access, so editing
    one does not change the fit. It keeps neither the covariates nor the nuisances' learners.

    Attributes
    ----------
    res : DataFrame
        `est`, `se`, `ci_ll`, `ci_ul` and `pval` by parameter.
    effect : Estimate
        The headline row.
    notes : tuple of str
        What reading and fitting the data did that a reader should know.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=500), rng.integers(2, size=500)
    >>> fit = ate(2 * a + x + rng.normal(size=500), a, x)
    >>> list(fit.res.index)
    ['E{Y(0)}', 'E{Y(1)}', 'E{Y(1)-Y(0)}']
    >>> round(fit.effect.est)
    2
    >>> list(fit.nuis.columns)
    ['pi_0', 'pi_1', 'mu_0', 'mu_1']
    """

    def __init__(
        self,
        title: str,
        estimates: Mapping[str, Estimate],
        sample: Sample,
        splits: Sequence[Split],
        ci_level: float,
        effect: str | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        design = _describe(sample, splits)
        super().__init__(title, estimates, ci_level, design, (*sample.notes, *notes))
        self._effect = self[list(estimates)[-1] if effect is None else effect]
        self._evidence = Evidence.gather(sample, splits)

    @property
    def effect(self) -> Estimate:
        """The headline row."""
        return self._effect

    @property
    def nuis(self) -> pd.DataFrame:
        """Held-out nuisances as the scores used them, averaged over repeats."""
        columns = {
            column.name: self._evidence.averaged(column.nuisance)[:, column.position]
            for column in self._evidence.columns()
        }
        return self._evidence.frame(columns)

    @property
    def ifvals(self) -> pd.DataFrame:
        """Centred influence values before sampling weights, averaged over repeats.

        ``fit[name].influence`` has those of each repeat.
        """
        return self._evidence.frame({name: self[name].influence.mean(axis=0) for name in self})

    @property
    def folds(self) -> pd.Series | pd.DataFrame:
        """Each row's fold: a Series, or a frame with a column per repeat if there are several."""
        frame = self._evidence.frame(dict(enumerate(s.folds for s in self._evidence.splits)))
        return (
            frame[0].rename("fold") if frame.shape[1] == 1 else frame.rename_axis(columns="repeat")
        )

    @property
    def diagnostics(self) -> Diagnostics:
        """Held-out errors, ensemble weights, overlap, balance and influential rows."""
        return Diagnostics(self._evidence, self._effect)

    def plot_overlap(self, ax: Axes | None = None, *, arm: object = None) -> Axes:
        """Draw the distribution of one arm's propensity among the rows of each arm.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        arm : label, optional
            Whose propensity. By default the later of two arms; of more, the one whose
            propensity comes closest to zero.

        Returns
        -------
        matplotlib Axes
        """
        return diagnostic_plots.plot_overlap(self._evidence, arm, ax)

    def plot_balance(self, ax: Axes | None = None, *, top: int = 25) -> Axes:
        """Draw standardised differences in covariate means, before and after weighting.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        top : int
            How many covariates to show, starting from the least balanced.

        Returns
        -------
        matplotlib Axes
        """
        return diagnostic_plots.plot_balance(self._evidence, top, ax)

    def plot_calibration(
        self, ax: Axes | None = None, *, nuisance: str | None = None, bins: int = 10
    ) -> Axes:
        """Draw observed means against held-out predictions, in bins of the prediction.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        nuisance : str, optional
            Such as ``"mu"``, or one column of `nuis`. The propensity by default.
        bins : int
            The number of bins, of about equal weight.

        Returns
        -------
        matplotlib Axes
        """
        return diagnostic_plots.plot_calibration(self._evidence, nuisance, bins, ax)


def _describe(sample: Sample, splits: Sequence[Split]) -> str:
    parts = [f"n = {len(sample):,}"]
    if sample.units.clusters is not None:
        parts.append(counted(int(sample.units.clusters.max()) + 1, "cluster"))
    if np.ptp(sample.weights) > 0:
        parts.append("sampling weights")
    folds = int(splits[0].folds.max()) + 1 if splits else 1
    parts.append(counted(folds, "fold") if folds > 1 else "no sample splitting")
    if len(splits) > 1:
        parts.append(counted(len(splits), "repeat"))
    return ", ".join(parts)
