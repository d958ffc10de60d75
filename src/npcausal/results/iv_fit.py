"""The result of an instrumental-variable analysis."""

from collections.abc import Sequence

from npcausal.inference import rounding
from npcausal.inference.estimate import Estimate
from npcausal.inference.weak_instrument import ConfidenceSet, ratio_confidence_set
from npcausal.results import plots
from npcausal.results.canvas import Axes
from npcausal.results.fit import Fit

# The robust set is printed when one of its ends moves by this share of the Wald interval's width.
_MATERIAL_SHIFT = 0.1


class IVFit(Fit):
    """A `Fit` with rows LATE, Strength and Sharpness, and a weak-instrument confidence set.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ivlate
    >>> rng = np.random.default_rng(0)
    >>> x, z = rng.normal(size=1000), rng.integers(2, size=1000)
    >>> a = z * (x + rng.normal(size=1000) > 0)
    >>> fit = ivlate(2 * a + x + rng.normal(size=1000), a, z, x)
    >>> low, high = fit.robust_ci
    >>> low < fit.effect.est < high
    True
    """

    @property
    def robust_ci(self) -> ConfidenceSet:
        """The Anderson–Rubin set for the LATE, which is valid however weak the instrument."""
        return robust_set(self)

    def plot(self, ax: Axes | None = None, *, rows: str | Sequence[str] | None = None) -> Axes:
        """Draw the LATE with its Wald interval and with `robust_ci`.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.
        rows : list of str, optional
            Rows to draw instead, such as ``["Strength", "Sharpness"]``. These are shares, so
            they seldom fit on the LATE's axis.

        Returns
        -------
        matplotlib Axes
        """
        if rows is not None:
            return super().plot(ax, rows=rows)
        lines = [
            plots.IntervalLine.of(self["LATE"].named("LATE, Wald"), self.ci_level),
            plots.IntervalLine(self["LATE"].named("LATE, robust"), self.robust_ci),
        ]
        return plots.plot_intervals(lines, self.title, self.ci_level, ax)

    def _printed_notes(self) -> list[str]:
        return [*weak_instrument_notes(self["LATE"], self.robust_ci), *super()._printed_notes()]


def robust_set(fit: Fit) -> ConfidenceSet:
    """The Anderson–Rubin set, from a fit's rows LATE and Strength."""
    return ratio_confidence_set(fit["LATE"] * fit["Strength"], fit["Strength"], fit.ci_level)


def weak_instrument_notes(late: Estimate, robust: ConfidenceSet) -> list[str]:
    """Point to the robust set if it differs materially from the Wald interval."""
    low, high = late.ci(robust.level)
    if robust.bounded:
        robust_low, robust_high = robust
        shift = max(abs(robust_low - low), abs(robust_high - high))
        if shift <= _MATERIAL_SHIFT * (high - low) + 1e-9 * abs(late.est):
            return []
    return [
        f"The instrument is too weak for the LATE's interval above. Report the robust "
        f"{rounding.percent(robust.level)} confidence set (robust_ci): "
        f"{robust:{rounding.format_for(late.est, late.se)}}."
    ]
