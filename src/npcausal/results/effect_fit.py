"""The result of comparing treatment arms."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from npcausal.crossfit.record import Split
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.results.estimate_table import EstimateTable
from npcausal.results.fit import Fit


class EffectFit(Fit):
    """A `Fit` of mean outcomes by arm and their differences; for a binary outcome, ratios too.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=2000), rng.integers(2, size=2000)
    >>> fit = ate(rng.random(2000) < 0.3 + 0.3 * a, a, x)
    >>> round(fit.risk_ratio.est)
    2
    >>> list(fit.ratios().res.index)
    ['Risk ratio 1 vs 0', 'Odds ratio 1 vs 0']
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
        *,
        means: Mapping[str, str],
    ) -> None:
        super().__init__(title, estimates, sample, splits, ci_level, effect, notes)
        self._means = {arm: self[name] for arm, name in means.items()}
        self._binary_outcome = sample.binary_outcome
        self._constant_arms = _arms_with_one_outcome(sample) if sample.binary_outcome else ()

    def ratios(self) -> EstimateTable:
        """Risk and odds ratios of each later arm against each earlier one.

        Both are marginal: ratios of the table's risks, not a logistic model's conditional odds
        ratio. Intervals are built on the log scale, and p-values test a ratio of one.

        Returns
        -------
        EstimateTable
            With `res`, `plot`, `simultaneous_ci` and rows such as ``["Risk ratio 1 vs 0"]``.

        Raises
        ------
        ValueError
            If the outcome is not binary, or an arm's risk is not strictly between 0 and 1.
        """
        pairs = list(combinations(self._means, 2))
        rows = [self._ratio(kind, *pair) for kind in ("Risk", "Odds") for pair in pairs]
        estimates = {row.label: row for row in rows}
        title = f"{self.title}: ratios"
        return EstimateTable(title, estimates, self.ci_level, self._design, self.notes)

    @property
    def risk_ratio(self) -> Estimate:
        """The risk ratio of the two arms that `effect` compares."""
        return self._ratio("Risk", *self._headline_arms())

    @property
    def odds_ratio(self) -> Estimate:
        """The marginal odds ratio of the two arms that `effect` compares."""
        return self._ratio("Odds", *self._headline_arms())

    def _headline_arms(self) -> tuple[str, str]:
        def mismatch(pair: tuple[str, str]) -> float:
            gap = self._means[pair[1]] - self._means[pair[0]] - self.effect
            return abs(gap.est) + gap.se

        return min(combinations(self._means, 2), key=mismatch)

    def _ratio(self, kind: str, earlier: str, later: str) -> Estimate:
        top, bottom = self._risk(later), self._risk(earlier)
        ratio = top / bottom if kind == "Risk" else top / (1 - top) / (bottom / (1 - bottom))
        return ratio.on_scale("log").named(f"{kind} ratio {later} vs {earlier}")

    def _risk(self, arm: str) -> Estimate:
        risk = self._means[arm]
        if not self._binary_outcome:
            raise ValueError(
                "Risk and odds ratios need a binary outcome, and `y` is not one. For a ratio of "
                "means, divide two rows: (fit[later] / fit[earlier]).on_scale('log')."
            )
        remedy = "Report the risk difference in `fit.res` instead."
        if arm in self._constant_arms:
            raise ValueError(
                f"Every observed outcome in arm {arm!r} is the same, so its risk is estimated at "
                f"the boundary, where a ratio has no log-scale interval. {remedy}"
            )
        outside = risk.by_repeat[~((risk.by_repeat > 0) & (risk.by_repeat < 1))]
        if len(outside):
            raise ValueError(
                f"Ratios need risks strictly between 0 and 1, but {risk.label} is estimated at "
                f"{outside[0]:.3g}{' in one repeat' if len(risk.by_repeat) > 1 else ''}. This "
                f"happens with few events or poor overlap; see `fit.diagnostics`. {remedy}"
            )
        return risk


def _arms_with_one_outcome(sample: Sample) -> tuple[str, ...]:
    zeros, ones = (
        np.bincount(sample.a, weights=sample.y == value, minlength=len(sample.arms))
        for value in (0, 1)
    )
    return tuple(sample.arms[at] for at in np.flatnonzero((zeros == 0) | (ones == 0)))
